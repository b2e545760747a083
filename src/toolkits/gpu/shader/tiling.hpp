#pragma once

#include "toolkits/gpu/shader/gemm.hpp"

namespace offramp::shader {

enum class Multiplier : std::uint8_t {
  /// Each thread multiplies in float32. A product of two float16s can overflow float16.
  Floats,
  /// Each subgroup multiplies float16 matrices into float32 sums.
  Matrices,
  /// Each thread multiplies 32-bit integers.
  Integers,
};

/// How a workgroup computes one tile of a product.
///
/// It steps along the depth, holding `chunks` 16-byte vectors of each line in shared memory. Its
/// *workers*, which are threads or subgroups, each sum a part of the tile. If there are more
/// workers than parts, they also divide each step into *slices*: that keeps a GPU busy with the
/// few, deep tiles of a small batch, without a second kernel to add up partial sums.
struct Tiling {
  int rows;
  int columns;
  int part_rows;
  int part_columns;
  int workers;
  int chunks;
  Multiplier multiplier = Multiplier::Floats;
  int threads = 0;

  int parts() const { return (rows / part_rows) * (columns / part_columns); }
  int slices() const { return workers / parts(); }
  DType dtype() const {
    constexpr std::array types = {DType::Float32, DType::Float16, DType::Int32};
    return types[static_cast<int>(multiplier)];
  }
  int chunk_elements() const { return multiplier == Multiplier::Matrices ? 8 : 4; }
  int step_depth() const { return chunks * chunk_elements(); }
  /// The vectors of shared memory. The sums take the place of the factors, and one spare vector
  /// after each line spreads the lines over the memory's banks.
  int shared_vectors() const;
};

/// Such as "matrices 64x32x128 by 32x32 in 4 slices".
std::string to_string(const Tiling& tiling);

/// With its number of threads, unless the device has no such workers.
std::optional<Tiling> with_threads(Tiling tiling, const Capabilities& capabilities);

/// Tilings that fit the device and are worth timing, the most promising first.
std::vector<Tiling> propose_tilings(const Gemm& gemm, DType factor_type,
                                    const Capabilities& capabilities);

Launch gemm_launch(const Gemm& gemm, const Tiling& tiling, const Capabilities& capabilities);

/// One that does not depend on the numbers of rows and columns.
std::optional<Tiling> reserve_tiling(const Gemm& gemm, DType factor_type,
                                     const Capabilities& capabilities);

}  // namespace offramp::shader
