#include <gtest/gtest.h>

#include <cstring>

#include "backends/cpu/quantized/narrow_sums.hpp"
#include "cpu/rig.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "support/checked.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

using ir::BinaryKind;
using ir::ValueId;

constexpr DType u8 = DType::UInt8;
constexpr DType s8 = DType::Int8;
constexpr DType f32 = DType::Float32;

/// The integers of some weights lie in [low, high), and their zero points in [zero, zero + spread).
struct WeightKind {
  DType dtype;
  int low;
  int high;
  int zero = 0;
  int spread = 1;
};

constexpr WeightKind seven_bits{s8, -64, 65};
constexpr WeightKind eight_bits{s8, -128, 128};
constexpr WeightKind lopsided{u8, 0, 256, 90, 80};
constexpr WeightKind lopsided_seven_bits{u8, 0, 128, 60, 8};

/// Builds groups whose scales are powers of two, unless told otherwise. The reference's floats are
/// exact then, and so are its ties.
class QuantizedRig : public Rig {
 public:
  explicit QuantizedRig(double scale_factor = 1) : scale_factor_(scale_factor) {}

  ValueId bytes(const Shape& shape, DType dtype = u8) {
    return input(random(shape, dtype, dtype == u8 ? 0 : -128, dtype == u8 ? 256 : 128));
  }
  ValueId dequantize(ValueId x, double scale, int zero) {
    return b.add(ir::Dequantize{f32}, {x, scale_of(scale), b.scalar(zero, b.dtype(x))});
  }
  ValueId quantize(ValueId x, double scale, int zero, DType to = u8) {
    return b.add(ir::Quantize{to}, {x, scale_of(scale), b.scalar(zero, to)});
  }
  ValueId data(const Shape& shape, DType dtype = u8) {
    return dequantize(bytes(shape, dtype), 0x1p-4, dtype == u8 ? 121 : -7);
  }

  ValueId weights(const Shape& shape, int axis, const WeightKind& kind) {
    std::vector<double> scales(shape[axis]);
    for (std::size_t i = 0; i < scales.size(); ++i) {
      scales[i] = (i % 3 == 0 ? 0x1p-7 : 0x1p-6) * scale_factor_;
    }
    return b.add(
        ir::Dequantize{f32, axis},
        {b.constant(random(shape, kind.dtype, kind.low, kind.high)),
         b.constant(from_doubles(f32, {shape[axis]}, scales)),
         b.constant(random({shape[axis]}, kind.dtype, kind.zero, kind.zero + kind.spread))});
  }
  ValueId bias(Index size) { return b.constant(cast(random({size}, s8, -9, 9), f32)); }

  /// Every integer table must give the same bits, and differ from the reference by no more than
  /// `tolerance`: in steps for bytes, and otherwise as in an Expectation.
  void check_all(ValueId result, const std::string& step, double tolerance = 0,
                 bool same_bits = true) const {
    const Tensor expected = reference(result);
    std::vector<double> first;
    for (const Processor& target : targets()) {
      Compiled compiled = compile(result, target);
      const Tensor found = compiled.run();
      SCOPED_TRACE(std::string(target.integer_kernels->name) + ", " + step);
      EXPECT_TRUE(compiled.has_step(step));
      EXPECT_FALSE(step != "dequantize" && compiled.has_step("dequantize"));
      EXPECT_LE(is_float(found.dtype()) ? relative_error(found, expected)
                                        : largest_difference(found, expected),
                tolerance);
      first = first.empty() ? to_doubles(found) : first;
      EXPECT_TRUE(!same_bits || to_doubles(found) == first);
    }
  }

 private:
  ValueId scale_of(double scale) { return b.scalar(scale * scale_factor_, f32); }

  static std::vector<Processor> targets() {
    std::vector<Processor> all;
    for (const Kernels* kernels : supported_kernels()) {
      for (const IntegerKernels* integers : supported_integer_kernels()) {
        if (integers->isa == kernels->name) {
          all.push_back({.kernels = kernels, .integer_kernels = integers});
          all.push_back({kernels, {2 << 10, 16 << 10}, 3, true, integers});
        }
      }
    }
    return all;
  }

  static double largest_difference(const Tensor& found, const Tensor& expected) {
    const std::vector<double> a = to_doubles(found);
    const std::vector<double> b = to_doubles(expected);
    double largest = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      largest = std::max(largest, std::abs(a[i] - b[i]));
    }
    return largest;
  }

  double scale_factor_;
};

