#include <gtest/gtest.h>

#include "cpu/rig.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/matmul.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

using ir::BinaryKind;
using ir::ValueId;

ValueId matmul(Rig& rig, ValueId a, ValueId b) {
  return rig.b.add(ir::MatMul{}, {a, b});
}

TEST(MatMul, EveryShapeOfTile) {
  for (const Index rows : {1, 2, 3, 4, 5, 6, 7, 8, 17}) {
    for (const Index columns : {1, 8, 15, 32, 41, 64, 75}) {
      Rig rig;
      rig.check(matmul(rig, rig.input({rows, 11}), rig.constant({11, columns})));
    }
  }
}

TEST(MatMul, BatchesAndBroadcasts) {
  for (const auto& [left, right] : std::vector<std::pair<Shape, Shape>>{{{2, 3, 5, 7}, {7, 9}},
                                                                        {{5, 7}, {3, 7, 19}},
                                                                        {{2, 1, 8, 4}, {3, 4, 6}},
                                                                        {{70, 1, 3}, {70, 3, 1}},
                                                                        {{130, 300}, {300, 21}},
                                                                        {{3, 0}, {0, 4}}}) {
    Rig rig;
    rig.check(matmul(rig, rig.input(left), rig.constant(right)));
    rig.check(matmul(rig, rig.input(left), rig.input(right)), {"pack"});
  }
}

TEST(MatMul, StridedOperands) {
  Rig rig;
  const ValueId heads = rig.b.transpose(rig.input({2, 9, 3, 10}), {0, 2, 1, 3});
  rig.check(matmul(rig, heads, rig.b.transpose(heads, {0, 1, 3, 2})), {.without = "copy"});
  rig.check(matmul(rig, rig.b.transpose(heads, {0, 1, 3, 2}), heads));
  rig.check(matmul(rig, heads, rig.b.constant(transposed_view(rig.random({37, 10}), {1, 0}))));
  rig.check(matmul(rig, rig.b.broadcast(rig.input({1, 10}), {7, 10}), rig.constant({10, 5})));
}

TEST(MatMul, Epilogues) {
  Rig rig;
  ir::Builder& b = rig.b;
  const ValueId product = matmul(rig, rig.input({2, 13, 150}), rig.constant({150, 77}));
  const ValueId biased = b.binary(BinaryKind::Add, rig.constant({77}), product);
  const ValueId other = rig.input({2, 13, 77});
  const ValueId capped = b.binary(BinaryKind::Min, biased, 1);
  for (const ValueId result :
       {biased, b.binary(BinaryKind::Add, biased, other),
        b.binary(BinaryKind::Add, biased, rig.input({1, 77})),
        b.add(ir::Activation{ir::ActivationKind::Gelu}, {biased}),
        b.binary(BinaryKind::Sub, other, b.binary(BinaryKind::Mul, biased, rig.constant({77}))),
        b.binary(BinaryKind::Add, b.binary(BinaryKind::Add, product, other), product),
        b.binary(BinaryKind::Add, capped, other), b.binary(BinaryKind::Max, capped, 2)}) {
    rig.check(result, {.without = "elementwise"});
  }
  rig.check(b.binary(BinaryKind::Mul, biased, rig.input({2, 13, 1})), {"elementwise"});
}

TEST(MatMul, ClampingKeepsNan) {
  Rig rig;
  const Tensor values = rig.random({7, 5});
  values.data<float>()[6] = std::numeric_limits<float>::quiet_NaN();
  const ValueId product = matmul(rig, rig.input(values), rig.constant({5, 20}));
  rig.check(rig.b.add(ir::Activation{ir::ActivationKind::Clip, 0, 1}, {product}));
}

TEST(Attention, MatchesTheReference) {
  struct Case {
    Index heads, key_heads, queries, keys, depth, value_depth;
  };
  for (const Case c : {Case{3, 3, 13, 19, 8, 8}, Case{4, 2, 1, 70, 20, 9}, Case{2, 1, 3, 1, 5, 70},
                       Case{1, 1, 101, 83, 17, 17}}) {
    Rig rig;
    const auto split = [&](Index heads, Index length, Index depth) {
      return rig.b.transpose(rig.input({2, length, heads, depth}), {0, 2, 1, 3});
    };
    const ValueId q = split(c.heads, c.queries, c.depth);
    const ValueId k = split(c.key_heads, c.keys, c.depth);
    const ValueId v = split(c.key_heads, c.keys, c.value_depth);
    const ir::Attention attention{0.7};
    rig.check(rig.b.transpose(rig.b.add(attention, {q, k, v}), {0, 2, 1, 3}),
              {"attention", "copy"});
    for (const Shape& mask : {Shape{2, 1, 1, c.keys}, Shape{1, c.heads, c.queries, c.keys},
                              Shape{1, 1, c.queries, 1}}) {
      rig.check(rig.b.add(attention, {q, k, v, rig.input(mask)}));
      const ValueId keep = rig.b.binary(ir::BinaryKind::Less, rig.input(mask), 0.3);
      rig.check(
          rig.b.add(ir::Attention{1.5, ir::ZeroRows::None, -2}, {q, k, v, rig.input(mask), keep}));
    }
  }
}

TEST(Attention, FullyMaskedRows) {
  for (const float blocked : {-infinity, std::numeric_limits<float>::lowest()}) {
    for (const auto rows : {ir::ZeroRows::None, ir::ZeroRows::Masked, ir::ZeroRows::NotFinite}) {
      Rig rig;
      const Tensor mask = rig.random({1, 1, 5, 9});
      std::fill_n(mask.data<float>().begin(), 13, blocked);
      rig.check(rig.b.add(ir::Attention{1, rows}, {rig.input({1, 2, 5, 4}), rig.input({1, 2, 9, 4}),
                                                   rig.input({1, 2, 9, 4}), rig.input(mask)}));
    }
  }
}

TEST(MatMul, OfDoublesAndIntegers) {
  for (const DType dtype : {DType::Float64, DType::Int32, DType::UInt32, DType::Int64}) {
    Rig rig;
    // Their products overflow 32 bits, and so wrap.
    const auto numbers = [&](const Shape& shape) { return rig.random(shape, dtype, 0, 1e5); };
    const ir::ValueId x = rig.input(numbers({3, 7, 29}));
    for (const ir::ValueId right :
         {rig.b.constant(numbers({1, 29, 37})), rig.input(numbers({3, 29, 1})),
          rig.b.transpose(rig.input(numbers({3, 33, 29})), {0, 2, 1})}) {
      rig.check(rig.b.add(ir::MatMul{}, {x, right}), {.with = "matmul typed", .tolerance = 1e-14});
    }
  }
}

}  // namespace

}  // namespace offramp::cpu
