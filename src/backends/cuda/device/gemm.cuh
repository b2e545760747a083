#pragma once

#include "tile_readers.cuh"

// An 8- or 16-bit matrix product with constant weights and any epilogue. A convolution is the same
// product, with the rows of the left factor gathered from the image as they are copied.
//
// Each block computes one tile. Where there are too few tiles to fill the GPU, a cluster of blocks
// shares a tile: each takes part of the depth, and they add up through each other's shared memory.

/// One warp's part of a tile, in registers.
template <class T, class Tile>
class WarpSums {
 public:
  /// The steps whose products may still be running when the next begins.
  static constexpr int pending = Tile::by_warpgroups && Tile::stages > 3 ? 1 : 0;

  __device__ WarpSums() {
    if constexpr (Tile::by_warpgroups) {
      pin(sums_);
    }
  }

  template <class Reader>
  __device__ __forceinline__ void begin_step(unsigned stage, const Reader& left, int step) {
    if constexpr (Tile::by_warpgroups) {
      begin_products();
#pragma unroll
      for (int chunk = 0; chunk < Tile::chunks; chunk += 2) {
#pragma unroll
        for (int i = 0; i < row_parts; ++i) {
          start_product(sums_[i], left.describe(stage, step, first_row() / 64 + i, chunk),
                        describe_swizzled(stage + Tile::left_bytes) + chunk);
        }
      }
      commit_products();
    }
  }

  __device__ __forceinline__ void end_step(unsigned stage) {
    if constexpr (Tile::by_warpgroups) {
      wait_for_products<pending>();
    } else {
      add_step(stage);
    }
  }

  /// The whole block must call it.
  __device__ void write(float* tile) {
    if constexpr (Tile::by_warpgroups) {
      wait_for_products<0>();
      pin(sums_);
    }
    __syncthreads();
    const int lane = threadIdx.x % 32;
    tile += (first_row() + lane / 4) * Tile::sum_stride + first_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < row_parts; ++i) {
      float* part = tile + i * (Tile::by_warpgroups ? 64 : 16) * Tile::sum_stride;
#pragma unroll
      for (int j = 0; j < column_parts; ++j) {
        store(part + j * 8, sums_[i][j][0], sums_[i][j][1]);
        store(part + 8 * Tile::sum_stride + j * 8, sums_[i][j][2], sums_[i][j][3]);
      }
    }
  }

 private:
  static constexpr int row_parts = Tile::rows_per_warp / 16;
  static constexpr int column_parts = Tile::columns_per_warp / 8;

  __device__ static int first_row() {
    const int warp = threadIdx.x / 32;
    return Tile::by_warpgroups ? warp / 4 * 4 * Tile::rows_per_warp + warp % 4 * 16
                               : warp / Tile::warp_columns * Tile::rows_per_warp;
  }
  __device__ static int first_column() {
    return threadIdx.x / 32 % Tile::warp_columns * Tile::columns_per_warp;
  }

  __device__ void add_step(unsigned stage) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int chunk = 0; chunk < Tile::chunks; chunk += 2) {
      unsigned a[row_parts][4];
#pragma unroll
      for (int i = 0; i < row_parts; ++i) {
        load_matrices(a[i],
                      stage + chunk_offset(first_row() + i * 16 + lane % 16, chunk + lane / 16));
      }
#pragma unroll
      for (int j = 0; j < column_parts; j += 2) {
        const int row = Tile::rows + first_column() + j * 8 + lane / 16 * 8 + lane % 8;
        unsigned b[4];
        load_matrices(b, stage + chunk_offset(row, chunk + lane / 8 % 2));
#pragma unroll
        for (int i = 0; i < row_parts; ++i) {
          multiply_add<T>(sums_[i][j], a[i], b[0], b[1]);
          multiply_add<T>(sums_[i][j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }

  typename Sum<T>::Type sums_[row_parts][column_parts][4] = {};
};

/// Leaves this block's part of the tile's sums in shared memory.
template <class T, class Tile, class Reader>
__device__ __forceinline__ void sum_tile(const GemmShape& shape, const Reader& left,
                                         const T* weights, int first_column, int end_column) {
  const int first = blockIdx.y * shape.steps_per_split;
  const int steps = min(shape.steps_per_split, shape.steps - first);
  const auto stage = [](int step) {
    return shared_base() + static_cast<unsigned>(step) % Tile::stages * Tile::stage_bytes;
  };
  const auto copy_weights = [&](int step) {
    copy_rows<Tile, Tile::columns>(stage(step) + Tile::left_bytes, weights, first_column,
                                   end_column, shape.depth, left.depths(first + step));
  };
  constexpr int ahead = Tile::stages - 1 - WarpSums<T, Tile>::pending;

  for (int step = 0; step < min(ahead, steps); ++step) {
    copy_weights(step);
  }
  wait_for_previous_kernel();
#pragma unroll 1
  for (int step = 0; step < ahead; ++step) {
    if (step < steps) {
      left.copy(stage(step), first + step);
    }
    commit_copies();
  }

  WarpSums<T, Tile> sums;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    wait_for_copies<ahead - 1>();
    if constexpr (Tile::by_warpgroups) {
      publish_to_products();
    }
    __syncthreads();
    sums.begin_step(stage(step), left, first + step);
    if (step + ahead < steps) {
      left.copy(stage(step + ahead), first + step + ahead);
      copy_weights(step + ahead);
    }
    commit_copies();
    sums.end_step(stage(step));
  }
  sums.write(reinterpret_cast<float*>(shared_memory));
}

/// A barrier for all blocks that share the tile.
__device__ __forceinline__ void sync_splits() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) {
    asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
}

template <int Lanes>
__device__ __forceinline__ void add_sums(float (&total)[Lanes], const float* from) {
  constexpr int width = Lanes < 4 ? Lanes : 4;
#pragma unroll
  for (int i = 0; i < Lanes; i += width) {
    const Vector<float, width> part = load<width>(from + i);
#pragma unroll
    for (int j = 0; j < width; ++j) {
      total[i + j] += part.at[j];
    }
  }
}

/// Adds what every block that shares the tile has at `offset`, always in the same order.
template <int Lanes>
__device__ __forceinline__ void gather_sums(float (&total)[Lanes], int offset) {
  const float* own = reinterpret_cast<const float*>(shared_memory) + offset;
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) {
#pragma unroll 4
    for (unsigned split = 0; split < gridDim.y; ++split) {
      const float* peer;
      asm("mapa.u64 %0, %1, %2;" : "=l"(peer) : "l"(own), "r"(split));
      add_sums(total, peer);
    }
    return;
  }
#endif
  add_sums(total, own);
}

