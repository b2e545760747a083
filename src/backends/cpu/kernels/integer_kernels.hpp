#pragma once

#include "backends/cpu/kernels/kernels.hpp"

// The inner loops of quantised models. Every table gives the same bits: sums are exact, and the
// floats that rescale them go through the same operations, none of them fused. Products by
// weights in blocks are the exception: they sum floats.

namespace offramp::cpu {

using Byte = std::uint8_t;

/// The bytes that one lane of sums takes in at a time.
inline constexpr Index quad = 4;

/// How many neighbouring products may be added in 16 bits, which x86 without VNNI does faster than
/// in 32. With `Two`, they are those of half a quad. With `Four`, they are those of the same half
/// of two quads: the first and second of a segment, the third and fourth, and so on while both are
/// whole. The weights must prove that no input can overflow such a sum.
enum class NarrowSums : std::uint8_t { None, Two, Four };

/// Weights that were taken out of a panel so that it allows narrow sums. They allow `Two`.
struct ExtraQuad {
  std::int32_t segment;
  /// Where its four inputs start in the segment.
  std::int32_t k;
};

/// Sums of unsigned bytes of A, each less `IntegerKernels::input_shift`, times signed ones of B.
struct BytePanelGemm {
  RowsOf<Byte> a;
  /// For each segment and each quad of its depth, four bytes per column. A last, partial quad has
  /// its zeros first.
  const std::int32_t* b = nullptr;
  std::int32_t* sums = nullptr;
  Index sums_stride = 0;
  Index rows = 0;
  /// Whole vectors.
  Index columns = 0;
  Index segments = 1;
  Index depth = 0;
  std::span<const ExtraQuad> extras = {};
  /// A row like those of B for each of them.
  const std::int32_t* extra_weights = nullptr;
  /// Memory to bring into the cache meanwhile.
  const std::int32_t* upcoming = nullptr;
  Index upcoming_size = 0;
};

/// How bytes stand for reals: `(byte - zero) * scale`.
struct Encoding {
  float scale = 1;
  std::int32_t zero = 0;
  bool is_signed = false;

  /// The zero of the same values with their top bit flipped, if they are signed.
  std::int32_t unsigned_zero() const { return is_signed ? zero + 128 : zero; }
};

/// Turns a block of sums into `clamp(sum * scale + bias + residual)`, as floats or encoded.
struct Rescaling {
  /// What the zero points add to integer sums: `input_offset * column_sums[c]`, and with
  /// `row_sums`, `-row_sums[r] * weight_zeros[c]`.
  struct Correction {
    std::int32_t input_offset = 0;
    const std::int32_t* column_sums = nullptr;
    const std::int32_t* row_sums = nullptr;
    const std::int32_t* weight_zeros = nullptr;
  };

  /// One of these two, with rows that are padded to whole vectors.
  const std::int32_t* sums = nullptr;
  const float* real_sums = nullptr;
  Index sums_stride = 0;
  Index rows = 0;
  Index columns = 0;
  Correction correction = {};
  float input_scale = 1;
  const float* weight_scales = nullptr;
  Finish finish = {};
  /// One of these two. `reals` may be the sums; `bytes` take no residual and a positive scale.
  float* reals = nullptr;
  Byte* bytes = nullptr;
  Index out_stride = 0;
  Encoding encoding = {};
};

template <class From, class To>
struct Conversion {
  const From* from;
  Index from_stride;
  To* to;
  Index to_stride;
  Index rows;
  Index columns;
  Encoding encoding;
};

/// `clamp(a + b)` over a block of bytes. The result's scale is positive.
struct ByteSum {
  struct Operand {
    const Byte* bytes;
    Index stride;
    Encoding encoding;
  };

  std::array<Operand, 2> operands;
  Byte* out;
  Index out_stride;
  Encoding encoding;
  Index rows;
  Index columns;
  float low;
  float high;
};

enum class ScaleType : std::uint8_t { Float32, Float16, BFloat16 };

/// Columns of unsigned weights, with a scale and a zero point for each block of rows. The bytes of
/// a word are four rows of one column. With 4 bits their low halves are, and the high halves the
/// next four.
struct BlockPanel {
  const std::int32_t* words = nullptr;
  const void* scales = nullptr;
  ScaleType scale_type = ScaleType::Float32;
  /// Null if `zero` is that of all blocks.
  const Byte* zeros = nullptr;
  std::int32_t zero = 0;
  /// The columns in each row of the three arrays: an even number of vectors.
  Index width = 0;
  Index blocks = 0;
  Index block_size = 0;
};

/// The bytes that keep 23 bits of a block's largest value, as a float does.
inline constexpr int limbs_per_float = 3;
/// So many products of nibbles and bytes fit the 16 bits in which x86 without VNNI adds them.
inline constexpr Index max_run_size = 32;
inline constexpr Index block_tile_rows = 4;

/// Rows of floats, each as the sum of `limbs` rows of signed bytes with a scale for each run.
struct RoundedRows {
  struct Run {
    /// NaN if the block that the run is part of holds a value that is not finite.
    float scale;
    /// Of the values that the bytes stand for.
    float minus_sum;
  };

  Byte* bytes = nullptr;
  Run* runs = nullptr;
  int limbs = 1;
  /// Whole blocks.
  Index depth = 0;
  Index run_size = 0;
  Index run_count = 0;

  RoundedRows from_row(Index row) const {
    return {bytes + row * limbs * depth,
            runs + row * limbs * run_count,
            limbs,
            depth,
            run_size,
            run_count};
  }
};

struct BlockPanelGemm {
  RoundedRows a;
  BlockPanel b;
  float* c = nullptr;
  Index c_stride = 0;
  Index rows = 0;
  Index columns = 0;
  Finish finish = {};
};

struct BlockKernels {
  void (*multiply)(const BlockPanelGemm&);
  /// Writes the first `columns` of every row as floats; whole vectors only.
  void (*unpack)(const BlockPanel& panel, Index columns, float* out);
};

struct IntegerKernels {
  /// Names the instructions that multiply.
  std::string_view name;
  /// The float kernels that it goes with.
  std::string_view isa;
  Index lanes;
  Index tile_rows;
  Index panel_width;
  std::int32_t input_shift;

  /// By NarrowSums. All but the first are null where they would be no faster.
  std::array<void (*)(const BytePanelGemm&), 3> multiply_panel;
  void (*rescale)(const Rescaling&);
  /// Writes the corrected sums themselves, which wrap.
  void (*correct)(const Rescaling&, std::int32_t* out);
  void (*decode)(const Conversion<Byte, float>&);
  /// Divides, rounds ties to even and saturates, as ONNX does.
  void (*encode)(const Conversion<float, Byte>&);
  void (*add_bytes)(const ByteSum&);
  /// Fills the first row of `out`. The largest value of each block becomes 127.
  void (*round_row)(const float* values, Index count, Index block_size, const RoundedRows& out);
  /// For weights of 4 bits, and of 8.
  std::array<BlockKernels, 2> blocks;
};

/// Those that this processor can run, the fastest first.
std::vector<const IntegerKernels*> supported_integer_kernels();
/// The fastest that goes with `kernels`, or else the portable one.
const IntegerKernels& integer_kernels_for(const Kernels& kernels);

/// Each exists only on its architecture, and may be asked for only if the processor has its
/// features. `dot` asks for VNNI or for NEON's dot products.
const IntegerKernels& avx512_integer_kernels(bool dot);
const IntegerKernels& avx2_integer_kernels(bool dot);
const IntegerKernels& neon_dot_integer_kernels();
const IntegerKernels& portable_integer_kernels();

}  // namespace offramp::cpu
