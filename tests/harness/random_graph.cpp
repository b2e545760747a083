#include "harness/random_graph.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"

namespace offramp::testing {
namespace {

using namespace ir;
using enum BinaryKind;

/// Every value has rank 4, the open batch first, and constant sizes after it.
class Grower {
 public:
  explicit Grower(TestGraph& graph) : g_(&graph) {
    const Dim batch = graph.symbol("batch", {2, 1, 3});
    const Dims shape = {batch, 1 + draw(20), 2 + draw(6), 2 + draw(6)};
    pool_ = {graph.input(shape), graph.input(shape)};
  }

  void grow() {
    static constexpr auto moves = std::to_array<ValueId (Grower::*)(ValueId)>(
        {&Grower::activate, &Grower::combine, &Grower::combine, &Grower::scale_channels,
         &Grower::convolve, &Grower::convolve, &Grower::pad, &Grower::pool, &Grower::project,
         &Grower::transpose, &Grower::reshape, &Grower::slice, &Grower::concat, &Grower::gelu,
         &Grower::silu, &Grower::normalise, &Grower::attend});
    const ValueId x = draw(3) == 0 ? any() : pool_.back();
    pool_.push_back((this->*moves[draw(moves.size())])(x));
  }

  void grow_sensitive() {
    static constexpr auto moves = std::to_array<ValueId (Grower::*)(ValueId)>(
        {&Grower::attend_with_masks, &Grower::attend_with_masks, &Grower::clear_nan,
         &Grower::floored_log, &Grower::reveal_sign});
    pool_.push_back((this->*moves[draw(moves.size())])(any()));
  }

  void finish() {
    g_->output(pool_.back());
    for (int i = 0; i < 3; ++i) {
      g_->output(any());
    }
  }

 private:
  std::int64_t draw(std::int64_t count) { return g_->random()() % count; }
  ValueId any() { return pool_[draw(pool_.size())]; }
  std::int64_t size(ValueId x, int axis) const { return g_->shape(x)[axis].value(); }
  int inner_axis() { return 1 + static_cast<int>(draw(3)); }
  ValueId apply(BinaryKind kind, ValueId a, ValueId b) { return g_->add(Binary{kind}, {a, b}); }
  ValueId apply(BinaryKind kind, ValueId a, double b) { return apply(kind, a, g_->scalar(b)); }

  /// Any value of the same shape, which may be `x` itself.
  ValueId peer(ValueId x) {
    ValueIds peers = pool_;
    std::erase_if(peers, [&](ValueId other) { return g_->shape(other) != g_->shape(x); });
    return peers[draw(peers.size())];
  }

  ValueId activate(ValueId x) {
    return draw(2) == 0 ? g_->add(Activation{ActivationKind::Relu}, {x})
                        : g_->add(Unary{UnaryKind::Tanh}, {x});
  }

  ValueId combine(ValueId x) {
    const ValueId other =
        draw(3) == 0 ? g_->add(Reduce{ReduceKind::Mean, {inner_axis()}}, {peer(x)}) : peer(x);
    return apply(draw(2) == 0 ? Add : Max, x, other);
  }

  ValueId scale_channels(ValueId x) {
    // Half the time the vector lies along the last axis, and must not be taken for a bias.
    const Shape shape = draw(2) == 0 ? Shape{size(x, 1), 1, 1} : Shape{size(x, 3)};
    return apply(Add, apply(Mul, x, g_->weight(shape)), g_->weight(shape));
  }

  ValueId convolve(ValueId x) {
    switch (draw(3)) {
      case 0: return conv(*g_, x, 1 + draw(40), square(1));
      case 1: return conv(*g_, x, 1 + draw(20), square(3, 1 + draw(2), 1));
      default: return conv(*g_, x, size(x, 1), square(3, 1, 1), size(x, 1));
    }
  }

  ValueId pad(ValueId x) {
    return g_->add(Pad{PadMode::Constant, {0, draw(4) / 3, draw(2), 1}, {0, 0, 1, 0}},
                   {x, g_->scalar(draw(3) == 0 ? 1 : 0)});
  }

  ValueId pool(ValueId x) {
    return g_->add(Pool{draw(2) == 0 ? PoolKind::Max : PoolKind::Average, square(3, 2, 1)}, {x});
  }

  ValueId project(ValueId x) { return linear(*g_, x, 1 + draw(12)); }

  ValueId transpose(ValueId x) {
    AxisOrder order = row_major(4);
    std::swap(order[inner_axis()], order[inner_axis()]);
    std::swap(order[inner_axis()], order[inner_axis()]);
    return g_->add(Transpose{order}, {x});
  }

  ValueId reshape(ValueId x) {
    Dims shape = g_->shape(x);
    std::swap(shape[inner_axis()], shape[inner_axis()]);
    return g_->add(Reshape{shape}, {x});
  }

  ValueId slice(ValueId x) {
    Slice op{Dims(4, 0), {1, 1, 1, 1}, g_->shape(x)};
    const int axis = inner_axis();
    const std::int64_t length = 1 + draw(size(x, axis));
    op.sizes[axis] = length;
    op.steps[axis] = draw(2) == 0 ? 1 : -1;
    op.starts[axis] = draw(size(x, axis) - length + 1) + (op.steps[axis] < 0 ? length - 1 : 0);
    return g_->add(std::move(op), {x});
  }

