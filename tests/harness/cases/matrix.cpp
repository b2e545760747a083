#include <limits>

#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/views.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void matmul_with_weights(TestGraph& g) {
  const ValueId x = g.input({g.symbol("rows", {15, 1, 0, 33}), 45});
  g.output(linear(g, x, 67));
  g.output(g.add(Activation{ActivationKind::Gelu}, {linear(g, x, 16)}));
  g.output(g.add(MatMul{}, {x, g.add(Transpose{{1, 0}}, {g.weight({130, 45})})}));
  g.output(g.add(MatMul{}, {g.weight({5, 45}), g.add(Transpose{{1, 0}}, {x})}));
}

void matmul_batches(TestGraph& g) {
  const ValueId a = g.input({2, 3, 7, 19});
  g.output(g.add(MatMul{}, {a, g.input({2, 3, 19, 21})}));
  g.output(g.add(MatMul{}, {a, g.input({3, 19, 1})}));
  g.output(g.add(MatMul{}, {g.input({2, 1, 5, 7}), a}));
  g.output(g.add(MatMul{}, {a, g.add(Transpose{{0, 1, 3, 2}}, {a})}));
  g.output(g.add(MatMul{}, {a, g.weight({3, 19, 6})}));
}

void matmul_over_nothing(TestGraph& g) {
  const Dim depth = g.symbol("k", {0, 3});
  const ValueId product = g.add(MatMul{}, {g.input({4, depth}), g.input({depth, 5})});
  g.output(g.add(Binary{BinaryKind::Add}, {product, g.weight({5})}));
}

void add_that_widens_a_product(TestGraph& g) {
  const ValueId product = g.add(MatMul{}, {g.input({3, 6}), g.weight({6, 1})});
  g.output(g.add(Binary{BinaryKind::Add}, {product, g.weight({2, 3, 5})}));
}

void attention(TestGraph& g) {
  const Dim keys = g.symbol("keys", {37, 1, 150});
  const ValueId q = g.input({2, 4, 9, 16});
  g.output(g.add(Attention{0.25}, {q, g.input({2, 4, keys, 16}), g.input({2, 4, keys, 16})}));
  g.output(g.add(Attention{0.5}, {q, g.input({2, 2, keys, 16}), g.input({2, 2, keys, 11}),
                                  g.input({1, 4, 9, keys})}));
}

/// One query sees some keys, and the other none.
void attention_with_mask(TestGraph& g, float hidden, ZeroRows zero_rows) {
  const Tensor mask = Tensor::of<float>({1, 1, 2, 3}, {0, hidden, 0, hidden, hidden, hidden});
  g.output(g.add(Attention{0.3, zero_rows}, {g.input({1, 2, 2, 32}), g.input({1, 2, 3, 32}),
                                             g.input({1, 2, 3, 32}), g.input(mask)}));
}

void attention_masks(TestGraph& g) {
  attention_with_mask(g, std::numeric_limits<float>::lowest(), ZeroRows::None);
  attention_with_mask(g, -std::numeric_limits<float>::infinity(), ZeroRows::Masked);
}

void transformer_layer(TestGraph& g) {
  const Dim batch = g.symbol("batch", {1, 3});
  const Dim tokens = g.symbol("tokens", {20, 7});
  const ValueId x = g.input({batch, tokens, 64});
  const auto heads = [&] {
    const ValueId split = g.add(Reshape{{batch, tokens, 2, 32}}, {linear(g, x, 64)});
    return g.add(Transpose{{0, 2, 1, 3}}, {split});
  };
  const auto add_and_norm = [&](ValueId a, ValueId b) {
    const ValueId sum = g.add(Binary{BinaryKind::Add}, {a, b});
    return g.add(Norm{2, 1e-12}, {sum, g.weight({64}), g.weight({64})});
  };
  const ValueId mixed =
      g.add(Attention{0.18}, {heads(), heads(), heads(), g.input({batch, 1, 1, tokens})});
  const ValueId merged =
      g.add(Reshape{{batch, tokens, 64}}, {g.add(Transpose{{0, 2, 1, 3}}, {mixed})});
  const ValueId attended = add_and_norm(linear(g, merged, 64), x);
  const ValueId hidden = g.add(Activation{ActivationKind::Gelu}, {linear(g, attended, 96)});
  g.output(add_and_norm(linear(g, hidden, 64), attended));
}

}  // namespace

Cases matrix_cases() {
  return {{"matmul_with_weights", matmul_with_weights},
          {"matmul_batches", matmul_batches},
          {"matmul_over_nothing", matmul_over_nothing},
          {"add_that_widens_a_product", add_that_widens_a_product},
          {"attention", attention},
          {"attention_masks", attention_masks},
          {"transformer_layer", transformer_layer}};
}

}  // namespace offramp::testing
