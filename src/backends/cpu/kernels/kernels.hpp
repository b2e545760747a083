#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

// The inner loops, as a table of functions for each instruction set. They know no graphs, threads
// or caches. Strides count floats, and nothing needs more than a float's alignment.

namespace offramp::cpu {

using Index = std::int64_t;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
/// The widest vector of any instruction set, and the floats in a cache line.
inline constexpr Index max_lanes = 16;

struct Division {
  Index quotient;
  Index remainder;
};

/// For `a >= 0` and `b > 0`, in loops that run often. Intel's processors before Ice Lake take three
/// times as long over 64 bits as over 32.
constexpr Division divide(Index a, Index b) {
  if (((a | b) >> 32) == 0) {
    const auto narrow_a = static_cast<std::uint32_t>(a);
    const auto narrow_b = static_cast<std::uint32_t>(b);
    return {narrow_a / narrow_b, narrow_a % narrow_b};
  }
  return {a / b, a % b};
}

/// Where part `i` starts when `count` items are cut into `parts` of nearly equal size.
constexpr Index start_of_part(Index count, Index parts, Index i) {
  return divide(count * i, parts).quotient;
}

/// What happens to sums while they are in registers: `clamp(sum + bias + residual)`. The pointers
/// are optional, and point at the element that belongs to the first output.
struct Finish {
  const float* bias = nullptr;
  const float* residual = nullptr;
  Index residual_stride = 0;
  float low = -infinity;
  float high = infinity;

  Finish moved(Index rows, Index columns) const {
    Finish finish = *this;
    finish.bias = bias == nullptr ? nullptr : bias + columns;
    finish.residual = residual == nullptr ? nullptr : residual + rows * residual_stride + columns;
    return finish;
  }
};

/// The left operand of a product. Each row is read in segments: the taps of a convolution.
template <class T>
struct RowsOf {
  /// Segment `s` of row `r` starts at `table[s * stride + r] + offset`; or, without a table, the
  /// only segment starts at `data + r * stride + offset`.
  const T* data = nullptr;
  const T* const* table = nullptr;
  Index stride = 0;
  Index offset = 0;

  const T* start(Index segment, Index row) const {
    return (table != nullptr ? table[segment * stride + row] : data + row * stride) + offset;
  }
  RowsOf from_row(Index row) const {
    return table != nullptr ? RowsOf{nullptr, table + row, stride, offset}
                            : RowsOf{data + row * stride, nullptr, stride, offset};
  }
};

using LeftRows = RowsOf<float>;

/// C = A B for one panel of B.
struct PanelGemm {
  LeftRows a;
  /// `depth` rows for each segment, each of `columns` floats rounded up to whole vectors.
  const float* b = nullptr;
  float* c = nullptr;
  Index c_stride = 0;
  Index rows = 0;
  Index columns = 0;
  Index segments = 1;
  Index depth = 0;
  /// From the first row of one segment of B to that of the next.
  Index segment_stride = 0;
  /// Whether to add what C already holds.
  bool accumulate = false;
  Finish finish = {};
  /// Memory to bring into the cache meanwhile.
  const float* upcoming = nullptr;
  Index upcoming_size = 0;
};

/// C = bias + A B for one panel of B, in another type than float. Its strides count bytes.
struct TypedPanelGemm {
  RowsOf<std::byte> a;
  /// `segments * depth` rows of `Kernels::typed_panel_bytes`.
  const std::byte* b = nullptr;
  const std::byte* bias = nullptr;
  std::byte* c = nullptr;
  Index c_stride = 0;
  Index rows = 0;
  Index columns = 0;
  Index segments = 1;
  Index depth = 0;
};

/// Winograd's F(4x4, 3x3) turns a 6x6 patch of inputs into a 4x4 tile of outputs.
inline constexpr int winograd_tile = 4;
inline constexpr int winograd_patch = 6;
inline constexpr int winograd_points = winograd_patch * winograd_patch;

/// Sums of squares over all channels.
struct PatchEnergy {
  float total;
  /// Of the four pixels in the middle, row by row. Every window holds at least one of them.
  std::array<float, 4> middle;
};

struct WinogradOutput {
  /// The tile's sums at each point, padded to whole vectors.
  const float* sums = nullptr;
  Index point_stride = 0;
  Index channels = 0;
  float* out = nullptr;
  Index pixel_stride = 0;
  Index image_width = 0;
  /// The part of the tile that lies inside the image.
  Index height = 0;
  Index width = 0;
  Finish finish = {};
};

/// One row of a depthwise convolution over channels-last pixels.
struct DepthwiseRow {
  /// An input row that the window covers, and its `taps` rows of weights.
  struct Source {
    const float* pixels;
    const float* weights;
  };