  ValueId concat(ValueId x) {
    const int axis = inner_axis();
    return size(x, axis) > 20 ? slice(x) : g_->add(Concat{axis}, {peer(x), x});
  }

  /// Lets a value from inside a pattern escape now and then, which must stop a fusion.
  ValueId leak(ValueId value) {
    if (draw(8) == 0) {
      g_->output(value);
    }
    return value;
  }

  ValueId gelu(ValueId x) {
    const ValueId erf = g_->add(Unary{UnaryKind::Erf}, {apply(Div, x, std::numbers::sqrt2)});
    return apply(Mul, leak(apply(Mul, x, leak(apply(Add, erf, 1)))), draw(4) == 0 ? 0.4 : 0.5);
  }

  ValueId silu(ValueId x) {
    return apply(Mul, leak(g_->add(Unary{UnaryKind::Sigmoid}, {x})), draw(3) == 0 ? peer(x) : x);
  }

  ValueId normalise(ValueId x) {
    const int axis = draw(3) == 0 ? inner_axis() : 3;
    const auto mean = [&](ValueId of) { return g_->add(Reduce{ReduceKind::Mean, {axis}}, {of}); };
    const ValueId centred = draw(3) == 0 ? x : leak(apply(Sub, x, mean(x)));
    const ValueId spread =
        g_->add(Unary{UnaryKind::Sqrt}, {apply(Add, mean(apply(Pow, centred, 2)), 0.1)});
    return scale_channels(leak(apply(Div, centred, spread)));
  }

  ValueId attend(ValueId x) {
    const ValueId keys = g_->add(Transpose{{0, 1, 3, 2}}, {peer(x)});
    ValueId scores = apply(Div, g_->add(MatMul{}, {x, keys}), 8);
    if (draw(2) == 0) {
      scores = leak(apply(Add, scores, g_->weight({size(x, 2)})));
    }
    return g_->add(MatMul{}, {leak(g_->add(Softmax{draw(4) == 0 ? 2 : 3}, {scores})), peer(x)});
  }

  ValueId clear_nan(ValueId x) {
    return g_->add(Select{}, {g_->add(Unary{UnaryKind::IsNan}, {x}), g_->scalar(0), x});
  }

  ValueId attend_with_masks(ValueId x) {
    constexpr std::array fills = {-HUGE_VAL, -3e38, -1e4};
    const Shape square = {size(x, 2), size(x, 2)};
    const ValueId keys = g_->add(Transpose{{0, 1, 3, 2}}, {peer(x)});
    ValueId scores = g_->add(MatMul{}, {apply(Mul, x, 0.25), keys});
    if (draw(4) != 0) {
      ValueIds inputs = {g_->weight(square, DType::Bool), scores, g_->scalar(fills[draw(3)])};
      std::swap(inputs[1], inputs[1 + draw(2)]);
      scores = g_->add(Select{}, inputs);
    }
    if (draw(2) == 0) {
      scores = apply(Add, scores, g_->weight(square));
    }
    const ValueId weights = g_->add(Softmax{3}, {scores});
    return g_->add(MatMul{}, {draw(2) == 0 ? clear_nan(weights) : weights, peer(x)});
  }

  /// As a spectrogram's, whose floor is the smallest float.
  ValueId floored_log(ValueId x) {
    const ValueId empty = apply(Min, apply(Mul, project(x), 0), 0);
    return g_->add(Unary{UnaryKind::Log}, {apply(draw(2) == 0 ? Max : Add, empty, 1e-45)});
  }

  /// Of an input, since the sign of a computed value may hang on its rounding. The weights keep
  /// huge scores from tying later on, which would leave a softmax to rounding too.
  ValueId reveal_sign(ValueId /*x*/) {
    const ValueId x = pool_[draw(2)];
    return draw(2) == 0
               ? apply(Mul, g_->add(Unary{UnaryKind::Sign}, {x}),
                       g_->weight({size(x, 2), size(x, 3)}))
               : g_->add(Unary{UnaryKind::Tanh}, {apply(Div, g_->scalar(1), apply(Add, x, 0))});
  }

  TestGraph* g_;
  ValueIds pool_;
};

}  // namespace

TestGraph random_graph(std::uint64_t seed, int steps) {
  TestGraph graph(seed);
  Grower grower(graph);
  for (int i = 0; i < steps; ++i) {
    grower.grow();
  }
  grower.finish();
  return graph;
}

TestGraph random_graph_with(std::vector<double> extremes, std::uint64_t seed) {
  // In a long graph, NaN would reach every element.
  constexpr int steps = 6;
  TestGraph graph(seed);
  graph.plant(std::move(extremes));
  Grower grower(graph);
  for (int i = 0; i < steps; ++i) {
    if (i % 3 == 1) {
      grower.grow_sensitive();
    } else {
      grower.grow();
    }
  }
  grower.finish();
  return graph;
}

}  // namespace offramp::testing
