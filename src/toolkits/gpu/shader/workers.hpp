#pragma once

#include "toolkits/gpu/shader/tile_loader.hpp"

// How a workgroup multiplies the factors in its shared array `tile`. See `Tiling` for the terms.

namespace offramp::shader {

/// The text that depends on what a worker is.
struct Worker {
  /// Declares `slice`, and the sums at zero.
  const char* begin;
  /// Adds this worker's slice of the step in `tile` to its sums.
  const char* multiply;
  /// Leaves the sums in `tile`, as [slice][row][SUM_PITCH] vectors of four columns.
  const char* end;
};

const Worker& worker_of(const Tiling& tiling);

/// Prints a whole product of this depth. Afterwards any thread may read the sums.
void print_product(gpu::Code& code, const Tiling& tiling, TileLoader& left, TileLoader& right,
                   const std::string& depth);

/// Only macros can size arrays in both languages.
using Macros = std::vector<std::pair<std::string, int>>;

/// `text` with the macros that a worker needs, and with `more`.
std::string with_macros(const Tiling& tiling, const Macros& more, const std::string& text);

}  // namespace offramp::shader
