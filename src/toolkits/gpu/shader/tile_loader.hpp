#pragma once

#include "toolkits/gpu/loop_ir/code.hpp"
#include "toolkits/gpu/shader/dialect.hpp"
#include "toolkits/gpu/shader/tiling.hpp"

namespace offramp::shader {

/// The purpose of one of several sizes.
inline std::string numbered(const std::string& purpose, std::size_t number) {
  return purpose + ' ' + std::to_string(number);
}

/// Positions along `axes` of the row-major position `flat`.
std::vector<gpu::Symbolic> unflatten(gpu::Code& code, gpu::Symbolic flat, const Factor::Axes& axes,
                                     const std::string& purpose);

/// Prints how the threads of a workgroup bring one factor's part of a step into the shared array
/// `tile`. They fetch it into registers a step ahead, so that the loads overlap the arithmetic.
class TileLoader {
 public:
  struct Side {
    /// Of its buffer.
    std::string name;
    const Factor* factor;
    /// The tile's first line, and the product's number of lines.
    gpu::Symbolic first_line;
    gpu::Symbolic line_count;
    /// The tile's lines, and where the first lies in shared memory.
    int lines;
    int first_slot;
    /// Whether line `n` lies in slot `n % 4 * lines / 4 + n / 4`, so that neighbouring threads
    /// which each take four neighbouring lines read neighbouring slots.
    bool is_interleaved;
    /// What the elements are multiplied by.
    double scale = 1;
  };

  /// Prints what is the same in every step.
  TileLoader(gpu::Code& code, const Dialect& dialect, const Tiling& tiling, Side side,
             const gpu::Symbolic& batch);

  /// Prints the loads of the step that begins at depth `start`. From `depth` on they give zeros.
  void fetch(const gpu::Symbolic& start, const gpu::Symbolic& depth);
  /// Prints the move of what was fetched to shared memory.
  void stash();

 private:
  /// One 16-byte vector of the tile.
  struct Chunk {
    gpu::Symbolic slot;
    gpu::Symbolic column;
    /// Empty, or false in threads that have no such chunk.
    std::string exists;
    /// Of its line's position zero: in memory, and along each bound.
    gpu::Symbolic offset = {};
    std::vector<gpu::Symbolic> positions = {};
    /// One for each load.
    std::vector<std::string> registers = {};
  };

  Chunk place_chunk(int number);
  void locate_line(Chunk& chunk, const gpu::Symbolic& start);
  gpu::Symbolic size(const std::string& purpose, std::int64_t value);
  gpu::Symbolic offset_along(const std::vector<gpu::Symbolic>& index, const Factor::Axes& axes,
                             const std::string& purpose);

  gpu::Code* code_;
  const Dialect* dialect_;
  Tiling tiling_;
  Side side_;
  int width_;
  std::vector<Chunk> chunks_;
};

}  // namespace offramp::shader
