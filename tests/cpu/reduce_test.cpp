#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "cpu/rig.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/convert.hpp"

namespace offramp::cpu {
namespace {

using ir::ReduceKind;
using ir::ValueId;

/// A tensor of this [N, C, H, W] shape in each of the two usual layouts.
std::vector<ValueId> in_both_layouts(Rig& rig, const Shape& shape, double low = -1, double high = 1,
                                     DType dtype = DType::Float32) {
  const Tensor pixels = rig.random(permuted(shape, channels_last(4)), dtype, low, high);
  return {rig.input(rig.random(shape, dtype, low, high)),
          rig.b.transpose(rig.input(pixels), {0, 3, 1, 2})};
}

TEST(Reduce, EveryKindOverAnyAxes) {
  using enum ReduceKind;
  Rig rig;
  for (const ValueId x : in_both_layouts(rig, {2, 37, 1, 9}, 0.9, 1.1)) {
    for (const ReduceKind kind : {Sum, Mean, Product, Max, Min}) {
      for (const auto& axes : std::vector<std::vector<int>>{{1}, {2}, {2, 3}, {0, 3}, {0, 1, 3}}) {
        rig.check(rig.b.add(ir::Reduce{kind, axes}, {x}));
      }
    }
  }
}

TEST(Reduce, LongEmptyAndNanAxes) {
  for (const Shape& shape : {Shape{1, 100003, 1}, Shape{2, 601, 261}, Shape{2, 0, 3}}) {
    Rig rig;
    const Tensor values = rig.random(shape, DType::Float32, 0, 1);
    if (shape[1] == 601) {
      values.data<float>()[777] = std::numeric_limits<float>::quiet_NaN();
    }
    const ValueId x = rig.input(values);
    rig.check(rig.b.add(ir::Reduce{ReduceKind::Mean, {1}}, {x}));
    rig.check(rig.b.add(ir::Reduce{ReduceKind::Max, {1}}, {x}));
  }
}

TEST(Reduce, OtherTypesPositionsAndScans) {
  for (const DType dtype : {DType::Int64, DType::UInt8, DType::Float64, DType::Float32}) {
    Rig rig;
    for (const ValueId x : in_both_layouts(rig, {2, 131, 2, 3}, 0, 9, dtype)) {
      rig.check(rig.b.add(ir::Reduce{ReduceKind::Mean, {1, 3}}, {x}));
      rig.check(rig.b.add(ir::Reduce{ReduceKind::Min, {0}}, {x}));
      for (const bool flag : {false, true}) {
        rig.check(rig.b.add(ir::ArgReduce{ReduceKind::Max, 1, flag}, {x}));
        rig.check(rig.b.add(ir::Cumulative{ReduceKind::Sum, 1, flag, !flag}, {x}));
      }
    }
  }
}

TEST(Softmax, AlongEveryAxis) {
  Rig rig;
  for (const ValueId x : in_both_layouts(rig, {2, 81, 1, 19}, -100, 100)) {
    for (const int axis : {0, 1, 2, 3}) {
      rig.check(rig.b.add(ir::Softmax{axis}, {x}));
      rig.check(rig.b.add(ir::Softmax{axis, true}, {x}));
    }
  }
}

TEST(Norm, LayerAndRms) {
  Rig rig;
  for (const ValueId x : in_both_layouts(rig, {2, 3, 5, 71}, 2, 4)) {
    rig.check(rig.b.add(ir::Norm{3, 1e-5}, {x, rig.constant({71}), rig.constant({71})}));
    rig.check(rig.b.add(ir::Norm{2, 1e-5, false}, {x, rig.input({1, 5, 71})}));
    rig.check(rig.b.add(ir::Norm{0, 0.5}, {x}));
  }
}

TEST(GroupNorm, GroupsAndInstances) {
  Rig rig;
  for (const ValueId x : in_both_layouts(rig, {2, 18, 13, 21}, 2, 4)) {
    for (const Index groups : {1, 3, 18}) {
      rig.check(
          rig.b.add(ir::GroupNorm{groups, 1e-5}, {x, rig.constant({18}), rig.constant({18})}));
    }
  }
}

TEST(GroupNorm, LargePlanesFarFromZero) {
  Rig rig;
  const ValueId x = rig.input(rig.random({1, 4, 70, 71}, DType::Float32, 1e4, 1e4 + 1));
  rig.check(rig.b.add(ir::GroupNorm{2, 1e-5}, {x, rig.constant({4}), rig.constant({4})}),
            {"group norm planar"});
}

/// Whole numbers with many ties, and some values that order strangely.
ValueId with_ties(Rig& rig, const Shape& shape, bool has_nan) {
  const Tensor values = cast(rig.random(shape, DType::Int32, -30, 30), DType::Float32);
  const std::array strange{-0.0F, infinity, -infinity, has_nan ? NAN : 0, has_nan ? -NAN : 0};
  for (Index i = 0; i * 97 < values.size(); ++i) {
    values.data<float>()[i * 97] = strange[i % strange.size()];
  }
  return rig.input(values);
}

TEST(ArgReduce, TiesAndNanInLongRowsAndWideColumns) {
  Rig rig;
  for (const ValueId x : {with_ties(rig, {7, 601}, false), with_ties(rig, {7, 601}, true)}) {
    for (const int axis : {0, 1}) {
      for (const bool last : {false, true}) {
        rig.check(rig.b.add(ir::ArgReduce{ReduceKind::Max, axis, last}, {x}));
        rig.check(rig.b.add(ir::ArgReduce{ReduceKind::Min, axis, last}, {x}));
        rig.check(rig.b.add(ir::Cumulative{ReduceKind::Sum, axis, last, last}, {x}));
      }
    }
  }
}

TEST(ArgTop, AnyCountWithTiesAndNan) {
  Rig rig;
  for (const ValueId x : {with_ties(rig, {2, 400, 3}, false), with_ties(rig, {2, 400, 3}, true)}) {
    for (const Index count : {1, 5, 16, 17, 150, 400}) {
      rig.check(rig.b.add(ir::ArgTop{1, count, true}, {x}), {"top k"});
      rig.check(rig.b.add(ir::ArgTop{1, count, false}, {x}));
    }
    rig.check(rig.b.add(ir::ArgTop{2, 2}, {x}));
  }
}

TEST(Fourier, EveryBinOfNearSilenceHasAPhase) {
  constexpr Index frames = 3000;
  constexpr Index length = 20;
  Rig rig;
  const Tensor levels = rig.random({frames}, DType::Float32, 0.001, 0.01);
  const Tensor signal(DType::Float32, {frames, length, 2});
  for (Index i = 0; i < frames * length; ++i) {
    const double window =
        0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i % length) / length);
    signal.data<float>()[2 * i] = levels.data<float>()[i / length] * static_cast<float>(window);
  }
  const ValueId spectrum = rig.b.add(ir::Fourier{}, {rig.input(signal)});
  for (const Kernels* kernels : kernels_under_test()) {
    const Tensor found = rig.compile(spectrum, {kernels}).run();
    const std::span<float> parts = found.data<float>();
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      ASSERT_FALSE(std::isnan(parts[i + 1] / parts[i]))
          << kernels->name << ", bin " << i / 2 % length;
    }
  }
}

TEST(Fourier, EveryKindOfLength) {
  for (const Index length : {1, 2, 4, 7, 30, 128, 400, 134}) {
    Rig rig;
    const ValueId x = rig.input({3, 7, length, 2});
    rig.check(rig.b.add(ir::Fourier{false}, {x}), {"fft"});
    rig.check(rig.b.add(ir::Fourier{true}, {x}));
  }
}

}  // namespace

}  // namespace offramp::cpu