struct ByteConvCase {
  Shape input;
  Shape weights;
  Index stride = 1;
  Index pad = 0;
  Index dilation = 1;

  ir::Conv op() const {
    const std::size_t rank = input.size() - 2;
    return {{Shape(weights.begin() + 2, weights.end()), Shape(rank, stride), Shape(rank, dilation),
             Dims(rank, pad), Dims(rank, pad)},
            input[1] / weights[1]};
  }
};

ValueId conv(QuantizedRig& rig, const ByteConvCase& c, const WeightKind& kind, DType dtype = u8) {
  return rig.b.add(
      c.op(), {rig.data(c.input, dtype), rig.weights(c.weights, 0, kind), rig.bias(c.weights[0])});
}

ValueId activate_floats(Rig& rig, ValueId x, ir::ActivationKind kind) {
  return rig.b.add(ir::Activation{kind, -3, 20}, {x});
}

void check_convs(const std::vector<ByteConvCase>& cases, const std::string& step) {
  for (const ByteConvCase& c : cases) {
    QuantizedRig rig;
    rig.check_all(conv(rig, c, eight_bits), step);
    const ValueId clipped =
        activate_floats(rig, conv(rig, c, seven_bits), ir::ActivationKind::Clip);
    rig.check_all(rig.quantize(clipped, 0.25, 33), step);
    rig.check_all(rig.quantize(conv(rig, c, lopsided, s8), 0.5, -5, s8), step);
  }
}

TEST(IntegerConv, IsExact) {
  check_convs({{{2, 19, 5, 7}, {83, 19, 1, 1}},
               {{1, 2, 3, 3}, {5, 2, 1, 1}, 2},
               {{1, 12, 9, 8}, {21, 12, 3, 3}, 1, 1},
               {{2, 3, 11, 9}, {20, 3, 7, 7}, 2, 3},
               {{1, 1, 6, 6}, {3, 1, 3, 2}, 1, 1},
               {{1, 24, 5, 6}, {24, 4, 3, 3}, 1, 2, 2},
               {{1, 18, 4, 4}, {38, 9, 2, 2}},
               {{1, 5, 3, 4, 3}, {5, 1, 2, 2, 2}, 1, 1},
               {{1, 9, 23}, {7, 9, 5}, 3, 2}},
              "conv int8");
}

TEST(IntegerConv, DepthwiseIsExact) {
  check_convs({{{2, 19, 5, 15}, {19, 1, 3, 3}, 1, 1},
               {{1, 72, 7, 16}, {72, 1, 5, 5}, 2, 2},
               {{1, 3, 6, 5}, {3, 1, 3, 3}, 1, 4, 4},
               {{2, 10, 20}, {10, 1, 4}, 1, 3}},
              "conv depthwise int8");
}

TEST(IntegerConv, AnyScalesGiveTheSameBitsOnEveryInstructionSet) {
  QuantizedRig rig(0.7310586);
  const ByteConvCase plain{{1, 16, 12, 12}, {40, 16, 3, 3}, 1, 1};
  const ByteConvCase depthwise{{1, 40, 9, 9}, {40, 1, 3, 3}, 1, 1};
  rig.check_all(conv(rig, plain, eight_bits), "conv int8", 1e-6);
  rig.check_all(rig.quantize(conv(rig, plain, eight_bits), 0.5, 120), "conv int8", 1);
  rig.check_all(conv(rig, depthwise, lopsided), "conv depthwise int8", 1e-6);
}

TEST(IntegerMatMul, IsExactWithEveryKindOfWeights) {
  for (const WeightKind& kind : {seven_bits, eight_bits, lopsided, lopsided_seven_bits}) {
    for (const Shape& sizes : {Shape{1, 70, 33}, Shape{53, 37, 130}}) {
      QuantizedRig rig;
      const ValueId product = rig.b.add(ir::MatMul{}, {rig.data({2, sizes[0], sizes[1]}),
                                                       rig.weights({sizes[1], sizes[2]}, 1, kind)});
      rig.check_all(rig.quantize(rig.b.binary(BinaryKind::Add, product, rig.bias(sizes[2])), 1, 99),
                    "matmul int8");
    }
  }
}