/// `epilogue` is a `gpu::Body` whose items are `Lanes` neighbouring columns, `Batch` at a
/// time.
template <class T, class Tile, template <class, class> class Reader, int Lanes, int Batch,
          class Epilogue>
__device__ __forceinline__ void gemm(const GemmShape& shape, const T* input, const T* weights,
                                     Epilogue epilogue) {
  const int row_tile = static_cast<int>(blockIdx.x) / shape.column_tiles;
  const int column_tile = blockIdx.x - row_tile * shape.column_tiles.value;
  const int group = column_tile / shape.group_tiles;
  const int first_column =
      group * shape.group_columns + (column_tile - group * shape.group_tiles.value) * Tile::columns;
  const int end_column = (group + 1) * shape.group_columns;
  const Reader<T, Tile> left(input + group * shape.channels.value,
                             weights + shape.columns * shape.depth, row_tile, shape);
  sum_tile<T, Tile>(shape, left, weights, first_column, end_column);
  sync_splits();

  constexpr unsigned per_row = Tile::columns / Lanes;
  const unsigned share = Tile::rows * per_row >> (__ffs(gridDim.y) - 1);
  const unsigned end = (blockIdx.y + 1) * share;
#pragma unroll 1
  for (unsigned next = end - share + threadIdx.x; next < end; next += Batch * Tile::threads) {
    int item[Batch];
    bool active[Batch];
    float given[Batch][Lanes] = {};
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const unsigned at = next + i * Tile::threads;
      const int row = left.output_row(at / per_row);
      const unsigned column = first_column + at % per_row * Lanes;
      active[i] = at < end && row >= 0 && column < end_column;
      item[i] = active[i] ? (row * shape.columns + column) / Lanes : 0;
      if (active[i]) {
        gather_sums(given[i], at / per_row * Tile::sum_stride + at % per_row * Lanes);
      }
    }
    epilogue(item, active, given);
  }
  if (gridDim.y > 1) {
    sync_splits();  // A block's shared memory must outlive its readers.
  }
}
