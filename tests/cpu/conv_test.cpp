#include <gtest/gtest.h>

#include "cpu/rig.hpp"
#include "cpu/wide_kernels.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/views.hpp"

namespace offramp::cpu {
namespace {

using ir::ActivationKind;
using ir::BinaryKind;
using ir::ValueId;

struct ConvCase {
  Shape input;
  Index outputs;
  Shape kernel;
  Index stride = 1;
  Index pad = 0;
  Index groups = 1;
  Index dilation = 1;
};

ir::Window window_of(const Shape& kernel, Index stride, Index pad, Index dilation = 1) {
  const std::size_t rank = kernel.size();
  return {kernel, Shape(rank, stride), Shape(rank, dilation), Dims(rank, pad), Dims(rank, pad)};
}

Shape weight_shape(Index first, Index second, const Shape& kernel) {
  Shape shape = kernel;
  shape.insert(shape.begin(), {first, second});
  return shape;
}

/// `c.input` is not used.
ValueId conv(Rig& rig, ValueId x, const ConvCase& c, bool constant_weights = true) {
  const Shape shape = weight_shape(c.outputs, rig.b.shape(x)[1].value() / c.groups, c.kernel);
  return rig.b.add(
      ir::Conv{window_of(c.kernel, c.stride, c.pad, c.dilation), c.groups},
      {x, constant_weights ? rig.constant(shape) : rig.input(shape), rig.constant({c.outputs})});
}

ValueId activate(Rig& rig, ValueId x, ActivationKind kind) {
  return rig.b.add(ir::Activation{kind, 0, 2}, {x});
}

ValueId add_residual(Rig& rig, ValueId x) {
  return rig.b.binary(BinaryKind::Add, rig.input(*constants_of(rig.b.shape(x))), x);
}

/// Bare with weights that are packed in the run, then with an epilogue of each kind.
void check_convs(const std::vector<ConvCase>& cases, Expectation expectation) {
  expectation.without = "elementwise";
  for (const ConvCase& c : cases) {
    Rig rig;
    const ValueId x = rig.input(c.input);
    rig.check(conv(rig, x, c, false), expectation);
    const ValueId clipped = activate(rig, add_residual(rig, conv(rig, x, c)), ActivationKind::Clip);
    rig.check(add_residual(rig, activate(rig, clipped, ActivationKind::Silu)),
              {expectation.with, expectation.without, expectation.tolerance * 8});
  }
}

TEST(Conv, Pointwise) {
  check_convs({{{1, 1, 1, 1}, 1, {1, 1}},
               {{2, 19, 7, 7}, 83, {1, 1}},
               {{1, 150, 5, 3}, 17, {1, 1}},
               {{1, 9, 9, 8}, 33, {1, 1}, 2},
               {{1, 6, 4, 4}, 10, {1, 1}, 1, 1, 2}},
              {"conv pointwise"});
}

TEST(Conv, Direct) {
  check_convs({{{2, 9, 11, 10}, 21, {3, 3}, 2, 1},
               {{1, 70, 5, 6}, 9, {2, 3}, 1, 2, 1, 2},
               {{1, 12, 8, 7}, 15, {3, 3}, 1, 1, 3},
               {{1, 38, 5, 5}, 76, {3, 3}, 1, 1, 19},
               {{2, 10, 31}, 18, {5}, 3, 2},
               {{1, 8, 4, 5, 6}, 7, {3, 2, 3}, 1, 1}},
              {"conv direct"});
}

TEST(Conv, NarrowGroups) {
  check_convs({{{2, 32, 4, 9}, 32, {3, 3}, 1, 1, 8},
               {{1, 48, 5, 15}, 48, {3, 3}, 2, 1, 6},
               {{1, 32, 3, 18}, 32, {2, 3}, 2, 0, 2},
               {{1, 208, 3, 7}, 208, {3, 3}, 1, 1, 26},
               {{1, 104, 2, 14}, 104, {3, 3}, 1, 1, 13},
               {{1, 36, 1, 9}, 36, {3, 3}, 1, 1, 9},
               {{1, 16, 30}, 16, {3}, 2, 1, 4}},
              {"conv narrow groups"});
}

TEST(Conv, ShuffledChannelsAreInterleavedInOneStep) {
  Rig rig;
  const ValueId x = conv(rig, rig.input({2, 9, 5, 6}), {{}, 22, {1, 1}});
  const ValueId both = rig.b.concat({rig.b.narrow(x, 1, 0, 11), conv(rig, x, {{}, 11, {1, 1}})}, 1);
  const auto shuffled = [&](Dims split) {
    return rig.b.reshape(rig.b.transpose(rig.b.reshape(both, std::move(split)), {0, 2, 1, 3, 4}),
                         {2, 22, 5, 6});
  };
  rig.check(shuffled({2, 2, 11, 5, 6}), {"shuffle channels"});
  rig.check(shuffled({2, 11, 2, 5, 6}), {.without = "shuffle channels"});
}

TEST(Conv, FewChannels) {
  check_convs({{{2, 3, 17, 19}, 20, {7, 7}, 2, 3},
               {{1, 1, 9, 30}, 5, {3, 6}, 1, 0},
               {{1, 1, 100}, 67, {10}, 5, 1},
               {{1, 2, 3, 4, 5}, 5, {3, 3, 3}, 1, 1}},
              {"conv direct"});
}

TEST(Conv, FewOutputsRunAlongPlanes) {
  for (const ConvCase& c : std::vector<ConvCase>{{{2, 3, 9, 41}, 3, {5, 5}, 1, 2, 3},
                                                 {{1, 2, 8, 37}, 4, {3, 2}, 2, 1, 2, 2},
                                                 {{2, 11, 5, 6}, 1, {3, 3}, 1, 1},
                                                 {{1, 3, 1, 1}, 3, {3, 3}, 1, 1, 3},
                                                 {{1, 5, 2100}, 2, {7}, 2, 3},
                                                 {{1, 1, 4, 5, 6}, 1, {2, 3, 2}, 1, 1}}) {
    Rig rig;
    const ValueId x = rig.input(c.input);
    rig.check(conv(rig, x, c, false), {"conv planes"});
    rig.check(add_residual(rig, conv(rig, x, c)), {"conv planes"});
  }
}

TEST(Conv, AChannelMultiplierIsDepthwise) {
  check_convs({{{2, 9, 5, 12}, 18, {3, 3}, 1, 1, 9},
               {{1, 4, 6, 6}, 8, {3, 3}, 1, 1, 4},
               {{1, 5, 30}, 15, {4}, 2, 1, 5}},
              {"conv depthwise"});
}

TEST(Conv, WideDilationsPassOverThePadding) {
  check_convs({{{2, 9, 21, 13}, 10, {3, 3}, 1, 17, 1, 17},
               {{1, 150, 3, 4}, 9, {2, 2}, 1, 9, 1, 9},
               {{2, 40, 13, 11}, 21, {3, 3}, 2, 8, 1, 8},
               {{1, 66, 300}, 18, {5}, 1, 400, 2, 200}},
              {"conv direct"});
}

TEST(Conv, OfDoublesAndIntegers) {
  for (const DType dtype : {DType::Float64, DType::Int32, DType::Int64}) {
    for (const ConvCase& c :
         std::vector<ConvCase>{{{2, 6, 7, 9}, 38, {3, 2}, 2, 1, 2}, {{1, 8, 5}, 8, {1}, 1, 0, 8}}) {
      Rig rig;
      const auto numbers = [&](const Shape& shape) { return rig.random(shape, dtype, -200, 200); };
      const Shape shape = weight_shape(c.outputs, c.input[1] / c.groups, c.kernel);
      const ir::Conv op{window_of(c.kernel, c.stride, c.pad), c.groups};
      const ValueId x = rig.input(numbers(c.input));
      const Expectation typed{.with = "conv typed", .tolerance = 1e-14};
      rig.check(rig.b.add(op, {x, rig.input(numbers(shape))}), typed);
      rig.check(rig.b.add(op, {x, rig.b.constant(numbers(shape)), rig.input(numbers({c.outputs}))}),
                typed);
    }
  }
}

TEST(Conv, Depthwise) {
  check_convs({{{1, 19, 4, 10}, 19, {3, 3}, 1, 1, 19},
               {{1, 150, 6, 20}, 150, {5, 5}, 1, 4, 150, 2},
               {{2, 19, 5, 23}, 19, {3, 3}, 1, 1, 19},
               {{1, 32, 6, 45}, 32, {3, 3}, 2, 1, 32},
               {{1, 17, 6, 22}, 17, {5, 5}, 1, 2, 17},
               {{1, 16, 7, 41}, 16, {5, 5}, 2, 2, 16},
               {{1, 20, 3, 25}, 20, {7, 7}, 1, 3, 20},
               {{1, 18, 9, 24}, 18, {3, 3}, 1, 2, 18, 2},
               {{1, 17, 5, 29}, 17, {5, 5}, 1, 6, 17, 3},
               {{1, 8, 2, 2}, 8, {3, 3}, 1, 8, 8, 4},
               {{1, 147, 3, 7}, 147, {3, 3}, 1, 1, 147},
               {{1, 5, 1, 1}, 5, {3, 3}, 1, 1, 5},
               {{2, 5, 4, 16}, 5, {3, 3}, 1, 1, 5},
               {{1, 7, 4, 21}, 7, {3, 3}, 1, 0, 7},
               {{2, 21, 40}, 21, {4}, 1, 3, 21},
               {{1, 9, 3, 4, 9}, 9, {3, 3, 3}, 1, 1, 9}},
              {"conv depthwise"});
}

TEST(Conv, Winograd) {
  check_convs({{{1, 33, 13, 14}, 35, {3, 3}, 1, 1},
               {{1, 70, 8, 8}, 37, {3, 3}, 1, 1},
               {{2, 17, 25, 26}, 16, {3, 3}, 1, 0}},
              {.with = "conv winograd", .tolerance = 1e-5});
}

TEST(Conv, WinogradKeepsEachInputToItsOwnOutputs) {
  for (const float value : {1e6F, infinity, std::numeric_limits<float>::quiet_NaN()}) {
    Rig rig;
    const Tensor image = rig.random({2, 33, 13, 14});
    for (const Index place : {0, 4 * 14 + 3, 20 * 182 + 7 * 14 + 8, 66 * 182 - 1}) {
      image.data<float>()[place] = value;
    }
    const ValueId y = add_residual(rig, conv(rig, rig.input(image), {{}, 35, {3, 3}, 1, 1}));
    rig.check(rig.b.unary(ir::UnaryKind::Tanh, y), {.with = "conv winograd", .tolerance = 1e-4});
  }
}

TEST(Conv, WinogradStaysAccurateOverManyChannelsAndCanBeSwitchedOff) {
  Rig rig;
  const ValueId x = rig.input(rig.random({1, 512, 8, 8}, DType::Float32, 0, 4));
  const ValueId y = conv(rig, x, {{}, 48, {3, 3}, 1, 1});
  const Tensor expected = rig.reference(y);
  for (const Kernels* kernels : supported_kernels()) {
    for (const bool winograd : {true, false}) {
      Compiled compiled = rig.compile(y, {.kernels = kernels, .winograd = winograd});
      EXPECT_EQ(compiled.has_step("conv winograd"), winograd);
      const double error = relative_error(compiled.run(), expected);
      RecordProperty(std::string(kernels->name) + (winograd ? "_winograd_ppb" : "_direct_ppb"),
                     static_cast<int>(error * 1e9));
      EXPECT_LT(error, winograd ? 1e-5 : 3e-6) << kernels->name;
    }
  }
}

TEST(Conv, DepthwiseChains) {
  for (const ConvCase& middle : std::vector<ConvCase>{{{2, 6, 27, 13}, 19, {3, 3}, 1, 1, 19},
                                                      {{1, 6, 53, 50}, 19, {5, 5}, 2, 2, 19},
                                                      {{1, 6, 55, 9}, 19, {3, 3}, 3, 5, 19, 2}}) {
    Rig rig;
    const ValueId x = rig.input(middle.input);
    const auto filter = [&](ValueId from) {
      return activate(rig, conv(rig, from, middle), ActivationKind::HardSwish);
    };
    const auto project = [&](ValueId from) {
      return add_residual(rig, conv(rig, from, {{}, 10, {1, 1}}));
    };
    const Expectation chained{"conv depthwise chain"};
    rig.check(project(filter(activate(rig, conv(rig, x, {{}, 19, {1, 1}}), ActivationKind::Clip))),
              chained);
    rig.check(filter(conv(rig, x, {{}, 19, {3, 3}, 1, 1})), chained);
    rig.check(project(filter(rig.input({3, 19, 60, 20}))), chained);
    for (const Index narrower : {0, 5}) {
      const ValueId first = conv(rig, x, {{}, 19 + narrower, {1, 1}});
      const ValueId second = conv(rig, first, {{}, 19 + narrower, {3, 3}, 1, 1, 19 + narrower});
      rig.check(project(filter(conv(rig, second, {{}, 19, {1, 1}}))), chained);
    }
    const auto stem = [&] {
      return add_residual(rig,
                          activate(rig, conv(rig, x, {{}, 5, {3, 3}, 1, 1}), ActivationKind::Relu));
    };
    rig.check(project(filter(conv(rig, stem(), {{}, 19, {1, 1}}))), chained);
    for (const ir::Pool& pool : {ir::Pool{ir::PoolKind::Max, window_of({2, 2}, 2, 0)},
                                 ir::Pool{ir::PoolKind::Average, window_of({3, 2}, 3, 0)}}) {
      rig.check(rig.b.add(pool, {filter(conv(rig, stem(), {{}, 19, {1, 1}}))}), chained);
      rig.check(rig.b.add(pool, {filter(rig.input({3, 19, 61, 20}))}), chained);
    }
  }
}

TEST(Conv, AChainMayEndInAPoolThatIsTallerThanTheImage) {
  Rig rig;
  const ValueId filtered = conv(rig, rig.input({4, 19, 1, 200}), {{}, 19, {3, 3}, 1, 1, 19});
  rig.check(rig.b.add(ir::Pool{ir::PoolKind::Max, window_of({2, 2}, 2, 0)}, {filtered}));
}

TEST(Conv, WritesIntoAConcatAndReadsSlicesInPlace) {
  Rig rig;
  const ValueId x = conv(rig, rig.input({2, 9, 5, 6}), {{}, 24, {1, 1}});
  const ValueId half = rig.b.narrow(x, 1, 11, 13);
  const ValueId pooled = rig.b.add(ir::Pool{ir::PoolKind::Max, window_of({3, 3}, 1, 1)}, {half});
  const ValueId left = conv(rig, half, {{}, 13, {3, 3}, 1, 1});
  const ValueId right = conv(rig, half, {{}, 13, {3, 3}, 1, 1, 13});
  for (const int axis : {0, 1, 2, 3}) {
    rig.check(conv(rig, rig.b.concat({left, pooled, right}, axis), {{}, 5, {1, 1}}));
  }
}

TEST(Conv, SplitAndUpsampledImagesAreNeverCopiedIntoAConcat) {
  Rig rig;
  const ValueId x = rig.b.transpose(rig.input({2, 4, 6, 9}), {0, 3, 1, 2});
  const ValueId whole = conv(rig, x, {{}, 32, {1, 1}});
  const ValueId first = rig.b.narrow(whole, 1, 0, 12);
  const ValueId second = rig.b.narrow(whole, 1, 12, 20);
  const ValueId small = conv(rig, second, {{}, 16, {1, 1}, 2});
  const ValueId enlarged = rig.b.add(
      ir::Resize{.mode = ir::ResizeMode::Nearest, .sizes = {2, 16, 4, 6}, .scales = {0, 0, 0, 0}},
      {small});
  const auto joined = [&](const ir::ValueIds& parts) {
    const ValueId all = rig.b.add(ir::Concat{1}, parts);
    return rig.b.transpose(conv(rig, all, {{}, 16, {1, 1}}), {0, 2, 3, 1});
  };
  rig.check(joined({enlarged, first, second}), {"resize nearest", "copy"});
  rig.check(joined({second, first}));
  rig.check(joined({first, rig.b.narrow(whole, 1, 11, 20)}));
}

TEST(Conv, NarrowHeadsOfOneImageAreOneProduct) {
  Rig rig;
  const ValueId x = rig.input({2, 9, 5, 6});
  const ValueId unbiased =
      rig.b.add(ir::Conv{window_of({1, 1}, 1, 0), 1}, {x, rig.constant({1, 9, 1, 1})});
  const ValueId scores = activate(rig, conv(rig, x, {{}, 2, {1, 1}}), ActivationKind::Silu);
  const ValueId all =
      rig.b.add(ir::Concat{1}, {scores, conv(rig, x, {{}, 3, {3, 3}, 1, 1}), unbiased});
  rig.check(all);
  EXPECT_EQ(rig.compile(all, {&wide_kernels()}).count_steps("conv pointwise"), 1);
}

TEST(Conv, AFilterBankAtTheEndRunsAlongPlanes) {
  Rig rig;
  rig.check(conv(rig, rig.input({2, 1, 9, 37}), {{}, 19, {3, 3}, 1, 1}),
            {"conv planes", "conv direct"});
}

TEST(Conv, DenseConnectionsAreNeverCopied) {
  Rig rig;
  ir::ValueIds features{
      conv(rig, rig.b.transpose(rig.input({1, 4, 5, 9}), {0, 3, 1, 2}), {{}, 9, {1, 1}})};
  for (int layer = 0; layer < 5; ++layer) {
    features.push_back(conv(rig, rig.b.concat(features, 1), {{}, 5, {3, 3}, 1, 1}));
  }
  rig.check(rig.b.transpose(features.back(), {0, 2, 3, 1}), {.without = "copy"});
}

TEST(Conv, ChannelFactorsMoveIntoTheWeights) {
  for (const Index batch : {1, 2}) {
    Rig rig;
    const ValueId scaled =
        rig.b.binary(BinaryKind::Mul, rig.input({batch, 11, 1, 1}), rig.input({batch, 11, 6, 7}));
    rig.check(add_residual(rig, conv(rig, scaled, {{}, 19, {1, 1}})),
              {batch == 1 ? "scale weights" : "scale channels"});
  }
}

TEST(Conv, WithoutInputsGivesTheBias) {
  Rig rig;
  rig.check(conv(rig, rig.input({1, 0, 4, 4}), {{}, 5, {3, 3}, 1, 1}));
  rig.check(conv(rig, rig.input({1, 9, 0, 4}), {{}, 5, {1, 1}, 1, 1}));
  rig.check(conv(rig, rig.input({0, 9, 4, 4}), {{}, 5, {1, 1}}));
}

TEST(ConvTranspose, MatchesTheReference) {
  for (const ConvCase& c : std::vector<ConvCase>{{{2, 9, 5, 6}, 19, {2, 2}, 2},
                                                 {{1, 6, 4, 5}, 9, {4, 3}, 2, 1, 3},
                                                 {{1, 5, 3, 3}, 4, {2, 2}, 3, -1, 1, 2},
                                                 {{1, 7, 13}, 3, {8}, 4, 2},
                                                 {{2, 9, 4, 5}, 1, {2, 3}, 2, -1, 1, 2},
                                                 {{1, 20, 6}, 1, {70}, 16, 3},
                                                 {{2, 9, 4, 21}, 2, {2, 3}, 2, 1},
                                                 {{1, 5, 3, 9}, 1, {2, 2}, 3, -1},
                                                 {{2, 19, 5, 21}, 19, {4, 4}, 2, 1, 19},
                                                 {{1, 17, 3, 20}, 17, {3, 6}, 2, 2, 17},
                                                 {{1, 17, 18}, 17, {3}, 1, -2, 17},
                                                 {{1, 9, 3, 11}, 9, {2, 5}, 6, -1, 9, 4},
                                                 {{1, 4, 2, 3, 4}, 4, {3, 3, 3}, 2, 1, 4}}) {
    Rig rig;
    const ir::ConvTranspose op{window_of(c.kernel, c.stride, c.pad, c.dilation), c.groups};
    const Shape weights = weight_shape(c.input[1], c.outputs / c.groups, c.kernel);
    const ValueId x = rig.input(c.input);
    rig.check(rig.b.add(op, {x, rig.constant(weights), rig.constant({c.outputs})}));
    rig.check(rig.b.add(op, {x, rig.input(weights)}));
  }
}

TEST(Pool, MatchesTheReference) {
  for (const ConvCase& c : std::vector<ConvCase>{{{2, 70, 8, 9}, 0, {3, 3}, 2, 1},
                                                 {{1, 3, 7, 6}, 0, {2, 3}, 2, 1, 1, 2},
                                                 {{1, 17, 20}, 0, {4}, 3, 2},
                                                 {{2, 1, 5, 150}, 0, {3, 3}, 1, 1},
                                                 {{1, 3, 4, 301}, 0, {3, 3}, 2, 1},
                                                 {{2, 17, 70, 34}, 0, {3, 2}, 2, 1},
                                                 {{1, 2, 5, 90}, 0, {3, 3}, 3, 1},
                                                 {{1, 2, 47}, 0, {4}, 1, 3},
                                                 {{1, 5, 4, 5, 6}, 0, {2, 2, 2}, 2}}) {
    Rig rig;
    const Tensor values = rig.random(c.input);
    values.data<float>()[9] = std::numeric_limits<float>::quiet_NaN();
    const ValueId x = rig.input(values);
    const AxisOrder order = channels_last(values.rank());
    const ValueId pixels = rig.b.transpose(rig.input(permuted(c.input, order)), inverse(order));
    const ir::Window window = window_of(c.kernel, c.stride, c.pad, c.dilation);
    rig.check(rig.b.add(ir::Pool{ir::PoolKind::Max, window, true}, {x}));
    rig.check(rig.b.add(ir::Pool{ir::PoolKind::Sum, window}, {x}));
    rig.check(rig.b.add(ir::Pool{ir::PoolKind::Average, window}, {pixels}));
    rig.check(rig.b.add(ir::Pool{ir::PoolKind::Average, window}, {x}));
    rig.check(rig.b.add(ir::Pool{ir::PoolKind::Average, window, true, true}, {x}));
  }
}

}  // namespace

}  // namespace offramp::cpu