TEST(IntegerMatMul, NeverSaturates) {
  for (const int weight : {-128, -65, -64, 64, 65, 127}) {
    QuantizedRig rig;
    const ValueId sums = rig.b.add(
        ir::IntegerProduct{}, {rig.input(rig.random({5, 1000}, u8, 255, 256)),
                               rig.b.constant(rig.random({1000, 17}, s8, weight, weight + 1))});
    EXPECT_EQ(to_ints(rig.reference(sums)).front(), 255 * 1000 * weight);
    rig.check_all(sums, "matmul int8");
  }
}

TEST(IntegerConv, AFewLargeWeightsAmongSmallOnesStayExact) {
  for (const int large : {64, -43, 127, -128}) {
    QuantizedRig rig;
    const ByteConvCase c{{1, 43, 3, 4}, {19, 43, 2, 2}};
    const Tensor weights = rig.random(c.weights, s8, -5, 6);
    // Some run of channels in each column, at one tap. The last ends with the channels.
    for (Index column = 0; column < 19; column += 9) {
      for (Index channel = 2 * column; channel < 2 * column + 7; ++channel) {
        weights.data<std::int8_t>()[(column * 43 + channel) * 4 + column % 4] = large;
      }
    }
    rig.check_all(
        rig.b.add(ir::IntegerProduct{c.op()},
                  {rig.input(rig.random(c.input, u8, 250, 256)), rig.b.constant(weights)}),
        "conv int8");
  }
}

TEST(NarrowSums, LeaveOutOnlyWhatCouldOverflow) {
  const auto route = [](std::initializer_list<std::int8_t> first_weights) {
    std::array<std::int32_t, 32> panel{};
    std::memcpy(panel.data(), first_weights.begin(), first_weights.size());
    const PanelRoute chosen = choose_route(panel.data(), 1, 128, 1);
    return std::pair(chosen.sums, chosen.extras.size());
  };
  EXPECT_EQ(route({32, 32, -32, -32, 32, 32, -32, -32}), std::pair(NarrowSums::Four, 0UL));
  EXPECT_EQ(route({127, -128, 0, 0, 1, 0}), std::pair(NarrowSums::Four, 0UL));
  EXPECT_EQ(route({32, 32, 0, 0, 32, 33}), std::pair(NarrowSums::Four, 1UL));
  EXPECT_EQ(route({0, 0, -64, -65}), std::pair(NarrowSums::Two, 1UL));
}

TEST(IntegerMatMul, SumsTooLongFor32BitsRunInFloat) {
  QuantizedRig rig;
  const ValueId x = rig.dequantize(rig.input(rig.random({1, 70000}, u8, 255, 256)), 1, 0);
  rig.check_all(rig.b.add(ir::MatMul{}, {x, rig.weights({70000, 1}, 1, {s8, -128, -127})}),
                "dequantize");
}

TEST(IntegerMatMul, TakesAnyEpilogueAndParametersThatARunComputes) {
  QuantizedRig rig;
  const ValueId x =
      rig.b.add(ir::Dequantize{f32},
                {rig.bytes({9, 40}), rig.input(rig.random({}, f32, 0.01, 0.02)), rig.bytes({})});
  const ValueId product = rig.b.add(ir::MatMul{}, {x, rig.weights({40, 70}, 1, eight_bits)});
  const ValueId sum = rig.b.binary(BinaryKind::Add, product, rig.input({9, 70}));
  const ValueId gelu = activate_floats(rig, sum, ir::ActivationKind::Gelu);
  rig.check_all(rig.quantize(sum, 0.125, 128), "matmul int8", 1);
  rig.check_all(gelu, "matmul int8", 3e-6, false);
  rig.check_all(rig.quantize(gelu, 0.125, 3), "matmul int8", 1, false);
}

TEST(IntegerProduct, GivesBareSums) {
  QuantizedRig rig;
  const ByteConvCase c{{1, 6, 5, 5}, {6, 1, 3, 3}, 1, 1};
  rig.check_all(
      rig.b.add(ir::IntegerProduct{c.op()},
                {rig.bytes(c.input, s8), rig.b.constant(rig.random(c.weights, u8, 0, 256)),
                 rig.bytes({}, s8), rig.b.constant(rig.random({6}, u8, 0, 256))}),
      "conv int8");
}

