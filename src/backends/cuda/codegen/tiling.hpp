#pragma once

#include <string>
#include <vector>

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/device/parameters.cuh"

namespace offramp::cuda {

/// The 16-bit elements that device/gemm.cuh copies at once.
inline constexpr int chunk_elements = 8;

/// As `Tile` in device/tile_readers.cuh.
struct Tiling {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int stages;
  TileKind kind = TileKind::Warps;
  /// The blocks that share one tile.
  int splits = 1;
};

/// A product as a tiling cuts it up.
struct TiledShape {
  TiledShape(const GemmShape& whole, const Tiling& tiling);

  GemmShape shape;
  int chunks;
  std::int64_t tiles;
  int shared_bytes;
};

Divisor divisor_of(std::int64_t value);

/// Such as "64x32", "64x32 split 4" or "128x64 from patches".
std::string to_string(const Tiling& tiling);

/// Tilings worth timing, the most promising first. The last suits any number of rows.
std::vector<Tiling> propose_tilings(const GemmShape& shape, DType dtype,
                                    const Architecture& architecture);

}  // namespace offramp::cuda
