#pragma once

#include "tile_readers.cuh"

// A product or a 2-D convolution of 32-bit integers, exact, with any epilogue. Either factor may be
// computed. A block takes one tile, and each of its threads four rows of four columns.

/// `epilogue` is a `gpu::Body` whose items are single elements, four at a time.
template <class Epilogue>
__device__ __forceinline__ void integer_gemm(const IntegerGemmShape& shape, const int* a,
                                             const int* b, Epilogue epilogue) {
  constexpr int side = 16;
  constexpr int share = integer_tile / side;
  __shared__ unsigned left[side][integer_tile + 1];
  __shared__ unsigned right[side][integer_tile + 1];
  const int band = static_cast<int>(blockIdx.x) / shape.column_tiles;
  const int batch = band / shape.row_tiles;
  const int first_row = (band - batch * shape.row_tiles.value) * integer_tile;
  const int first_column = (blockIdx.x - band * shape.column_tiles.value) * integer_tile;
  const int across = threadIdx.x % side;
  const int down = threadIdx.x / side;

  const auto read_left = [&](int row, int k) {
    const int line = row / shape.x.output;
    const int sample = line / shape.y.output;
    const int tap = k / shape.channels;
    const int tap_row = tap / shape.kernel_width;
    const int y = (line - sample * shape.y.output.value) * shape.y.stride - shape.y.pad +
                  tap_row * shape.y.dilation;
    const int x = (row - line * shape.x.output.value) * shape.x.stride - shape.x.pad +
                  (tap - tap_row * shape.kernel_width.value) * shape.x.dilation;
    const bool valid = row < shape.rows && k < shape.depth &&
                       static_cast<unsigned>(y) < shape.y.input &&
                       static_cast<unsigned>(x) < shape.x.input;
    return valid ? a[batch * shape.a.batch +
                     ((sample * shape.y.input + y) * shape.x.input + x) * shape.a.line +
                     (k - tap * shape.channels.value) * shape.a.element]
                 : 0;
  };
  const auto read_right = [&](int column, int k) {
    return column < shape.columns && k < shape.depth
               ? b[batch * shape.b.batch + column * shape.b.line + k * shape.b.element]
               : 0;
  };

  wait_for_previous_kernel();
  unsigned sums[share][share] = {};
  for (int first = 0; first < shape.depth; first += side) {
#pragma unroll
    for (int i = down; i < integer_tile; i += side) {
      left[across][i] = read_left(first_row + i, first + across);
      right[across][i] = read_right(first_column + i, first + across);
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < side; ++k) {
#pragma unroll
      for (int i = 0; i < share * share; ++i) {
        sums[i / share][i % share] +=
            left[k][down + i / share * side] * right[k][across + i % share * side];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < share; ++i) {
    const int row = first_row + down + i * side;
    int item[share];
    bool active[share];
    int given[share][1];
#pragma unroll
    for (int j = 0; j < share; ++j) {
      const int column = first_column + across + j * side;
      active[j] = row < shape.rows && column < shape.columns;
      item[j] = active[j] ? batch * shape.out.batch + row * shape.out.line + column : 0;
      given[j][0] = static_cast<int>(sums[i][j]);
    }
    epilogue(item, active, given);
  }
}