  std::span<const Source> sources;
  Index input_width = 0;
  Index input_stride = 0;
  /// At least `channels` rounded up to whole vectors.
  Index weight_stride = 0;
  Index taps = 0;
  Index step = 1;
  Index dilation = 1;
  Index padding = 0;
  Index channels = 0;
  float* out = nullptr;
  Index output_width = 0;
  Index output_stride = 0;
  Finish finish = {};
  /// Whether the input or the output is likely to be outside the core's caches.
  bool prefetch = false;
};

/// The fewest outputs in a row, and channels in a group, that `narrow_groups_row` takes.
inline constexpr int narrow_group_run = 7;
inline constexpr int min_narrow_group = 4;

// clang-format off
/// Functions of floats. Truth values are 0 and 1.
enum class MapKind : std::uint8_t {
  Copy, Abs, Neg, Sign, Floor, Ceil, Round, Sqrt, Reciprocal, IsNan, IsZero, IsNonZero,
  Log, Softplus, Sin, Cos,
  Erf, Exp, Sigmoid, Tanh, Silu, Gelu, GeluTanh, HardSwish, Mish,
  Add, Sub, Mul, Div, Min, Max, PRelu, Equal, Less, LessEqual,
  Select, MulAdd,
};
// clang-format on
inline constexpr std::size_t map_kind_count = static_cast<std::size_t>(MapKind::MulAdd) + 1;

/// A function applied to a block of elements. `out` may be one of the operands.
struct MapBlock {
  struct Operand {
    const float* data = nullptr;
    Index stride = 0;
    /// Zero if each row has one value, repeated to fill a vector; otherwise all ones.
    Index column_mask = -1;

    const float* at(Index row, Index column) const {
      return data + row * stride + (column & column_mask);
    }
  };

  std::array<Operand, 3> operands = {};
  float* out = nullptr;
  Index out_stride = 0;
  Index rows = 0;
  Index columns = 0;
};

using MapFunction = void (*)(const MapBlock&);

/// `softmax(in + mask)`; `out` may be `in`.
struct SoftmaxRow {
  const float* in = nullptr;
  float* out = nullptr;
  Index size = 0;
  const float* mask = nullptr;
  bool log = false;
  /// Whether a row that is all -inf gives zeros rather than NaN.
  bool zero_if_masked = false;
  /// Whether any row that would give NaN does.
  bool zero_if_nan = false;
};

struct NormRow {
  const float* in = nullptr;
  float* out = nullptr;
  Index size = 0;
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool subtract_mean = true;
};

enum class FoldKind : std::uint8_t { Sum, Product, Max, Min };
inline constexpr std::size_t fold_kind_count = 4;

/// Rows that lie `stride` apart, or wherever `table` says.
struct RowSet {
  const float* data = nullptr;
  Index stride = 0;
  const float* const* table = nullptr;
  Index count = 0;
  Index size = 0;

  const float* row(Index i) const { return table != nullptr ? table[i] : data + i * stride; }
};

/// Rows of a key or value cache, with the queries that share them.
struct CacheRows {
  const float* rows = nullptr;
  Index stride = 0;
  Index count = 0;
  Index size = 0;
  Index queries = 0;
  /// For each query: `size` floats, and a score for each row.
  float* vectors = nullptr;
  float* scores = nullptr;
  Index score_stride = 0;
};

/// Repeats an operation `count` times, with its inputs and its output further on each time.
struct Slide {
  Index count = 1;
  Index input_step = 0;
  Index output_step = 0;
};

struct FoldKernels {
  float (*along_row)(const float* row, Index size);
  /// `out[i] = scale * fold(rows[...][i])`
  void (*across_rows)(const RowSet& rows, float scale, float* out, const Slide& slide);
};

/// What follows the products in one step of a recurrent layer. `Reset` gives the state times a
/// GRU's reset gate, for `GruResetBefore` to multiply.
enum class CellKind : std::uint8_t { Plain, Lstm, Reset, GruResetBefore, GruResetAfter };
inline constexpr std::size_t cell_kind_count = 5;

/// Some units of one sample. The gates come in ONNX's order.
struct CellRow {
  /// The two products, each with its bias.
  const float* from_input = nullptr;
  const float* from_state = nullptr;
  Index gate_stride = 0;
  const float* state = nullptr;
  /// An LSTM's, which is updated in place.
  float* memory = nullptr;
  float* out = nullptr;
  Index size = 0;
};

/// One pass of Stockham's FFT over a signal in each lane. An element takes `typed_panel_bytes`: a
/// vector of real parts, and then one of imaginary parts.
struct FourierPass {
  const double* in = nullptr;
  double* out = nullptr;
  /// All `length` roots of unity, as real and imaginary parts.
  const double* roots = nullptr;
  Index length = 0;
  Index radix = 0;
  /// The product of the radices of the earlier passes.
  Index stride = 1;
};

/// Sums down columns. `step` leads from one row to the next.
struct RunningSums {
  const float* in;
  float* out;
  Index rows;
  Index columns;
  Index step;
  bool exclusive;
};

/// Four-byte elements whose rows are adjacent in `from`, and whose columns are in `to`. There are
/// at least `max_lanes` of each. Any alignment will do.
struct WordTransposition {
  const std::byte* from;
  Index from_stride;
  std::byte* to;
  Index to_stride;
  Index rows;
  Index columns;
};

/// All null unless the instruction set converts 16-bit floats itself. Any alignment will do.
struct Conversions {
  using Widen = void (*)(const std::byte* from, Index count, float* to);

