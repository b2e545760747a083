#pragma once

#include "scalar.cuh"
#include "warpgroup.cuh"

// How the factors of gemm.cuh come into shared memory. A reader of the left factor has
//
//     copy(stage, step)                   starts copying what a step needs
//     depths(step)                        the part of the weights' rows that belongs to the step
//     describe(stage, step, part, chunk)  64 rows of it, for a warpgroup's product
//     output_row(row)                     where a row of the tile goes, or -1

/// One step along the depth. A row of it is 128 bytes, or eight chunks of 16.
constexpr int step_depth = 64;

template <int Rows, int Columns, int WarpRows, int WarpColumns, int Stages, int Chunks,
          TileKind Kind>
struct Tile {
  static constexpr bool by_warpgroups = Kind != TileKind::Warps;
  static constexpr bool has_patches = Kind == TileKind::Patches;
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
  /// A stage holds the left factor's part of a step, and then the weights'.
  static constexpr int left_bytes = has_patches ? 0 : Rows * 128;
  static constexpr int stage_bytes = left_bytes + Columns * 128;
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

struct Depths {
  int first;
  int end;
};

/// Copies some depths of `Count` rows of a matrix. A thread always copies the same chunk.
template <class Tile, int Count, class T>
__device__ __forceinline__ void copy_rows(unsigned to, const T* matrix, int first_row, int rows,
                                          int row_stride, Depths depths) {
  if (threadIdx.x % 8 >= Tile::chunks) {
    return;
  }
  const int k = depths.first + threadIdx.x % 8 * 8;
#pragma unroll
  for (int pass = 0; pass < Count / Tile::rows_per_pass; ++pass) {
    const int row = first_row + threadIdx.x / 8 + pass * Tile::rows_per_pass;
    const bool valid = row < rows && k < depths.end;
    copy_async(
        to + chunk_offset(threadIdx.x / 8, threadIdx.x % 8) + pass * Tile::rows_per_pass * 128,
        matrix + (valid ? row * row_stride + k : 0), valid);
  }
}

template <class T, class Tile>
class MatrixReader {
 public:
  __device__ MatrixReader(const T* input, const T* /*padding*/, int tile, const GemmShape& shape)
      : input_(input), first_row_(tile * Tile::rows), shape_(shape) {}

  __device__ void copy(unsigned stage, int step) const {
    copy_rows<Tile, Tile::rows>(stage, input_, first_row_, shape_.rows, shape_.row_stride,
                                depths(step));
  }
  __device__ Depths depths(int step) const { return {step * step_depth, shape_.depth}; }
  __device__ unsigned long long describe(unsigned stage, int /*step*/, int part, int chunk) const {
    return describe_swizzled(stage + part * 64 * 128) + chunk;
  }
  __device__ int output_row(int row) const {
    return first_row_ + row < shape_.rows ? first_row_ + row : -1;
  }

 protected:
  const T* input_;
  int first_row_;
  const GemmShape& shape_;
};

/// The same for the windows of a channels-last image. Around an image of bytes lies the chunk at
/// `padding`, and around any other zeros.
template <class T, class Tile>
class WindowReader : public MatrixReader<T, Tile> {
 public:
  __device__ WindowReader(const T* image, const T* padding, int tile, const GemmShape& shape)
      : MatrixReader<T, Tile>(image, padding, tile, shape), padding_(padding) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int row = tile * Tile::rows + threadIdx.x / 8 + pass * Tile::rows_per_pass;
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
        copy_async(chunk, valid ? input_ + corner_[pass] + offset : padding_,
                   valid || k < shape_.depth);
      } else {
        copy_async(chunk, input_ + (valid ? corner_[pass] + offset : 0), valid);
      }
    }
  }

 private:
  static constexpr int passes = Tile::rows / Tile::rows_per_pass;

  using MatrixReader<T, Tile>::input_;
  using MatrixReader<T, Tile>::shape_;
  const T* padding_;
  int top_[passes];
  int left_[passes];
  int corner_[passes];
};

