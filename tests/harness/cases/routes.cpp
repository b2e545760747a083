#include "harness/cases.hpp"

#include <algorithm>
#include <limits>

#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"

namespace offramp::testing {
namespace {

using ir::ActivationKind;
using ir::BinaryKind;
using ir::ValueId;

ValueId activate(TestGraph& g, ActivationKind kind, ValueId x) {
  return g.add(ir::Activation{kind}, {x});
}

ValueId sum(TestGraph& g, ValueId a, ValueId b) {
  return g.add(ir::Binary{BinaryKind::Add}, {a, b});
}

void bottleneck(TestGraph& g) {
  const auto relu = [&](ValueId x) { return activate(g, ActivationKind::Relu, x); };
  const ValueId x = relu(conv(g, g.input({2, 3, 21, 17}), 136, square(7, 2, 3)));
  const ValueId y = relu(sum(g, conv(g, x, 136, square(3, 1, 1)), x));
  const ValueId z = relu(sum(g, conv(g, y, 136, square(1)), y));
  g.output(conv(g, z, 10, square(1, 2)));
}

void uneven_windows(TestGraph& g) {
  const ValueId x = g.input({g.symbol("batch", {1, 3}), 24, 13, 11});
  const ValueId wide = conv(g, x, 40, {{2, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 1}});
  const ValueId grouped = conv(g, x, 12, {{2, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 1}}, 3);
  const ValueId both = g.add(ir::Concat{1}, {grouped, activate(g, ActivationKind::Silu, wide)});
  g.output(conv(g, both, 7, square(1)));
  g.output(conv(g, g.input({1, 16, 3, 3}), 8, square(3)));
}

void other_ranks(TestGraph& g) {
  g.output(conv(g, g.input({2, 16, 50}), 24, {{3}, {2}, {1}, {1}, {1}}));
  g.output(conv(g, g.input({1, 8, 5, 6, 7}), 8,
                {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}}));
  const ir::Window doubling = {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {0, 0}};
  g.output(g.add(ir::ConvTranspose{doubling},
                 {g.input({2, 16, 6, 5}), g.weight({16, 8, 3, 3}), g.weight({8})}));
}

/// Each layer reads a part of one Concat, whose channels fill no whole step.
void dense_block(TestGraph& g) {
  ir::ValueIds parts = {
      conv(g, g.input({2, 16, g.symbol("height", {19, 8}), 35}), 64, square(3, 1, 1))};
  for (const ir::Window& window : {square(3, 1, 1), square(1), square(3, 1, 2, 2)}) {
    const ValueId grown = conv(g, g.builder().concat(parts, 1), 40, window);
    parts.push_back(activate(g, ActivationKind::Relu, grown));
  }
  g.output(conv(g, g.builder().concat(parts, 1), 264, {{2, 3}, {1, 1}, {1, 1}, {0, 0}, {1, 1}}));
}

void sound_and_video(TestGraph& g) {
  const ValueId sound = conv(g, g.input({2, 1, 1503}), 96, {{10}, {5}, {1}, {0}, {0}});
  g.output(conv(g, sound, 24, {{7}, {1}, {3}, {9}, {9}}));
  g.output(conv(g, sound, 72, {{8}, {1}, {1}, {4}, {3}}, 2));
  const ValueId frames = conv(g, g.input({1, 3, 5, 18, 11}), 45,
                              {{1, 3, 3}, {1, 2, 2}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}});
  g.output(conv(g, activate(g, ActivationKind::Silu, frames), 16,
                {{3, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 0, 0}, {1, 0, 0}}));
}

/// Rolls a map of tokens, and cuts it into windows.
void shifted_windows(TestGraph& g) {
  ir::Builder b = g.builder();
  ValueId x = linear(g, g.input({2, 6, 4, 16}), 24);
  for (const int axis : {1, 2}) {
    const Dim size = b.shape(x)[axis];
    x = b.concat({b.narrow(x, axis, 1, size - 1), b.narrow(x, axis, 0, 1)}, axis);
  }
  x = b.reshape(b.transpose(b.reshape(x, {2, 2, 3, 2, 2, 24}), {0, 1, 3, 2, 4, 5}), {8, 6, 24});
  g.output(linear(g, x, 8));
  const ValueId y = g.input({5, 6, 8});
  const auto alternate = [&](int first) {
    return g.add(ir::Slice{{0, first, 0}, {1, 2, 1}, {5, 3, 8}}, {y});
  };
  g.output(b.concat({alternate(1), alternate(0)}, 2));
}

void depthwise(TestGraph& g) {
  const ValueId x = conv(g, g.input({3, 8, 56, 56}), 64, square(1));
  const ValueId y = activate(g, ActivationKind::Silu, conv(g, x, 64, square(3, 1, 1), 64));
  g.output(g.add(ir::Reduce{ir::ReduceKind::Mean, {2, 3}}, {y}));
  g.output(conv(g, g.input({2, 96, 28, 28}), 96, square(7, 1, 3), 96));
  g.output(g.add(ir::Pool{ir::PoolKind::Max, square(3, 2, 1)}, {y}));
}

