// DequantizePacked: weights in the block layouts of GGUF files, which become floats at load.

#include <bit>
#include <cmath>
#include <cstring>

#include "formats/onnx/ops/gguf_codebooks.hpp"
#include "formats/onnx/ops/table.hpp"
#include "support/checked.hpp"
#include "tensor/narrow_float.hpp"

namespace offramp::onnx {
namespace {

/// One block's bytes. The first argument of each method is an offset into them.
class GgufBlock {
 public:
  explicit GgufBlock(const std::byte* bytes) : bytes_(bytes) {}

  int byte(int at) const { return std::to_integer<int>(bytes_[at]); }
  int signed_byte(int at) const { return (byte(at) ^ 128) - 128; }
  /// Up to eight bits from bit `first` on, where each byte's lowest come first.
  int field(int at, int first, int count) const {
    const int low = byte(at + (first / 8));
    const int high = (first % 8) + count > 8 ? byte(at + (first / 8) + 1) : 0;
    return (low + (256 * high)) / (1 << (first % 8)) % (1 << count);
  }
  float half(int at) const {
    return static_cast<float>(decode_narrow_float(DType::Float16, byte(at) + (256 * byte(at + 1))));
  }
  float single(int at) const {
    float value = 0;
    std::memcpy(&value, bytes_ + at, sizeof(value));
    return value;
  }

  /// Code `i` of an array that is stored in runs of `run` bytes. A run's first codes are the lowest
  /// `bits` of each of its bytes, the next codes the bits above those, and so on.
  int code(int at, int bits, int run, int i) const {
    const int per_run = run * 8 / bits;
    const int holder = byte(at + (i / per_run * run) + (i % run));
    return holder / (1 << (i % per_run / run * bits)) % (1 << bits);
  }

