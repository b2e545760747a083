#pragma once

#include "scalar.cuh"
#include "tensor_core.cuh"

// An 8- or 16-bit matrix product with constant weights and any epilogue. A convolution is the same
// product, with the rows of the left factor gathered from the image as they are copied.
//
// Each block computes one tile. Where there are too few tiles to fill the GPU, a cluster of blocks
// shares a tile: each takes part of the depth, and they add up through each other's shared memory.

/// One step along the depth. A row of it is 128 bytes, or eight chunks of 16.
constexpr int step_depth = 64;

template <int Rows, int Columns, int WarpRows, int WarpColumns, int Stages, int Chunks>
struct Tile {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int warp_columns = WarpColumns;
  static constexpr int stages = Stages;
  /// Those of a row that are used: fewer than eight if the whole depth is less than a step.
  static constexpr int chunks = Chunks;
  static constexpr int threads = WarpRows * WarpColumns * 32;
  static constexpr int rows_per_warp = Rows / WarpRows;
  static constexpr int columns_per_warp = Columns / WarpColumns;
  /// The rows that the block copies with one instruction.
  static constexpr int rows_per_pass = threads / 8;
  static constexpr int stage_bytes = (Rows + Columns) * 128;
  /// Floats from one row of sums to the next. The padding avoids bank conflicts.
  static constexpr int sum_stride = Columns + 8;
};

__device__ __forceinline__ int operator/(int n, const Divisor& divisor) {
  return static_cast<int>((__umulhi(n, divisor.multiplier) + n) >> divisor.shift);
}

/// Chunks are permuted within a row, so that eight rows of one column lie in different banks.
__device__ __forceinline__ unsigned chunk_offset(int row, int chunk) {
  return row * 128 + ((chunk ^ (row & 7)) * 16);
}

/// Copies `Count` rows of a matrix, a step at a time. A thread always copies the same chunk.
template <class T, class Tile, int Count>
class MatrixReader {
 public:
  __device__ MatrixReader(const T* matrix, int first_row, int rows, int row_stride, int depth)
      : matrix_(matrix),
        row_(first_row + threadIdx.x / 8),
        rows_(rows),
        row_stride_(row_stride),
        depth_(depth) {}

  __device__ void copy(unsigned to, int step) const {
    if (threadIdx.x % 8 >= Tile::chunks) {
      return;
    }
    const int k = step * step_depth + threadIdx.x % 8 * 8;
#pragma unroll
    for (int pass = 0; pass < Count / Tile::rows_per_pass; ++pass) {
      const int row = row_ + pass * Tile::rows_per_pass;
      const bool valid = row < rows_ && k < depth_;
      copy_async(
          to + chunk_offset(threadIdx.x / 8, threadIdx.x % 8) + pass * Tile::rows_per_pass * 128,
          matrix_ + (valid ? row * row_stride_ + k : 0), valid);
    }
  }

 private:
  const T* matrix_;
  int row_;
  int rows_;
  int row_stride_;
  int depth_;
};

/// The same for the windows of a channels-last image. Around an image of bytes lies the chunk at
/// `padding`, and around any other zeros.
template <class T, class Tile>
class WindowReader {
 public:
  __device__ WindowReader(const T* image, const T* padding, int first_row, const GemmShape& shape)
      : image_(image), padding_(padding), shape_(shape) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int row = first_row + threadIdx.x / 8 + pass * Tile::rows_per_pass;
      const int line = row / shape.x.output;
      const int sample = line / shape.y.output;
      left_[pass] = (row - line * shape.x.output.value) * shape.x.stride - shape.x.pad;
      top_[pass] = (line - sample * shape.y.output.value) * shape.y.stride - shape.y.pad;
      corner_[pass] =
          ((sample * shape.y.input + top_[pass]) * shape.x.input + left_[pass]) * shape.row_stride;
      if (row >= shape.rows) {
        top_[pass] = shape.y.input;
      }
    }
  }

  __device__ void copy(unsigned to, int step) const {
    if (threadIdx.x % 8 >= Tile::chunks) {
      return;
    }
    const int k = step * step_depth + threadIdx.x % 8 * 8;
    const int tap = k / shape_.channels;
    const int tap_row = tap / shape_.kernel_width;
    const int down = tap_row * shape_.y.dilation;
    const int across = (tap - tap_row * shape_.kernel_width.value) * shape_.x.dilation;
    const int offset =
        (down * shape_.x.input + across) * shape_.row_stride + k - tap * shape_.channels.value;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const bool valid = k < shape_.depth &&
                         static_cast<unsigned>(top_[pass] + down) < shape_.y.input &&
                         static_cast<unsigned>(left_[pass] + across) < shape_.x.input;
      const unsigned chunk =
          to + chunk_offset(threadIdx.x / 8, threadIdx.x % 8) + pass * Tile::rows_per_pass * 128;
      if constexpr (is_byte_pair<T>) {
        copy_async(chunk, valid ? image_ + corner_[pass] + offset : padding_,
                   valid || k < shape_.depth);
      } else {
        copy_async(chunk, image_ + (valid ? corner_[pass] + offset : 0), valid);
      }
    }
  }

 private:
  static constexpr int passes = Tile::rows / Tile::rows_per_pass;

  const T* image_;
  const T* padding_;
  const GemmShape& shape_;
  int top_[passes];
  int left_[passes];
  int corner_[passes];
};

