#pragma once

#include "backends/cpu/kernels/kernels.hpp"

// The inner loops of quantised models. Every table gives the same bits: sums are exact, and the
// floats that rescale them go through the same operations, none of them fused.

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

/// The weights that a word of a `NibblePanel` holds, and the bytes that a float is split into.
inline constexpr Index nibbles_per_word = 8;
inline constexpr int limbs_per_float = 3;

/// Columns of unsigned 4-bit weights, with a scale and a zero point for each block of rows. The
/// low halves of a word's bytes are four rows of one column, and the high halves the next four.
struct NibblePanel {
  const std::int32_t* words = nullptr;
  const float* scales = nullptr;
  const Byte* zeros = nullptr;
  /// The columns in each row of the three arrays: an even number of vectors.
  Index width = 0;
  Index blocks = 0;
  Index block_size = 0;
};

/// A row of floats in fixed point: in each block, `scale * (d0 + 256 * d1 + 65536 * d2)`.
struct LimbRow {
  struct Block {
    float scale;
    /// Of the values that the limbs stand for.
    float sum;
  };

  /// For every eight values: their limbs 0, then 1, then 2.
  const std::int8_t* limbs = nullptr;
  const Block* blocks = nullptr;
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
  void (*decode)(const Conversion<Byte, float>&);
  /// Divides, rounds ties to even and saturates, as ONNX does.
  void (*encode)(const Conversion<float, Byte>&);
  void (*add_bytes)(const ByteSum&);
  /// Writes `panel.width` floats.
  void (*multiply_nibbles)(const LimbRow& row, const NibblePanel& panel, float* out);
  /// Writes the first `columns` of every row as floats; whole vectors only.
  void (*unpack_nibbles)(const NibblePanel& panel, Index columns, float* out);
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
