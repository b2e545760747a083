#pragma once

// Structures that the host and the kernels share. This file is compiled by both.

namespace offramp::cuda {

/// Where kernels report bad data, in host memory. The first to claim `kind` fills in the rest.
struct FaultRecord {
  int kind;
  int site;
  long long found;
  long long limit;
};

/// As `gpu::Reciprocal`.
struct Divisor {
  int value;
  unsigned multiplier;
  int shift;
};

/// One spatial axis of a convolution.
struct WindowAxis {
  int input;
  Divisor output;
  int stride;
  int dilation;
  int pad;
};

/// Who multiplies a tile: warps, or on compute capability 9.0 groups of four. Those can also read
/// the windows of a convolution from patches.
enum class TileKind : unsigned char { Warps, Warpgroups, Patches };

/// The part of an image that the windows of one tile cover.
struct PatchShape {
  Divisor taps;
  Divisor tiles_across;
  Divisor tiles_down;
  Divisor width;
  int pixels;
  int plane_bytes;
  int is_line;
};

/// [rows, depth] times the transpose of [columns, depth].
struct GemmShape {
  int rows;
  int columns;
  int depth;
  /// Elements from one row of the left factor to the next; in a convolution, from pixel to pixel.
  int row_stride;
  /// Each group of a convolution has its own columns, and reads its own channels.
  int group_columns;
  Divisor group_tiles;
  Divisor column_tiles;
  /// The steps along the depth, and those that each block of a cluster takes.
  int steps;
  int steps_per_split;
  // Only for a convolution, whose rows are output pixels and whose depth is taps by channels.
  Divisor channels;
  Divisor kernel_width;
  WindowAxis y;
  WindowAxis x;
  PatchShape patch;
};

/// The rows, and the columns, of a tile of 32-bit integers.
inline constexpr int integer_tile = 64;

/// Of a batch of matrices. A line is a row, a pixel, or a column of the right factor.
struct MatrixStrides {
  int batch;
  int line;
  int element;
};

/// As GemmShape. To the kernel, a matrix is an image of one line whose windows are single pixels.
struct IntegerGemmShape {
  int rows;
  int columns;
  int depth;
  Divisor row_tiles;
  Divisor column_tiles;
  Divisor channels;
  Divisor kernel_width;
  WindowAxis y;
  WindowAxis x;
  MatrixStrides a;
  MatrixStrides b;
  MatrixStrides out;
};

/// The strides of a [batch, head, position, element] tensor.
struct HeadStrides {
  long long batch;
  long long head;
  long long position;
  long long element;
};

struct AttentionShape {
  int heads;
  int heads_per_key_head;
  int queries;
  int keys;
  int key_size;
  int value_size;
  float scale;
  float fill;
  int zero_masked_rows;
  int zero_nan_rows;
  // Only for a cache, of which `keys` is the capacity.
  int is_causal;
  int window;
  long long end_stride;
  HeadStrides q;
  HeadStrides k;
  HeadStrides v;
  HeadStrides mask;
  HeadStrides keep;
  HeadStrides out;
};

/// The strides of a tensor of up to four axes.
struct Strides4 {
  long long at[4];
};

struct RecurrenceShape {
  int steps;
  int samples;
  int directions;
  int hidden;
  int is_reversed;
  Strides4 projected;
  Strides4 weights;
  Strides4 reset_bias;
  Strides4 lengths;
  Strides4 state;
  Strides4 memory;
};

}  // namespace offramp::cuda