  Widen from_float16 = nullptr;
  Widen from_bfloat16 = nullptr;
  Widen from_uint8 = nullptr;
  void (*to_float16)(const float* from, Index count, std::byte* to) = nullptr;
  MapFunction round_to_float16 = nullptr;
};

struct Kernels {
  /// The value of the option `cpu.isa`.
  std::string_view name;
  Index lanes;
  /// The register tile. A panel of packed weights is as wide as the tile.
  Index tile_rows;
  Index panel_width;
  Index typed_panel_bytes;

  void (*multiply_panel)(const PanelGemm&);
  /// The integers wrap, so these serve either sign.
  void (*multiply_doubles)(const TypedPanelGemm&);
  void (*multiply_integers32)(const TypedPanelGemm&);
  void (*multiply_integers64)(const TypedPanelGemm&);
  void (*depthwise_row)(const DepthwiseRow&);
  /// The same for groups that divide a vector: three taps, a step of 1 or 2, up to one pixel of
  /// padding, and at least a vector of channels. Each tap of a group has a vector of weights per
  /// input channel.
  void (*narrow_groups_row)(const DepthwiseRow&, Index group_size, Index group_stride);

  /// Transforms the patch whose pixels are listed row by row. Writes whole vectors.
  PatchEnergy (*winograd_input)(const float* const* pixels, Index channels, float* out,
                                Index point_stride);
  /// Gives one row of points from `size` weights at each of the nine taps; whole vectors only.
  void (*winograd_weights)(int row, const float* taps, Index tap_stride, Index size, float* out,
                           Index point_stride);
  void (*winograd_output)(const WinogradOutput&);

  std::array<MapFunction, map_kind_count> maps;
  std::array<FoldKernels, fold_kind_count> folds;
  void (*softmax_row)(const SoftmaxRow&);
  void (*norm_row)(const NormRow&);
  /// `out[i] = sum over r of weights[r] * rows[r][i]`
  void (*blend_rows)(const RowSet& rows, const float* weights, float* out);
  /// `out[r * rows.size + i] = factors[r] * rows[r][i]`
  void (*scale_rows)(const RowSet& rows, const float* factors, float* out);
  /// `out[r] = sum over i of vector[i] * rows[r][i]`
  void (*dot_rows)(const RowSet& rows, const float* vector, float* out);
  /// `scores[q][r] = sum over i of vectors[q][i] * rows[r][i]`
  void (*score_keys)(const CacheRows&);
  /// `vectors[q][i] += sum over r of scores[q][r] * rows[r][i]`
  void (*mix_values)(const CacheRows&);
  /// `out[i] = sum over r of (rows[r][i] - origins[i])`
  void (*deviations)(const RowSet& rows, const float* origins, float* out);
  /// `out[i] = sum over r of (rows[r][i] - means[i])^2`
  void (*squared_deviations)(const RowSet& rows, const float* means, float* out);
  /// `out[i]` is the first `r` with the largest `sign * rows[r][i]`. NaN beats every number. `best`
  /// is scratch, and both are written in whole vectors.
  void (*best_rows)(const RowSet& rows, float sign, float* best, float* out);
  /// Goes on from `totals`, in double as the reference does, and updates them in whole vectors.
  void (*running_sums)(const RunningSums&, double* totals);
  std::array<void (*)(const CellRow&), cell_kind_count> cells;
  void (*fourier_pass)(const FourierPass&);
  void (*transpose)(const WordTransposition&);
  Conversions conversions;

  MapFunction map(MapKind kind) const { return maps[static_cast<std::size_t>(kind)]; }
  const FoldKernels& fold(FoldKind kind) const { return folds[static_cast<std::size_t>(kind)]; }
};

/// The nearest bfloat16, or the even one of two. NaN stays NaN.
[[gnu::always_inline]] constexpr std::uint16_t bfloat16_bits(float value) {
  const auto bits = __builtin_bit_cast(std::uint32_t, value);
  const std::uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  return ((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits | 0x400000U : rounded) >> 16U;
}

/// For processors with dot products of bfloat16 pairs.
struct BFloat16Kernels {
  /// Each float of A and of B holds two neighbours along the depth, and counts as one.
  void (*multiply_panel)(const PanelGemm&);
  void (*round)(const float* from, Index count, std::byte* to);
};

/// Those that go with `kernels` on this processor, or null.
const BFloat16Kernels* bfloat16_kernels_for(const Kernels& kernels);

/// Those that this processor can run, the fastest first.
std::vector<const Kernels*> supported_kernels();

/// The x86 tables exist only there, and may be asked for only if the processor has their features.
const Kernels& avx512_kernels();
const Kernels& avx2_kernels();
const Kernels& sse4_kernels();
const Kernels& portable_kernels();
const BFloat16Kernels& avx512_bfloat16_kernels();
const BFloat16Kernels& neon_bfloat16_kernels();

}  // namespace offramp::cpu