TEST(IntegerProduct, PacksComputedMatricesInEachRun) {
  for (const auto& [left, right] : {std::pair<Shape, Shape>{{2, 9, 37}, {37, 70}},
                                    {{2, 3, 5, 66}, {2, 3, 66, 19}},
                                    {{4, 3}, {3, 1}},
                                    {{4, 0}, {0, 5}}}) {
    for (const DType dtype : {u8, s8}) {
      QuantizedRig rig;
      const Shape zeros = right.size() == 2 ? Shape{right.back()} : Shape{};
      rig.check_all(
          rig.b.add(ir::IntegerProduct{}, {rig.bytes(left, dtype), rig.bytes(right, dtype),
                                           rig.bytes({}, dtype), rig.bytes(zeros, dtype)}),
          "pack bytes");
    }
  }
}

TEST(IntegerProduct, ComputedWeightsNeverSaturate) {
  for (const int weight : {-128, -65, -64, 64, 65, 127}) {
    QuantizedRig rig;
    rig.check_all(
        rig.b.add(ir::IntegerProduct{}, {rig.input(rig.random({5, 100}, u8, 255, 256)),
                                         rig.input(rig.random({100, 17}, s8, weight, weight + 1))}),
        "pack bytes");
  }
}

TEST(IntegerProduct, PacksComputedFiltersInEachRun) {
  for (const ByteConvCase& c : {ByteConvCase{{2, 3, 6, 5}, {5, 3, 3, 3}, 1, 1},
                                ByteConvCase{{1, 42, 4, 5}, {38, 21, 2, 3}}}) {
    QuantizedRig rig;
    rig.check_all(rig.b.add(ir::IntegerProduct{c.op()}, {rig.bytes(c.input), rig.bytes(c.weights),
                                                         rig.bytes({}), rig.bytes({c.weights[0]})}),
                  "pack bytes");
  }
}

TEST(Quantize, RoundsTiesToEvenAndSaturates) {
  QuantizedRig rig;
  const ValueId x =
      rig.input(Tensor::of<float>({9}, {0.5, 1.5, 2.5, -0.5, -1.5, 300, -300, infinity, -1e30F}));
  const ValueId y = rig.quantize(x, 1, 3, s8);
  EXPECT_EQ(to_ints(rig.reference(y)), Shape({3, 5, 5, 3, 1, 127, -128, 127, -128}));
  rig.check_all(y, "quantize");
  rig.check_all(rig.quantize(rig.b.transpose(rig.input({3, 70, 41}), {2, 0, 1}), 0.0071, 130),
                "quantize");
  rig.check_all(rig.b.narrow(rig.data({5, 4500}, s8), 1, 3, 4400), "dequantize");
}

TEST(Quantize, RoundsQuotientsBesideTiesAsDivisionDoes) {
  for (const float scale : {0.0071F, 3.0F, 0.99999994F, 1e-17F, 1e-30F, 7e17F}) {
    std::vector<float> values = {infinity, -infinity, 3e38F, -3e38F, 1e-44F};
    for (int level = -130; level < 130; ++level) {
      const float tie = (static_cast<float>(level) + 0.5F) * scale;
      values.insert(values.end(),
                    {std::nextafter(tie, -infinity), tie, std::nextafter(tie, infinity)});
    }
    QuantizedRig rig;
    const ValueId x = rig.input(Tensor::of<float>({std::ssize(values)}, values));
    rig.check_all(rig.quantize(x, scale, 0, s8), "quantize", 0);
  }
}

TEST(ByteFormula, DecodesComputesAndEncodesInOneStep) {
  QuantizedRig rig;
  const ValueId sum =
      rig.b.binary(BinaryKind::Add, rig.data({2, 19, 30, 9}), rig.data({19, 1, 1}, s8));
  rig.check_all(rig.quantize(activate_floats(rig, sum, ir::ActivationKind::Relu), 0.125, 0),
                "elementwise int8");
  const ValueId residual = rig.b.binary(BinaryKind::Add, rig.data({7, 75}), rig.data({75}, s8));
  rig.check_all(
      rig.quantize(activate_floats(rig, residual, ir::ActivationKind::Clip), 0.125, -9, s8),
      "elementwise int8");
  rig.check_all(rig.b.binary(BinaryKind::Mul, rig.data({7, 9}), rig.input({9})),
                "elementwise int8");
}

