#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/views.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

ValueId relu(TestGraph& g, ValueId x) {
  return g.add(Activation{ActivationKind::Relu}, {x});
}

void conv_geometries(TestGraph& g) {
  const ValueId x = g.input({2, 13, 9, 11});
  g.output(conv(g, x, 21, square(1)));
  g.output(conv(g, x, 5, square(1, 2)));
  g.output(conv(g, x, 17, square(3, 1, 1)));
  g.output(conv(g, x, 7, square(3, 2, 2, 2)));
  g.output(conv(g, x, 1, {{2, 5}, {1, 3}, {1, 1}, {0, 3}, {1, 0}}));
}

void conv_stem(TestGraph& g) {
  const ValueId x = g.input({g.symbol("n", {1, 2, 0}), 3, g.symbol("h", {17, 8}), 20});
  g.output(g.add(Pool{PoolKind::Max, square(3, 2, 1)}, {relu(g, conv(g, x, 24, square(7, 2, 3)))}));
}

void conv_groups(TestGraph& g) {
  const ValueId x = g.input({2, 18, 7, 10});
  g.output(conv(g, x, 12, square(3, 1, 1), 3));
  g.output(conv(g, x, 18, square(3, 1, 1), 18));
  g.output(conv(g, x, 18, square(5, 2, 2), 18));
  g.output(conv(g, x, 18, square(3, 1, 2, 2), 18));
  g.output(conv(g, x, 36, square(3, 2, 0), 18));
}

void conv_of_other_ranks(TestGraph& g) {
  g.output(conv(g, g.input({2, 6, g.symbol("t", {31, 5})}), 10, {{5}, {2}, {1}, {2}, {1}}));
  g.output(conv(g, g.input({1, 4, 4, 5, 6}), 6,
                {{3, 3, 2}, {1, 2, 1}, {1, 1, 1}, {1, 1, 0}, {1, 1, 0}}));
}

void conv_with_computed_weights(TestGraph& g) {
  g.output(
      g.add(Conv{square(3, 1, 1)}, {g.input({1, 5, 6, 6}), g.input({7, 5, 3, 3}), g.input({7})}));
}

void residual_block(TestGraph& g) {
  const ValueId x = relu(g, conv(g, g.input({1, 8, 14, 13}), 48, square(1)));
  const ValueId narrow = relu(g, conv(g, x, 32, square(1)));
  const ValueId wide = conv(g, relu(g, conv(g, narrow, 32, square(3, 1, 1))), 48, square(1));
  g.output(relu(g, g.add(Binary{BinaryKind::Add}, {wide, x})));
}

void mobile_block(TestGraph& g) {
  const ValueId x = g.input({2, 8, 12, 9});
  const ValueId wide = g.add(Activation{ActivationKind::Clip, 0, 6}, {conv(g, x, 40, square(1))});
  const ValueId mixed =
      g.add(Activation{ActivationKind::Silu}, {conv(g, wide, 40, square(3, 1, 1), 40)});
  const ValueId squeezed = g.add(Reduce{ReduceKind::Mean, {2, 3}}, {mixed});
  const ValueId gate = g.add(Unary{UnaryKind::Sigmoid}, {conv(g, squeezed, 40, square(1))});
  const ValueId gated = g.add(Binary{BinaryKind::Mul}, {mixed, gate});
  g.output(g.add(Binary{BinaryKind::Add}, {conv(g, gated, 8, square(1)), x}));
}

void convs_into_concat(TestGraph& g) {
  const ValueId x = g.input({2, 6, 5, 7});
  const ValueId left = relu(g, conv(g, x, 11, square(1)));
  const ValueId joined = g.add(Concat{1}, {left, conv(g, left, 5, square(3, 1, 1)), x});
  const ValueId head = conv(g, g.builder().narrow(joined, 1, 3, 16), 4, square(1));
  g.output(g.add(Reshape{{2, 35, 4}}, {g.add(Transpose{{0, 2, 3, 1}}, {head})}));
  g.output(joined);
}

void conv_transpose(TestGraph& g) {
  const ValueId x = g.input({2, 6, 4, 5});
  g.output(g.add(ConvTranspose{square(2, 2)}, {x, g.weight({6, 9, 2, 2}), g.weight({9})}));
  g.output(g.add(ConvTranspose{{{3, 3}, {2, 2}, {1, 1}, {1, 0}, {0, -1}}, 2},
                 {x, g.weight({6, 4, 3, 3})}));
}

void pools(TestGraph& g) {
  using enum PoolKind;
  const ValueId x = g.input({2, 19, g.symbol("h", {8, 9}), 10}, DType::Float32, {-3, -1});
  g.output(g.add(Pool{Max, square(2, 2)}, {x}));
  g.output(g.add(Pool{Max, square(3, 2, 1), true}, {x}));
  g.output(g.add(Pool{Max, square(2, 1, 1, 2)}, {x}));
  g.output(g.add(Pool{Average, square(3, 1, 1)}, {x}));
  g.output(g.add(Pool{Average, square(3, 2, 1), true, true}, {x}));
  g.output(g.add(Pool{Sum, {{4}, {3}, {1}, {0}, {2}}}, {g.input({1, 3, 20})}));
  const ValueId low = g.input({1, 8, g.symbol("rows", {2, 7}), 10}, DType::Float32, {-3, -1});
  const Window taller{{3, 2}, {3, 2}, {1, 1}, {0, 0}, {0, 0}};
  g.output(g.add(Pool{Max, taller}, {low}));
  g.output(g.add(Pool{Average, taller, false, true}, {conv(g, low, 8, square(3, 1, 1), 8)}));
}

}  // namespace

Cases convolution_cases() {
  return {{"conv_geometries", conv_geometries},
          {"conv_stem", conv_stem},
          {"conv_groups", conv_groups},
          {"conv_of_other_ranks", conv_of_other_ranks},
          {"conv_with_computed_weights", conv_with_computed_weights},
          {"residual_block", residual_block},
          {"mobile_block", mobile_block},
          {"convs_into_concat", convs_into_concat},
          {"conv_transpose", conv_transpose},
          {"pools", pools}};
}

}  // namespace offramp::testing
