#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "cpu/rig.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/views.hpp"
#include "tensor/dtype.hpp"
#include "tensor/narrow_float.hpp"

namespace offramp::cpu {
namespace {

using ir::BinaryKind;
using ir::UnaryKind;
using ir::ValueId;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

std::vector<float> special_values() {
  return {0,     -0.0F, 0.5F, -0.5F, 1,      -1,       1.5F,      2.5F,        -3,
          88.7F, 89,    -104, 3e9F,  -1e30F, infinity, -infinity, not_a_number};
}

/// Each result within `tolerance` of its own size, or else within `floor`.
void check_each(const Rig& rig, ValueId result, double tolerance, double floor = 2e-38) {
  const Tensor expected = rig.reference(result).contiguous();
  for (const Kernels* kernels : kernels_under_test()) {
    const Tensor found = rig.compile(result, {kernels}).run();
    const std::span<float> as = found.data<float>();
    const std::span<float> bs = expected.data<float>();
    for (std::size_t i = 0; i < bs.size(); ++i) {
      const double b = bs[i];
      const bool close = std::isfinite(b) && std::abs(as[i] - b) <= tolerance * std::abs(b) + floor;
      ASSERT_TRUE(close || as[i] == b || (std::isnan(as[i]) && std::isnan(b)))
          << kernels->name << ", element " << i << ": " << as[i] << " for " << b;
    }
  }
}

/// The special values, and magnitudes from 1e-6 to 87 in small steps.
ValueId sweep(Rig& rig) {
  std::vector<float> values = special_values();
  for (int step = 0; step < 3660; ++step) {
    values.push_back(static_cast<float>(1e-6 * std::pow(1.005, step)));
    values.push_back(-values.back());
  }
  return rig.input(Tensor::of({std::ssize(values)}, values));
}

TEST(Elementwise, FunctionsAreAccurateEverywhere) {
  Rig rig;
  const ValueId x = sweep(rig);
  for (int kind = 0; kind < static_cast<int>(UnaryKind::Not); ++kind) {
    SCOPED_TRACE(to_string(static_cast<UnaryKind>(kind)));
    check_each(rig, rig.b.unary(static_cast<UnaryKind>(kind), x), 1e-6);
  }
}

TEST(Elementwise, ActivationsAreAccurateEverywhere) {
  Rig rig;
  const ValueId x = sweep(rig);
  for (int kind = 0; kind <= static_cast<int>(ir::ActivationKind::GeluTanh); ++kind) {
    const ir::Activation activation{static_cast<ir::ActivationKind>(kind), 0.3, 0.6};
    SCOPED_TRACE(to_string(activation.kind));
    check_each(rig, rig.b.add(activation, {x}), 1e-6, 1e-6);
  }
}

TEST(Elementwise, EveryPairOfSpecialValues) {
  using enum BinaryKind;
  Rig rig;
  const std::vector<float> values = special_values();
  const ValueId a = rig.input(Tensor::of({std::ssize(values), 1}, values));
  const ValueId b = rig.input(Tensor::of({std::ssize(values)}, values));
  for (const BinaryKind kind :
       {Add, Sub, Mul, Div, Mod, Fmod, Pow, Min, Max, PRelu, Equal, Less, LessEqual}) {
    SCOPED_TRACE(to_string(kind));
    check_each(rig, rig.b.cast(rig.b.binary(kind, a, b), DType::Float32), 2e-7);
  }
}

TEST(Elementwise, BroadcastsAndStrides) {
  Rig rig;
  ir::Builder& b = rig.b;
  const ValueId x = rig.input({2, 19, 5, 67});
  const ValueId reversed = b.add(ir::Slice{{0, 0, 4, 66}, {1, 1, -1, -1}, {2, 19, 5, 67}}, {x});
  const ValueId turned = b.transpose(rig.input({2, 5, 67, 19}), {0, 3, 1, 2});
  for (const ValueId other : {reversed, turned, rig.input({19, 1, 1}), rig.input({2, 1, 5, 1}),
                              rig.constant({67}), rig.input(Shape{})}) {
    for (const ValueId first : {x, turned}) {
      const ValueId product = b.binary(BinaryKind::Mul, first, other);
      rig.check(b.binary(BinaryKind::Add, b.unary(UnaryKind::Tanh, product), product));
    }
  }
}

TEST(Elementwise, MasksStayOnTheVectorPath) {
  Rig rig;
  ir::Builder& b = rig.b;
  const ValueId x = rig.input({3, 1500});
  const ValueId flags = rig.input(rig.random({3, 1500}, DType::Bool, 0, 2));
  const ValueId either =
      b.binary(BinaryKind::Xor, b.unary(UnaryKind::Not, flags), b.binary(BinaryKind::Less, x, 0.2));
  const ValueId counts =
      b.cast(rig.input(rig.random({3, 1500}, DType::Int64, -9, 9)), DType::Float32);
  rig.check(b.select(either, x, counts), {.without = "elementwise typed"});
}

TEST(Elementwise, WritesIntoAConcat) {
  for (const Index width : {1, 7}) {
    Rig rig;
    const ValueId x = rig.input({5, 3, width});
    const ValueId whole =
        rig.b.concat({rig.b.unary(UnaryKind::Abs, x), rig.b.unary(UnaryKind::Exp, x)}, 2);
    rig.check(whole, {.without = width > 1 ? "copy" : ""});
  }
}

constexpr std::array typed{DType::Bool,    DType::Int8,     DType::UInt8,   DType::Int16,
                           DType::UInt32,  DType::Int32,    DType::Int64,   DType::UInt64,
                           DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

TEST(Elementwise, CastsExactly) {
  for (const DType from : typed) {
    for (const DType to : typed) {
      Rig rig;
      const ValueId x = rig.input(rig.random({131}, from, -300, 300));
      if (from != to) {
        rig.check(rig.b.cast(x, to), {.tolerance = 0});
      }
    }
  }
}

TEST(Elementwise, OtherTypesComputeExactly) {
  using enum BinaryKind;
  for (const DType dtype : std::span(typed).subspan(1)) {
    Rig rig;
    const ValueId a = rig.input(rig.random({2, 131}, dtype, -100, 100));
    const ValueId b = rig.input(rig.random({131}, dtype, 1, 7));
    for (const BinaryKind kind : {Sub, Mul, Div, Mod, Max, LessEqual}) {
      rig.check(rig.b.binary(kind, rig.b.unary(UnaryKind::Neg, a), b), {.tolerance = 0});
    }
  }
}

TEST(Elementwise, Iota) {
  Rig rig;
  rig.check(rig.b.binary(BinaryKind::Add, rig.b.add(ir::Iota{70000}, {}),
                         rig.input(rig.random({1}, DType::Int64, 5, 9))));
}

TEST(Elementwise, LogarithmsAndAnglesOfEverySize) {
  std::vector<float> values;
  for (int step = 0; step < 9600; ++step) {
    values.push_back(static_cast<float>(2e-45 * std::pow(1.02, step)));
    // The floats nearest to the zeros of sine and cosine.
    values.push_back(static_cast<float>(step * std::numbers::pi / 2));
    values.push_back(static_cast<float>(1 + (step - 4800) * 1e-7));
  }
  Rig rig;
  const ValueId x = rig.input(Tensor::of({std::ssize(values)}, values));
  for (const UnaryKind kind : {UnaryKind::Log, UnaryKind::Sin, UnaryKind::Cos}) {
    SCOPED_TRACE(to_string(kind));
    check_each(rig, rig.b.unary(kind, x), 1e-6, 0);
  }
}

TEST(Elementwise, RoundsToFloat16AsTheReferenceDoes) {
  std::vector<float> values = special_values();
  // Every float16 that is finite, and every tie between two of them.
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const double value = decode_narrow_float(DType::Float16, bits);
    const double next = std::min(decode_narrow_float(DType::Float16, bits + 1), 65536.0);
    values.insert(values.end(),
                  {static_cast<float>(value), static_cast<float>(-(value + next) / 2)});
  }
  Rig rig;
  const Tensor all = Tensor::of({std::ssize(values)}, values);
  const auto add_cast = [&](ValueId x, DType to) { return rig.b.add(ir::Cast{to}, {x}); };
  const ValueId halves = add_cast(rig.input(all), DType::Float16);
  const ValueId columns = rig.b.broadcast(rig.input({5, 1}), {5, 21});
  for (const ValueId result : {halves, add_cast(columns, DType::Float16)}) {
    rig.check(result, {.tolerance = 0});
  }
  check_each(rig, add_cast(halves, DType::Float32), 0, 0);
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::UInt8}) {
    check_each(rig, add_cast(rig.input(cast(all, dtype)), DType::Float32), 0, 0);
  }
}

}  // namespace

}  // namespace offramp::cpu