TEST(MoveQuantization, PoolsAndMovesBytes) {
  for (const DType dtype : {u8, s8}) {
    QuantizedRig rig;
    const ir::Pool pool{ir::PoolKind::Max,
                        ByteConvCase{{1, 1, 1, 1}, {1, 1, 3, 3}, 2, 1}.op().window};
    const ValueId pooled = rig.b.add(pool, {rig.data({2, 21, 7, 8}, dtype)});
    const ValueId both = rig.b.concat({pooled, rig.data({2, 3, 4, 4})}, 1);
    rig.check_all(rig.quantize(pooled, 0x1p-4, dtype == u8 ? 121 : -7, dtype), "pool int8");
    rig.check_all(
        rig.quantize(rig.b.concat({rig.data({2, 5}), rig.data({2, 9}, dtype)}, 1), 0.25, 9),
        "quantize");
    rig.check_all(both, "dequantize");
  }
}

TEST(MoveQuantization, SignedInnerValuesNeedNoFlipping) {
  QuantizedRig rig;
  const ValueId x = rig.dequantize(rig.quantize(rig.input({6, 20}), 0x1p-7, -3, s8), 0x1p-7, -3);
  const ValueId y = rig.b.add(ir::MatMul{}, {x, rig.weights({20, 9}, 1, eight_bits)});
  rig.check_all(y, "matmul int8");
  EXPECT_FALSE(rig.compile(y, {supported_kernels().front()}).has_step("flip signs"));
}

TEST(BlockMatMul, IsAsAccurateAsFloats) {
  struct Case {
    DType dtype;
    Index depth;
    Index block_size;
  };
  for (const Case& c : {Case{DType::UInt4, 300, 32},
                        {DType::Int4, 45, 16},
                        {DType::UInt2, 64, 64},
                        {DType::UInt8, 70, 8},
                        {DType::Int8, 256, 128}}) {
    for (const Index rows : {1, 3, 14}) {
      QuantizedRig rig;
      const Shape blocks{divide_up(c.depth, c.block_size), 37};
      const double low = is_signed_integer(c.dtype) ? -(1 << (bit_width(c.dtype) - 1)) : 0;
      const auto packed = [&](const Shape& shape) {
        return rig.b.constant(rig.random(shape, c.dtype, low, low + (1 << bit_width(c.dtype))));
      };
      const ValueId weights = rig.b.add(
          ir::Dequantize{f32, 0, c.block_size},
          {packed({c.depth, 37}), rig.constant(blocks), low < 0 ? ValueId::None : packed(blocks)});
      const ValueId product = rig.b.add(ir::MatMul{}, {rig.input({rows, c.depth}), weights});
      const ValueId sum = rig.b.binary(BinaryKind::Add, product, rig.bias(37));
      const std::string step = bit_width(c.dtype) == 8 ? "matmul int8 blocks" : "matmul int4";
      rig.check_all(activate_floats(rig, sum, ir::ActivationKind::Relu),
                    rows < 5 ? step : step + " unpacked", 3e-6, false);
    }
  }
}

/// Rounding to bytes loses nothing if each block is whole numbers up to 127, times some scale.
TEST(BlockMatMul, RoundsItsRowsToBytesIfAllowed) {
  for (const DType dtype : {DType::UInt4, DType::UInt8}) {
    for (const DType scale_type : {f32, DType::Float16, DType::BFloat16}) {
      for (const Index rows : {1, 6, 11}) {
        QuantizedRig rig;
        const Tensor x = cast(rig.random({rows, 3, 64}, s8, -127, 128), f32);
        for (Index i = 0; i < x.size(); ++i) {
          float& value = x.data<float>()[i];
          value = (i % 64 == 9 ? -127 : value) / static_cast<float>(1 << (i / 64 % 5));
        }
        const ValueId weights =
            rig.b.add(ir::Dequantize{f32, 0, 64},
                      {rig.b.constant(rig.random({192, 37}, dtype, 0, 1 << bit_width(dtype))),
                       rig.b.constant(rig.random({3, 37}, scale_type)),
                       rig.b.constant(rig.random({3, 37}, dtype, 0, 1 << bit_width(dtype)))});
        rig.check_all(rig.b.add(ir::MatMul{true}, {rig.input(x.reshaped({rows, 192})), weights}),
                      dtype == u8 ? "matmul int8 blocks by int8" : "matmul int4 by int8", 3e-6,
                      false);
      }
    }
  }
}

}  // namespace
}  // namespace offramp::cpu
