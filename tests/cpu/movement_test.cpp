#include <gtest/gtest.h>

#include "cpu/rig.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/overlap_add.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/views.hpp"

namespace offramp::cpu {
namespace {

using ir::ValueId;

Expectation exact() {
  return {.tolerance = 0};
}

TEST(Copy, TransposesEverySizeOfElement) {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Int64}) {
    Rig rig;
    const ValueId x = rig.input(rig.random({3, 70, 5, 67}, dtype, 0, 99));
    for (const AxisOrder& order : {AxisOrder{0, 2, 3, 1}, {3, 1, 2, 0}, {1, 0, 2, 3}}) {
      rig.check(rig.b.transpose(x, order), exact());
    }
    rig.check(rig.b.broadcast(rig.b.narrow(x, 3, 2, 1), {3, 70, 5, 9}), exact());
  }
}

TEST(Copy, SeparatesThreeColours) {
  Rig rig;
  rig.check(rig.b.transpose(rig.input({2, 7, 9, 3}), {0, 3, 1, 2}), exact());
}

TEST(OverlapAdd, AtEveryStride) {
  for (const Index stride : {1, 2, 5}) {
    for (const Index width : {3, 17}) {
      Rig rig;
      const ir::OverlapAdd op{{{2, width}, {2, stride}, {1, 2}, {1, 3}, {0, 1}}, {6, 45}};
      const ValueId x = rig.input({2, 3 * 2 * width, product(op.window_counts()).value()});
      rig.check(rig.b.add(op, {x}), {"overlap add"});
    }
  }
}

TEST(Pad, EveryMode) {
  using enum ir::PadMode;
  Rig rig;
  const ValueId plain = rig.input({2, 9, 3, 4});
  for (const ValueId x : {plain, rig.b.transpose(plain, {0, 3, 1, 2})}) {
    for (const ir::PadMode mode : {Constant, Reflect, Edge, Wrap}) {
      rig.check(rig.b.add(ir::Pad{mode, {0, 1, 7, 0}, {0, 0, 2, 11}}, {x}), exact());
    }
    rig.check(rig.b.add(ir::Pad{Constant, {1, 0, 0, 2}, {0, 3, 0, 1}}, {x, rig.input(Shape{})}),
              exact());
  }
}

TEST(Resize, EveryModeInBothLayouts) {
  using enum ir::ResizeMode;
  Rig rig;
  for (const ValueId x :
       {rig.input({2, 19, 6, 7}), rig.b.transpose(rig.input({2, 6, 7, 19}), {0, 3, 1, 2})}) {
    for (const ir::ResizeMode mode : {Nearest, Linear, Cubic}) {
      for (const Dims& sizes :
           {Dims{2, 19, 12, 14}, Dims{2, 19, 6, 3}, Dims{2, 19, 18, 21}, Dims{2, 19, 6, 7}}) {
        rig.check(rig.b.add(
            ir::Resize{
                .mode = mode, .sizes = sizes, .scales = {0, 0, 0, 0}, .antialias = mode == Linear},
            {x}));
      }
    }
  }
}

TEST(Gather, FromConstantsAndInputs) {
  for (const DType dtype : {DType::Int32, DType::Int64}) {
    Rig rig;
    const auto indices = [&](const Shape& shape) {
      return rig.input(rig.random(shape, dtype, -4, 4));
    };
    for (const ValueId data :
         {rig.constant({4, 5, 6}), rig.b.transpose(rig.input({6, 5, 4}), {2, 1, 0})}) {
      for (const int axis : {0, 1, 2}) {
        rig.check(rig.b.add(ir::Gather{axis}, {data, indices({2, 7})}), exact());
        rig.check(rig.b.add(ir::GatherElements{axis}, {data, indices({3, 4, 5})}), exact());
      }
      rig.check(rig.b.add(ir::GatherNd{0}, {data, indices({3, 7, 2})}), exact());
      rig.check(rig.b.add(ir::GatherNd{1}, {data, indices({4, 3, 1})}), exact());
    }
  }
}

TEST(Scatter, AppliesRepeatedUpdatesInOrder) {
  using enum ir::BinaryKind;
  using Combine = std::optional<ir::BinaryKind>;
  Rig rig;
  const ValueId data = rig.b.transpose(rig.input({4, 6, 5}), {0, 2, 1});
  const ValueId elements = rig.input(rig.random({3, 4, 6}, DType::Int32, -4, 4));
  const ValueId slices = rig.input(rig.random({9, 2}, DType::Int64, -4, 4));
  for (const Combine combine : std::vector<Combine>{{}, Add, Mul, Min, Max}) {
    for (const int axis : {0, 1, 2}) {
      rig.check(
          rig.b.add(ir::ScatterElements{axis, combine}, {data, elements, rig.input({3, 4, 6})}),
          {"scatter"});
    }
    rig.check(rig.b.add(ir::ScatterNd{combine}, {data, slices, rig.input({9, 6})}), {"scatter"});
  }
  const auto bytes = [&](const Shape& shape) {
    return rig.input(rig.random(shape, DType::UInt8, 0, 99));
  };
  rig.check(rig.b.add(ir::ScatterElements{1}, {bytes({4, 5, 6}), elements, bytes({3, 4, 6})}));
}

TEST(GridSample, InsideAndOutsideWithAnyChannels) {
  for (const Index channels : {1, 3, 19}) {
    Rig rig;
    const Tensor points = rig.random({2, 5, 9, 2}, DType::Float32, -1.5, 1.5);
    std::ranges::copy(std::array{NAN, 0.0F, infinity, 0.0F, 1.0F, -1.0F, 0.0F, -1e30F},
                      points.data<float>().begin());
    const ValueId x = rig.input({2, channels, 6, 7});
    const ValueId grid = rig.input(points);
    for (const ir::Outside outside : {ir::Outside::Zeros, ir::Outside::Border}) {
      for (const bool aligns : {false, true}) {
        rig.check(rig.b.add(ir::GridSample{ir::ResizeMode::Linear, outside, aligns}, {x, grid}),
                  {"grid sample"});
      }
    }
  }
}

TEST(RoiAlign, FewAndManySamples) {
  Rig rig;
  const ir::ValueIds inputs{rig.input({2, 19, 20, 17}),
                            rig.input(rig.random({9, 4}, DType::Float32, -6, 46)),
                            rig.input(rig.random({9}, DType::Int64, 0, 2))};
  for (const Index sampling : {0, 2, 5}) {
    for (const bool half_pixel : {false, true}) {
      rig.check(rig.b.add(ir::RoiPool{ir::RoiMode::AlignAverage, 2, 3, 0.5, sampling, half_pixel},
                          inputs),
                {"roi align"});
    }
  }
}

}  // namespace

}  // namespace offramp::cpu