/// For windows of stride 1. A tile is a rectangle of pixels, and the patch of the image under it is
/// copied once, some channels at a time, however many taps read it. Each chunk of channels is a
/// plane in which pixel follows pixel, so a tap only shifts the start. A step is one tap.
///
/// A part of 64 rows is 8 by 8 pixels, two parts abreast, or 64 pixels in an image of one line.
template <class T, class Tile>
class PatchReader {
 public:
  __device__ PatchReader(const T* image, const T* /*padding*/, int tile, const GemmShape& shape)
      : image_(image), shape_(shape), patch_(shape.patch) {
    const int band = tile / patch_.tiles_across;
    sample_ = band / patch_.tiles_down;
    top_ = (band - sample_ * patch_.tiles_down.value) * (Tile::rows / 16);
    left_ = (tile - band * patch_.tiles_across.value) * (patch_.is_line ? Tile::rows : 16);
  }

  /// The next patch comes in shares, over the steps that follow the last use of its memory.
  __device__ void copy(unsigned /*stage*/, int step) const {
    const int later = step + patch_.taps.value - (Tile::stages - 1);
    const int round = later / patch_.taps;
    const int share = step == 0 ? 0 : later - round * patch_.taps.value;
    const int shares = step == 0 ? 1 : patch_.taps.value - Tile::stages + 2;
    const int chunk = threadIdx.x % Tile::chunks;
    if (share >= shares || round * channels >= shape_.channels.value) {
      return;
    }
    constexpr int pass = Tile::threads / Tile::chunks;
    const int channel = round * channels + chunk * 8;
#pragma unroll 2
    for (int pixel = share * pass + threadIdx.x / Tile::chunks; pixel < patch_.pixels;
         pixel += shares * pass) {
      const int line = pixel / patch_.width;
      const int y = top_ + line - shape_.y.pad;
      const int x = left_ + pixel - line * patch_.width.value - shape_.x.pad;
      const bool valid = static_cast<unsigned>(y) < shape_.y.input &&
                         static_cast<unsigned>(x) < shape_.x.input &&
                         channel < shape_.channels.value;
      const int at = ((sample_ * shape_.y.input + y) * shape_.x.input + x) * shape_.row_stride;
      copy_async(plane(round, chunk) + pixel * 16, image_ + (valid ? at + channel : 0), valid);
    }
  }

  __device__ Depths depths(int step) const {
    const int round = step / patch_.taps;
    const int first = (step - round * patch_.taps.value) * shape_.channels.value;
    return {first + round * channels, first + shape_.channels.value};
  }

  __device__ unsigned long long describe(unsigned /*stage*/, int step, int part, int chunk) const {
    const int round = step / patch_.taps;
    const int tap = step - round * patch_.taps.value;
    const int tap_row = tap / shape_.kernel_width;
    const int y = down(part * 64) + tap_row * shape_.y.dilation;
    const int x =
        across(part * 64) + (tap - tap_row * shape_.kernel_width.value) * shape_.x.dilation;
    return describe_blocks(plane(round, 0) + (y * patch_.width.value + x) * 16, patch_.plane_bytes,
                           patch_.is_line ? 128 : patch_.width.value * 16) +
           chunk * (patch_.plane_bytes / 16);
  }

  __device__ int output_row(int row) const {
    const int y = top_ + down(row);
    const int x = left_ + across(row);
    const int height = shape_.y.output.value;
    const int width = shape_.x.output.value;
    return y < height && x < width ? (sample_ * height + y) * width + x : -1;
  }

 private:
  static constexpr int channels = Tile::chunks * 8;

  __device__ int down(unsigned row) const {
    return patch_.is_line ? 0 : row / 128 * 8 + row / 8 % 8;
  }
  __device__ int across(unsigned row) const {
    return patch_.is_line ? row : row / 64 % 2 * 8 + row % 8;
  }
  /// Two patches take turns, after the stages.
  __device__ unsigned plane(int round, int chunk) const {
    return shared_base() + Tile::stages * Tile::stage_bytes +
           ((round & 1) * Tile::chunks + chunk) * patch_.plane_bytes;
  }

  const T* image_;
  const GemmShape& shape_;
  const PatchShape& patch_;
  int sample_;
  int top_;
  int left_;
};