void feed_forward(TestGraph& g) {
  const ValueId x =
      g.add(ir::Norm{2, 1e-5}, {g.input({2, 67, 72}), g.weight({72}), g.weight({72})});
  const ValueId hidden = activate(g, ActivationKind::Gelu, linear(g, x, 1032));
  g.output(g.add(ir::Norm{2, 1e-5}, {sum(g, linear(g, hidden, 72), x)}));
}

void batched_products(TestGraph& g) {
  const ValueId a = g.input({3, 2, 33, 40});
  const ValueId b = g.builder().transpose(g.input({3, 1, 24, 40}), {0, 1, 3, 2});
  g.output(g.add(ir::MatMul{}, {a, b}));
  g.output(g.add(ir::MatMul{}, {g.weight({17, 33}), a}));
}

void self_attention(TestGraph& g) {
  const Dim tokens = g.symbol("tokens", {197, 64, 5});
  const ValueId x = g.input({2, tokens, 64});
  const auto heads = [&] {
    ir::Builder builder = g.builder();
    return builder.transpose(builder.reshape(linear(g, x, 120), {2, tokens, 3, 40}), {0, 2, 1, 3});
  };
  const ValueId mask = g.input({2, 1, 1, tokens}, DType::Float32, {-4, 0});
  g.output(g.add(ir::Attention{0.5}, {heads(), heads(), heads(), mask}));
}

/// As PyTorch's MultiheadAttention exports it: the sequence first, and batch and heads on one axis.
void sequence_first_attention(TestGraph& g) {
  const Dim batch = g.symbol("batch", {3, 1});
  const ValueId x = g.input({batch, 50, 64});
  ir::Builder b = g.builder();
  const ValueId turned = b.transpose(g.add(ir::Norm{2, 1e-5}, {x}), {1, 0, 2});
  const auto heads = [&] {
    const ValueId merged = b.reshape(linear(g, turned, 64), {50, batch * 2, 32});
    return b.reshape(b.transpose(merged, {1, 0, 2}), {batch, 2, 50, 32});
  };
  const ValueId mixed = g.add(ir::Attention{0.25}, {heads(), heads(), heads()});
  const ValueId rows = b.reshape(b.transpose(mixed, {2, 0, 1, 3}), {batch * 50, 64});
  const ValueId back = b.transpose(b.reshape(linear(g, rows, 64), {50, batch, 64}), {1, 0, 2});
  g.output(g.add(ir::Softmax{2}, {sum(g, back, x)}));
}

/// The first sample has every key masked, and the second all but three.
ValueId lowest_float_mask(TestGraph& g, std::int64_t keys) {
  std::vector<float> mask(2 * keys, std::numeric_limits<float>::lowest());
  std::fill_n(mask.end() - 4, 3, 0.0F);
  return g.input(Tensor::of({2, 1, 1, keys}, mask));
}

void masked_attention(TestGraph& g) {
  g.output(g.add(ir::Attention{0.125}, {g.input({2, 4, 9, 64}), g.input({2, 2, 70, 64}),
                                        g.input({2, 2, 70, 128}), lowest_float_mask(g, 70)}));
}

void head_sizes(TestGraph& g) {
  for (const std::int64_t size : {15, 80, 160, 256}) {
    const auto heads = [&](std::int64_t tokens) { return g.input({1, 2, tokens, size}); };
    g.output(g.add(ir::Attention{2 / std::sqrt(size)}, {heads(83), heads(150), heads(150)}));
  }
}

void masked_scores(TestGraph& g) {
  const ValueId scores = sum(g, linear(g, g.input({2, 2, 9, 16}), 24), lowest_float_mask(g, 24));
  g.output(g.add(ir::Softmax{3}, {scores}));
  g.output(g.add(ir::Softmax{3}, {g.builder().binary(BinaryKind::Max, scores, -1e30)}));
}

void long_rows(TestGraph& g) {
  const Dim length = g.symbol("length", {40000, 1031, 96});
  const ValueId x = g.input({3, length});
  g.output(g.add(ir::Softmax{1}, {x}));
  g.output(g.add(ir::ArgReduce{ir::ReduceKind::Max, 1}, {x}));
  g.output(g.add(ir::Cumulative{ir::ReduceKind::Sum, 1, true, true},
                 {g.input({2, 1100}, DType::Int32, {-9, 9})}));
  g.output(g.add(ir::Softmax{0}, {g.input({length, 12})}));
}

}  // namespace

Cases route_cases() {
  return {{"bottleneck", bottleneck},
          {"uneven_windows", uneven_windows},
          {"other_ranks", other_ranks},
          {"dense_block", dense_block},
          {"sound_and_video", sound_and_video},
          {"shifted_windows", shifted_windows},
          {"head_sizes", head_sizes},
          {"depthwise", depthwise},
          {"feed_forward", feed_forward},
          {"batched_products", batched_products},
          {"self_attention", self_attention},
          {"sequence_first_attention", sequence_first_attention},
          {"masked_attention", masked_attention},
          {"masked_scores", masked_scores},
          {"long_rows", long_rows}};
}

}  // namespace offramp::testing
