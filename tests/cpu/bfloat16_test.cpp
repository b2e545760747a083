#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "backends/cpu/backend.hpp"
#include "cpu/rig.hpp"
#include "cpu/wide_kernels.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "tensor/convert.hpp"
#include "tensor/narrow_float.hpp"

namespace offramp::cpu {
namespace {

/// The emulated dot products, and the processor's own if it has any.
std::vector<Processor> bfloat16_targets() {
  std::vector<Processor> targets;
  for (const Kernels* kernels : kernels_under_test()) {
    const BFloat16Kernels* pairs =
        kernels == &wide_kernels() ? &wide_bfloat16_kernels() : bfloat16_kernels_for(*kernels);
    if (pairs != nullptr) {
      targets.push_back({.kernels = kernels, .bfloat16 = pairs});
      targets.push_back({kernels, {2 << 10, 16 << 10}, 3, true, nullptr, false, pairs});
    }
  }
  return targets;
}

enum class Factors : std::uint8_t { Rounded, AsGiven, KeptPrecise };

/// Compares a layer, with a residual and a clamp, with the reference on such factors.
void check_bfloat16(const ir::Op& op, const Shape& input, const Shape& weights,
                    Factors factors = Factors::Rounded) {
  const auto build = [&](Rig& rig, bool rounds) {
    const auto draw = [&](const Shape& shape) {
      const Tensor values = rig.random(shape);
      return rounds ? cast(cast(values, DType::BFloat16), DType::Float32) : values;
    };
    const ir::ValueId x = rig.input(draw(input));
    const ir::ValueId product = rig.b.add(op, {x, rig.b.constant(draw(weights))});
    if (factors == Factors::KeptPrecise) {
      rig.b.graph().set_keep_precision(rig.b.graph().producer(product));
    }
    const ir::ValueId residual = rig.input(*constants_of(rig.b.shape(product)));
    return rig.b.add(ir::Activation{ir::ActivationKind::Relu},
                     {rig.b.binary(ir::BinaryKind::Add, product, residual)});
  };
  Rig plain;
  const Tensor expected = plain.reference(build(plain, factors == Factors::Rounded));
  Rig rig;
  const ir::ValueId result = build(rig, false);
  for (const Processor& target : bfloat16_targets()) {
    EXPECT_LE(relative_error(rig.compile(result, target).run(), expected), 3e-6)
        << target.kernels->name << " " << op.name() << " of depth " << input[1];
  }
}

TEST(BFloat16, ProductsRoundBothFactors) {
  for (const Index rows : {1, 2, 5, 8, 17}) {
    for (const Index columns : {1, 15, 32, 75}) {
      check_bfloat16(ir::MatMul{}, {rows, 22}, {22, columns});
    }
  }
  check_bfloat16(ir::MatMul{}, {70, 250}, {250, 19});
  check_bfloat16(ir::MatMul{}, {2, 7, 602}, {2, 602, 70});
}

TEST(BFloat16, ConvolutionsRoundBothFactors) {
  const ir::Window strided{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  check_bfloat16(ir::Conv{strided, 1}, {2, 50, 7, 6}, {21, 50, 3, 3});
  check_bfloat16(ir::Conv{strided, 2}, {1, 36, 5, 5}, {10, 18, 3, 3});
  check_bfloat16(ir::Conv{{{3}, {1}, {9}, {9}, {9}}, 1}, {1, 300, 12}, {9, 300, 3});
  check_bfloat16(ir::ConvTranspose{strided, 1}, {1, 18, 4, 3}, {18, 20, 3, 3});
}

TEST(BFloat16, OddDepthsAndExemptNodesStayInFloats) {
  check_bfloat16(ir::MatMul{}, {5, 33}, {33, 20}, Factors::AsGiven);
  check_bfloat16(ir::MatMul{}, {5, 32}, {32, 20}, Factors::KeptPrecise);
}

TEST(BFloat16, RoundsAsACastDoes) {
  std::vector<float> values;
  for (std::uint32_t high = 0; high < 0x10000; ++high) {
    for (const std::uint32_t low : {0x0000, 0x0001, 0x7FFF, 0x8000, 0x8001, 0xFFFF}) {
      values.push_back(std::bit_cast<float>(high << 16U | low));
    }
  }
  std::vector<std::uint16_t> found(values.size());
  for (const Processor& target : bfloat16_targets()) {
    target.bfloat16->round(values.data(), std::ssize(values),
                           reinterpret_cast<std::byte*>(found.data()));
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_TRUE(std::isnan(values[i])
                      ? std::isnan(decode_narrow_float(DType::BFloat16, found[i]))
                      : found[i] == encode_narrow_float(DType::BFloat16, values[i], {}))
          << values[i];
    }
  }
}

TEST(BFloat16, TheDeviceUsesThemOnlyIfAskedAndSaysSo) {
  const auto description = [](Precision precision) {
    device::DeviceConfig config;
    config.precision = precision;
    return backend().open(config)->description();
  };
  EXPECT_TRUE(description(Precision::Fp32).ends_with("fp32"));
  EXPECT_TRUE(description(Precision::Fp16).ends_with("fp32"));
  const bool has_them = bfloat16_kernels_for(*supported_kernels().front()) != nullptr;
  EXPECT_TRUE(description(Precision::Bf16).ends_with(has_them ? "bf16" : "fp32"));
  if (!has_them) {
    GTEST_SKIP() << "this processor has no bfloat16 dot products, so only emulated ones ran";
  }
}

}  // namespace
}  // namespace offramp::cpu