 private:
  const std::byte* bytes_;
};

/// Element `i` of a block is `scale * code + offset`. The two are shared by a group of elements.
struct GroupScale {
  float scale;
  float offset = -0.0F;
};

struct GgufFormat {
  Name name;
  int elements;
  int bytes;
  int group_size;
  GroupScale (*scale)(GgufBlock, int group);
  int (*code)(GgufBlock, int i);
};

template <int at>
GroupScale half_at(GgufBlock b, int /*group*/) {
  return {b.half(at)};
}

GroupScale halves_with_offset(GgufBlock b, int /*group*/) {
  return {b.half(0), b.half(2)};
}

GroupScale scaled_pair(GgufBlock b, int at, int scale, int minimum) {
  return {b.half(at) * static_cast<float>(scale), -(b.half(at + 2) * static_cast<float>(minimum))};
}

GroupScale scaled_by(GgufBlock b, int at, int scale) {
  return {b.half(at) * static_cast<float>(scale)};
}

/// Eight pairs of six bits in twelve bytes. The last four keep their top bits in the first four's.
GroupScale six_bit_pair(GgufBlock b, int group) {
  const auto field = [&](int which) {
    const int own = b.byte(4 + (4 * which) + (group % 4));
    return group < 4 ? own % 64 : b.code(12, 4, 4, group - 4 + (4 * which)) + (own / 64 * 16);
  };
  return scaled_pair(b, 0, field(0), field(1));
}

/// Scales are halved, since the levels of the 4-bit floats are doubled to be whole.
GroupScale power_of_two(GgufBlock b, int /*group*/) {
  return {std::ldexp(1.0F, b.byte(0) - 128)};
}

GroupScale eight_bit_float(GgufBlock b, int group) {
  const int bits = b.byte(group);
  const int exponent = bits / 8 % 16;
  const int mantissa = (bits % 8) + (exponent > 0 ? 8 : 0);
  return {bits == 127 ? 0 : std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 11)};
}

int doubled_fp4(int code) {
  return static_cast<int>(2 * decode_narrow_float(DType::Float4E2M1, code));
}

int nonlinear_level(int code) {
  constexpr std::array levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
  return levels[code];
}

/// A byte is a fraction, whose first five digits in base 3 are codes.
int ternary_code(GgufBlock b, int i) {
  const auto [at, run, first] = i < 160   ? std::array{0, 32, 0}
                                : i < 240 ? std::array{32, 16, 160}
                                          : std::array{48, 4, 240};
  constexpr std::array shifts = {1, 3, 9, 27, 81};
  return (b.byte(at + ((i - first) % run)) * shifts[(i - first) / run] % 256 * 3 / 256) - 1;
}

/// The half at the block's start, times an odd number, over `divisor`.
GroupScale odd_multiple(GgufBlock b, int code, float divisor) {
  return {b.half(0) * static_cast<float>((2 * code) + 1) / divisor};
}

/// Eight elements share seven sign bits. The eighth makes the number of minuses even.
int even_sign(int signs, int i) {
  const int minus =
      i % 8 < 7 ? signs / (1 << (i % 8)) : std::popcount(static_cast<unsigned>(signs));
  return 1 - (minus % 2 * 2);
}

int plain_sign(GgufBlock b, int at, int i) {
  return 1 - (2 * b.code(at, 1, 1, i));
}

int iq2_xxs_code(GgufBlock b, int i) {
  const int at = 2 + (i / 32 * 8);
  return gguf_level(GgufCodebook::Iq2Xxs, b.byte(at + (i / 8 % 4)), i % 8) *
         even_sign(b.field(at + 4, i / 8 % 4 * 7, 7), i);
}

int iq2_xs_code(GgufBlock b, int i) {
  const int at = 2 + (i / 8 * 2);
  return gguf_level(GgufCodebook::Iq2Xs, b.byte(at) + (b.byte(at + 1) % 2 * 256), i % 8) *
         even_sign(b.byte(at + 1) / 2, i);
}

int iq2_s_code(GgufBlock b, int i) {
  const int point = b.byte(2 + (i / 8)) + (256 * b.code(66, 2, 1, i / 8));
  return gguf_level(GgufCodebook::Iq2S, point, i % 8) * plain_sign(b, 34, i);
}

int iq3_xxs_code(GgufBlock b, int i) {
  return gguf_level(GgufCodebook::Iq3Xxs, b.byte(2 + (i / 4)), i % 4) *
         even_sign(b.field(66 + (i / 32 * 4), i / 8 % 4 * 7, 7), i);
}

int iq3_s_code(GgufBlock b, int i) {
  const int point = b.byte(2 + (i / 4)) + (256 * b.code(66, 1, 1, i / 4));
  return gguf_level(GgufCodebook::Iq3S, point, i % 4) * plain_sign(b, 74, i);
}

/// In eighths, since every level of iq1 is shifted up or down by one of those.
int iq1_s_code(GgufBlock b, int i) {
  const int at = 34 + (i / 32 * 2);
  const int point = b.byte(2 + (i / 8)) + (256 * b.field(at, i / 8 % 4 * 3, 3));
  return (8 * gguf_level(GgufCodebook::Iq1, point, i % 8)) + plain_sign(b, at, 15);
}

int iq1_m_code(GgufBlock b, int i) {
  const int high = b.code(32, 4, 1, i / 8);
  const int point = b.byte(i / 8) + (high % 8 * 256);
  return (8 * gguf_level(GgufCodebook::Iq1, point, i % 8)) + 1 - (high / 8 * 2);
}

/// Four words each hold four scales of three bits, and a quarter of the block's half.
GroupScale iq1_m_scale(GgufBlock b, int group) {
  int half = 0;
  for (int word = 3; word >= 0; --word) {
    half = (16 * half) + (b.byte(49 + (2 * word)) / 16);
  }
  const int code = b.field(48 + (group / 4 * 2), group % 4 * 3, 3);
  return {static_cast<float>(decode_narrow_float(DType::Float16, half) * ((2 * code) + 1) / 8)};
}

using B = GgufBlock;

// clang-format off
constexpr GgufFormat gguf_formats[] = {
    {"q1_0", 128, 18, 128, half_at<0>, [](B b, int i) { return (2 * b.code(2, 1, 1, i)) - 1; }},
    {"q2_0", 64, 18, 64, half_at<0>, [](B b, int i) { return b.code(2, 2, 1, i) - 1; }},
    {"q4_0", 32, 18, 32, half_at<0>, [](B b, int i) { return b.code(2, 4, 16, i) - 8; }},
    {"q4_1", 32, 20, 32, halves_with_offset, [](B b, int i) { return b.code(4, 4, 16, i); }},
    {"q5_0", 32, 22, 32, half_at<0>,
     [](B b, int i) { return b.code(6, 4, 16, i) + (16 * b.code(2, 1, 1, i)) - 16; }},
    {"q5_1", 32, 24, 32, halves_with_offset,
     [](B b, int i) { return b.code(8, 4, 16, i) + (16 * b.code(4, 1, 1, i)); }},
    {"q8_0", 32, 34, 32, half_at<0>, [](B b, int i) { return b.signed_byte(2 + i); }},
    {"q8_1", 32, 36, 32, half_at<0>, [](B b, int i) { return b.signed_byte(4 + i); }},
    {"q2_k", 256, 84, 16,
     [](B b, int g) { return scaled_pair(b, 80, b.byte(g) % 16, b.byte(g) / 16); },
     [](B b, int i) { return b.code(16, 2, 32, i); }},
    {"q3_k", 256, 110, 16,
     [](B b, int g) { return scaled_by(b, 108, b.code(96, 4, 8, g) + (16 * b.code(104, 2, 4, g)) - 32); },
     [](B b, int i) { return b.code(32, 2, 32, i) + (4 * b.code(0, 1, 32, i)) - 4; }},
    {"q4_k", 256, 144, 32, six_bit_pair, [](B b, int i) { return b.code(16, 4, 32, i); }},
    {"q5_k", 256, 176, 32, six_bit_pair,
     [](B b, int i) { return b.code(48, 4, 32, i) + (16 * b.code(16, 1, 32, i)); }},
    {"q6_k", 256, 210, 16,
     [](B b, int g) { return scaled_by(b, 208, b.signed_byte(192 + g)); },
     [](B b, int i) { return b.code(0, 4, 64, i) + (16 * b.code(128, 2, 32, i)) - 32; }},
    {"q8_k", 256, 292, 256,
     [](B b, int /*g*/) { return GroupScale{b.single(0)}; },
     [](B b, int i) { return b.signed_byte(4 + i); }},
    {"iq1_s", 256, 50, 32,
     [](B b, int g) { return odd_multiple(b, b.field(34 + (2 * g), 12, 3), 8); }, iq1_s_code},
    {"iq1_m", 256, 56, 16, iq1_m_scale, iq1_m_code},
    {"iq2_xxs", 256, 66, 32,
     [](B b, int g) { return odd_multiple(b, b.byte(9 + (8 * g)) / 16, 8); }, iq2_xxs_code},
    {"iq2_xs", 256, 74, 16,
     [](B b, int g) { return odd_multiple(b, b.code(66, 4, 1, g), 8); }, iq2_xs_code},
    {"iq2_s", 256, 82, 16,
     [](B b, int g) { return odd_multiple(b, b.code(74, 4, 1, g), 8); }, iq2_s_code},
    {"iq3_xxs", 256, 98, 32,
     [](B b, int g) { return odd_multiple(b, b.byte(69 + (4 * g)) / 16, 4); }, iq3_xxs_code},
    {"iq3_s", 256, 110, 32,
     [](B b, int g) { return odd_multiple(b, b.code(106, 4, 1, g), 1); }, iq3_s_code},
    {"iq4_nl", 32, 18, 32, half_at<0>, [](B b, int i) { return nonlinear_level(b.code(2, 4, 16, i)); }},
    {"iq4_xs", 256, 136, 32,
     [](B b, int g) { return scaled_by(b, 0, b.code(4, 4, 1, g) + (16 * b.code(2, 2, 1, g)) - 32); },
     [](B b, int i) { return nonlinear_level(b.code(8, 4, 16, i)); }},
    {"tq1_0", 256, 54, 256, half_at<52>, ternary_code},
    {"tq2_0", 256, 66, 256, half_at<64>, [](B b, int i) { return b.code(0, 2, 32, i) - 1; }},
    {"mxfp4", 32, 17, 32, power_of_two, [](B b, int i) { return doubled_fp4(b.code(1, 4, 16, i)); }},
    {"nvfp4", 64, 36, 16, eight_bit_float, [](B b, int i) { return doubled_fp4(b.code(4, 4, 8, i)); }},
};
// clang-format on

const GgufFormat& gguf_format_named(Name name) {
  const auto* found = std::ranges::find_if(gguf_formats, [&](const GgufFormat& format) {
    return name == fmt::format("gguf:{}", format.name);
  });
  if (found == std::end(gguf_formats)) {
    fail<UnsupportedError>("the format '{}' is not supported; those after 'gguf:' are {}", name,
                           join(transformed<Names>(gguf_formats, &GgufFormat::name)));
  }
  return *found;
}

void decode_gguf_block(const GgufFormat& format, GgufBlock block, float* out) {
  for (int first = 0; first < format.elements; first += format.group_size) {
    const auto [scale, offset] = format.scale(block, first / format.group_size);
    for (int i = first; i < first + format.group_size; ++i) {
      const float scaled = scale * static_cast<float>(format.code(block, i));
      out[i] = scaled + offset;
    }
  }
}

Outputs dequantize_packed(Node& node) {
  const GgufFormat& format = gguf_format_named(node.text("format"));
  const Shape shape = node.integers("shape");
  const DType dtype = node.element_type("output_dtype", DType::Float32);
  if (shape.empty() || std::ranges::min(shape) < 0 || shape.back() % format.elements != 0) {
    fail<ModelError>("expected a shape that ends in a multiple of {}, found {}", format.elements,
                     bracketed(shape));
  }
  if (!ir::is_half(dtype) && dtype != DType::Float32 && dtype != DType::Float64) {
    fail<ModelError>("expected an output of 16, 32 or 64-bit floats, found {}", dtype);
  }
  if (const DType given = node.input(0).of_rank(1).dtype(); given != DType::UInt8) {
    fail<ModelError>("expected uint8 data, found {}", given);
  }
  const std::int64_t blocks = element_count(shape) / format.elements;
  node.require_equal(node.input(0).size(0), checked_multiply(blocks, format.bytes),
                     "the number of bytes");
  const Tensor bytes = node.constant_input(0).contiguous();
  const Tensor values(DType::Float32, shape);
  for (std::int64_t i = 0; i < blocks; ++i) {
    decode_gguf_block(format, GgufBlock(bytes.bytes() + (i * format.bytes)),
                      values.data<float>().data() + (i * format.elements));
  }
  return node.wire(cast(values, dtype));
}

constexpr OpEntry gguf_table[] = {{"DequantizePacked", dequantize_packed}};

}  // namespace

const OpTable gguf_ops = gguf_table;

}  // namespace offramp::onnx