/// One warp's part of a tile, in registers.
template <class T, class Tile>
class WarpSums {
 public:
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

  __device__ void write(float* tile) const {
    const int lane = threadIdx.x % 32;
    tile += (first_row() + lane / 4) * Tile::sum_stride + first_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < row_parts; ++i) {
#pragma unroll
      for (int j = 0; j < column_parts; ++j) {
        store(tile + i * 16 * Tile::sum_stride + j * 8, sums_[i][j][0], sums_[i][j][1]);
        store(tile + (i * 16 + 8) * Tile::sum_stride + j * 8, sums_[i][j][2], sums_[i][j][3]);
      }
    }
  }

 private:
  static constexpr int row_parts = Tile::rows_per_warp / 16;
  static constexpr int column_parts = Tile::columns_per_warp / 8;

  __device__ static int first_row() {
    return threadIdx.x / 32 / Tile::warp_columns * Tile::rows_per_warp;
  }
  __device__ static int first_column() {
    return threadIdx.x / 32 % Tile::warp_columns * Tile::columns_per_warp;
  }

  typename Sum<T>::Type sums_[row_parts][column_parts][4] = {};
};

/// Leaves this block's part of the tile's sums in shared memory.
template <class T, class Tile, class Reader>
__device__ __forceinline__ void sum_tile(const GemmShape& shape, const Reader& left,
                                         const T* weights, int first_column) {
  const MatrixReader<T, Tile, Tile::columns> right(weights, first_column, shape.columns,
                                                   shape.depth, shape.depth);
  const int first = blockIdx.y * shape.steps_per_split;
  const int steps = min(shape.steps_per_split, (shape.depth + step_depth - 1) / step_depth - first);
  const auto stage = [](int step) {
    return shared_base() + static_cast<unsigned>(step) % Tile::stages * Tile::stage_bytes;
  };
  constexpr int ahead = Tile::stages - 1;

  for (int step = 0; step < min(ahead, steps); ++step) {
    right.copy(stage(step) + Tile::rows * 128, first + step);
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
    __syncthreads();
    if (step + ahead < steps) {
      left.copy(stage(step + ahead), first + step + ahead);
      right.copy(stage(step + ahead) + Tile::rows * 128, first + step + ahead);
    }
    commit_copies();
    sums.add_step(stage(step));
  }
  __syncthreads();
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
template <class T, class Tile, bool Windows, int Lanes, int Batch, class Epilogue>
__device__ __forceinline__ void gemm(const GemmShape& shape, const T* input, const T* weights,
                                     Epilogue epilogue) {
  const int row_tile = static_cast<int>(blockIdx.x) / shape.column_tiles;
  const int first_row = row_tile * Tile::rows;
  const int first_column = (blockIdx.x - row_tile * shape.column_tiles.value) * Tile::columns;
  if constexpr (Windows) {
    const WindowReader<T, Tile> left(input, weights + shape.columns * shape.depth, first_row,
                                     shape);
    sum_tile<T, Tile>(shape, left, weights, first_column);
  } else {
    const MatrixReader<T, Tile, Tile::rows> left(input, first_row, shape.rows, shape.row_stride,
                                                 shape.depth);
    sum_tile<T, Tile>(shape, left, weights, first_column);
  }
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
      const unsigned row = first_row + at / per_row;
      const unsigned column = first_column + at % per_row * Lanes;
      active[i] = at < end && row < shape.rows && column < shape.columns;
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
