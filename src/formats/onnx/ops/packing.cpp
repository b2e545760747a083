// Pack and Unpack: small codes as the digits of groups, and those as a stream of bits in words.

#include "formats/onnx/ops/packing.hpp"

#include <bit>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/pad.hpp"
#include "support/checked.hpp"

namespace offramp::onnx {
namespace {

struct Packing {
  explicit Packing(const Node& node) {
    if (node.has("bits")) {
      const std::int64_t bits = node.integer("bits");
      radix = bits >= 1 && bits <= 8 ? std::int64_t{1} << bits : 0;
    } else {
      radix = node.integer("radix");
      digits = node.integer("group_size");
    }
    if (radix < 2 || radix > 256 || digits < 1) {
      fail<ModelError>("expected 1 to 8 bits, or a radix from 2 to 256 and a group size");
    }
    std::int64_t values = 1;
    for (std::int64_t i = 0; i < digits; ++i) {
      values = checked_multiply(values, radix);
    }
    group_bits = std::bit_width(static_cast<std::uint64_t>(values - 1));
  }

  std::int64_t radix = 0;
  std::int64_t digits = 1;
  std::int64_t group_bits = 0;
};

/// 1, radix, radix squared, and so on.
Wire powers_of(Node& node, std::int64_t radix, std::int64_t count) {
  Ints powers = {1};
  while (std::ssize(powers) < count) {
    powers.push_back(powers.back() * radix);
  }
  return node.wire(from_ints(DType::Int64, {count}, powers));
}

/// Undoes `to_digits`. Zeros complete the last number.
Wire from_digits(Node& node, Wire digits, std::int64_t radix, std::int64_t count) {
  const Dim numbers = ceil_div(digits.size(-1), count);
  ir::Pad pad{ir::PadMode::Constant, Dims(digits.rank(), 0), Dims(digits.rank(), 0)};
  pad.after.back() = max((numbers * count) - digits.size(-1), 0);
  const Wire groups =
      digits.apply(pad).reshape(joined(digits.sizes(0, digits.rank() - 1), {numbers, count}));
  return sum(groups * powers_of(node, radix, count), {-1}).squeeze(-1);
}

int word_bits(DType word) {
  if (word != DType::UInt8 && word != DType::UInt32) {
    fail<ModelError>("expected words of uint8 or uint32, found {}", word);
  }
  return bit_width(word);
}

Outputs pack_codes(Node& node) {
  const Packing packing(node);
  const DType word = node.element_type("output_type", DType::UInt8);
  const std::int64_t axis = node.integer("axis", -1);
  const Wire codes = node.input(0).move_axis(axis, -1).cast(DType::Int64);
  const Wire groups = from_digits(node, codes, packing.radix, packing.digits);
  const Wire bits = to_digits(node, groups, 2, packing.group_bits);
  return from_digits(node, bits, 2, word_bits(word)).cast(word).move_axis(-1, axis);
}

Outputs unpack_codes(Node& node) {
  const Packing packing(node);
  const std::int64_t axis = node.integer("axis", -1);
  const Wire words = node.input(0).move_axis(axis, -1);
  const Dim count = dim_of(node.input(1));
  const Dim used = ceil_div(count, packing.digits) * packing.group_bits;
  node.require_equal(words.size(-1), ceil_div(used, word_bits(words.dtype())),
                     "the number of words");
  const Wire bits = to_digits(node, words.cast(DType::Int64), 2, word_bits(words.dtype()));
  const Wire groups = from_digits(node, bits.narrow(-1, 0, used), 2, packing.group_bits);
  const Wire codes = to_digits(node, groups, packing.radix, packing.digits);
  return codes.narrow(-1, 0, count).cast(DType::UInt8).move_axis(-1, axis);
}

constexpr OpEntry packing_table[] = {
    {"Pack", pack_codes},
    {"Unpack", unpack_codes},
};

}  // namespace

Wire to_digits(Node& node, Wire numbers, std::int64_t radix, std::int64_t count) {
  const Wire digits = (numbers.unsqueeze(-1) / powers_of(node, radix, count).cast(numbers.dtype()))
                          .apply(BinaryKind::Mod, static_cast<double>(radix));
  return digits.reshape(joined(numbers.sizes(0, numbers.rank() - 1), {numbers.size(-1) * count}));
}

const OpTable packing_ops = packing_table;

}  // namespace offramp::onnx
