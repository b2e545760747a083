// Each pattern must be recognised, must keep its result, and must be left alone when it only looks
// like the real thing.

#include <limits>
#include <numbers>

#include "harness/compare.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "passes/simplify.hpp"
#include "support/format.hpp"

namespace offramp::testing {
namespace {

using namespace ir;
using enum BinaryKind;

class Passes : public ::testing::Test {
 protected:
  ValueId apply(BinaryKind kind, ValueId a, ValueId b) { return g.add(Binary{kind}, {a, b}); }
  ValueId apply(BinaryKind kind, ValueId a, double b) { return apply(kind, a, g.scalar(b)); }
  ValueId apply(UnaryKind kind, ValueId a) { return g.add(Unary{kind}, {a}); }
  ValueId mean(ValueId x, int axis) { return g.add(Reduce{ReduceKind::Mean, {axis}}, {x}); }
  ValueId batch_norm(ValueId x) {
    return apply(Add, apply(Mul, x, g.weight({6, 1, 1})), g.weight({6, 1, 1}));
  }

  /// Simplifies the graph that ends in `result`, checks its results, and lists the ops that remain.
  std::string ops(ValueId result) {
    g.output(result);
    simplified = g.graph();
    passes::simplify(simplified);
    expect_matches_reference(*compile(simplified, {.devices = {"reference"}}), g, 1e-5);
    std::vector<std::string_view> names;
    for (const NodeId id : simplified.nodes()) {
      const Op& op = simplified.node(id).op;
      names.push_back(op.is<Activation>() ? to_string(op.as<Activation>()->kind) : op.name());
    }
    return join(names, " ");
  }

  TestGraph g;
  Graph simplified;
};

TEST_F(Passes, FoldConstantsAndDropDeadCode) {
  const ValueId x = g.input({100, 100});
  apply(UnaryKind::Exp, x);
  EXPECT_EQ(ops(apply(Add, x, apply(UnaryKind::Tanh, g.weight({100, 100})))), "Binary");
}

TEST_F(Passes, KeepDequantizeOnWeights) {
  const ValueId weights =
      g.add(Dequantize{DType::Float32}, {g.weight({4, 4}, DType::Int8, {-9, 9}), g.scalar(0.1)});
  EXPECT_EQ(ops(g.add(MatMul{}, {g.input({2, 4}), weights})), "Dequantize MatMul");
}

TEST_F(Passes, ShapeArithmeticLeavesNoNodes) {
  const ValueId x = g.input({g.symbol("n", {2, 5}), 6});
  Builder b = g.builder();
  const ValueId rows = b.add(Gather{0}, {b.dim_values(g.shape(x)), b.dim_values({0})});
  const ValueId target = b.concat({b.binary(Mul, rows, 3), b.dim_values({2})}, 0);
  EXPECT_EQ(ops(b.reshape(x, *b.known_dims(target))), "Reshape");
}

TEST_F(Passes, CancelMovesAndNeutralOperands) {
  const ValueId x = g.input({2, 3, 4});
  const ValueId back = g.add(Transpose{{1, 2, 0}}, {g.add(Transpose{{2, 0, 1}}, {x})});
  const ValueId same = g.add(Reshape{{2, 3, 4}}, {g.add(Reshape{{24}}, {back})});
  const ValueId whole = g.add(Concat{0}, {same, g.weight({0, 3, 4})});
  EXPECT_EQ(ops(apply(UnaryKind::Exp, apply(Sub, apply(Mul, whole, 1), 0))), "Unary");
}

TEST_F(Passes, KeepAZeroThatDecidesTheSignOfAnInfinity) {
  const ValueId x = g.input(Tensor::of<float>({2}, {-0.0F, 1}));
  EXPECT_EQ(ops(apply(UnaryKind::Reciprocal, apply(Add, x, 0))), "Binary Unary");
}

TEST_F(Passes, MergeEqualNodesButNotDifferentOnes) {
  const ValueId x = g.input({5});
  const ValueId twice = apply(Add, apply(Mul, x, 2), apply(Mul, x, 2));
  EXPECT_EQ(ops(apply(Sub, twice, apply(Mul, x, 3))), "Binary Binary Binary Binary");
}

TEST_F(Passes, FoldPaddingAndBatchNormIntoConv) {
  const ValueId padded =
      g.add(Pad{PadMode::Constant, {0, 0, 1, 0}, {0, 0, 2, 1}}, {g.input({1, 3, 5, 5})});
  EXPECT_EQ(ops(batch_norm(conv(g, padded, 6, square(3)))), "Conv");
  const Sources& sources = simplified.node(NodeId{0}).sources;
  EXPECT_EQ(sources.size(), 4U);
}

TEST_F(Passes, DoNotFoldAScaleThatWouldOverflowTheWeights) {
  const ValueId x = g.input({1, 3, 5, 5}, DType::Float32, {0, 1e-30});
  const ValueId y = g.add(Conv{square(1)}, {x, g.weight({6, 3, 1, 1}, DType::Float32, {0, 1e20})});
  EXPECT_EQ(ops(apply(Mul, y, 1e30)), "Conv Binary");
}

TEST_F(Passes, DoNotFoldBatchNormAcrossAnActivation) {
  const ValueId y = conv(g, g.input({1, 3, 5, 5}), 6, square(3));
  EXPECT_EQ(ops(batch_norm(g.add(Activation{ActivationKind::Relu}, {y}))),
            "Conv Relu Binary Binary");
}

TEST_F(Passes, DoNotTakeARowVectorForABias) {
  EXPECT_EQ(ops(apply(Add, conv(g, g.input({1, 3, 6, 6}), 6, square(1)), g.weight({6}))),
            "Conv Binary");
}

TEST_F(Passes, RaiseGelu) {
  const ValueId x = g.input({40}, DType::Float32, {-4, 4});
  const ValueId gate = apply(Add, apply(UnaryKind::Erf, apply(Div, x, std::numbers::sqrt2)), 1);
  EXPECT_EQ(ops(apply(Mul, apply(Mul, x, 0.5), gate)), "Gelu");
}

TEST_F(Passes, RaiseTheTanhFormOfGelu) {
  const ValueId x = g.input({40}, DType::Float32, {-4, 4});
  const ValueId inner =
      apply(Mul, apply(Add, x, apply(Mul, apply(Pow, x, 3), 0.044715)), 0.7978846);
  const ValueId gate = apply(Mul, apply(Add, apply(UnaryKind::Tanh, inner), 1), 0.5);
  EXPECT_EQ(ops(apply(Mul, gate, x)), "GeluTanh");
}

TEST_F(Passes, RaiseSiluAndHardSwish) {
  const ValueId x = g.input({40}, DType::Float32, {-5, 5});
  const ValueId silu = apply(Mul, x, apply(UnaryKind::Sigmoid, x));
  const ValueId gate = g.add(Activation{ActivationKind::Clip, 0, 6}, {apply(Add, silu, 3)});
  EXPECT_EQ(ops(apply(Div, apply(Mul, silu, gate), 6)), "Silu HardSwish");
}

TEST_F(Passes, RaiseLayerNormWithItsScaleAndBias) {
  const ValueId x = g.input({g.symbol("n", {3, 1}), 16});
  const ValueId variance = mean(apply(Pow, apply(Sub, x, mean(x, 1)), 2), 1);
  const ValueId normed =
      apply(Div, apply(Sub, x, mean(x, 1)), apply(UnaryKind::Sqrt, apply(Add, variance, 1e-5)));
  EXPECT_EQ(ops(apply(Add, apply(Mul, g.weight({16}), normed), g.weight({16}))), "Norm");
}

TEST_F(Passes, RaiseRmsNorm) {
  const ValueId x = g.input({3, 16});
  const ValueId root = apply(UnaryKind::Sqrt, apply(Add, mean(apply(Mul, x, x), 1), 1e-6));
  EXPECT_EQ(ops(apply(Mul, x, apply(Div, g.scalar(1), root))), "Norm");
}

TEST_F(Passes, RaiseAttentionAsPyTorchExportsIt) {
  const Dims shape = {2, 3, g.symbol("n", {5, 2}), 8};
  const ValueId keys = apply(Mul, g.add(Transpose{{0, 1, 3, 2}}, {g.input(shape)}), 0.6);
  const ValueId scores = g.add(MatMul{}, {apply(Mul, g.input(shape), 0.6), keys});
  const ValueId weights = g.add(Softmax{3}, {apply(Add, scores, g.input({2, 1, 1, shape[2]}))});
  const ValueId cleared = g.add(Select{}, {apply(UnaryKind::IsNan, weights), g.scalar(0), weights});
  EXPECT_EQ(ops(g.add(MatMul{}, {cleared, g.input(shape)})), "Attention");
}

TEST_F(Passes, RaiseAttentionWithAFilledMask) {
  const ValueId scores = apply(Div, g.add(MatMul{}, {g.input({3, 5, 8}), g.input({3, 8, 5})}), 3);
  const ValueId masked = g.add(Select{}, {g.weight({5, 5}, DType::Bool), scores,
                                          g.scalar(std::numeric_limits<float>::lowest())});
  EXPECT_EQ(ops(g.add(MatMul{}, {g.add(Softmax{2}, {masked}), g.input({3, 5, 8})})),
            "Reshape Reshape Transpose Reshape Attention Reshape");
}

TEST_F(Passes, RaiseAttentionWithAMaskForEachWindow) {
  const ValueId scores = g.add(MatMul{}, {g.input({6, 2, 5, 8}), g.input({6, 2, 8, 5})});
  const ValueId masked =
      apply(Add, g.add(Reshape{{2, 3, 2, 5, 5}}, {scores}), g.weight({1, 3, 1, 5, 5}));
  const ValueId weights = g.add(Softmax{3}, {g.add(Reshape{{6, 2, 5, 5}}, {masked})});
  EXPECT_EQ(ops(g.add(MatMul{}, {weights, g.input({6, 2, 5, 8})})), "Transpose Attention");
}

TEST_F(Passes, RaiseAttentionWithAScaleBeforeTheHeadsAreSplit) {
  const ValueId queries = g.add(Reshape{{1, 2, 5, 8}}, {apply(Mul, g.input({10, 8}), 0.3)});
  const ValueId scores = g.add(MatMul{}, {queries, g.input({1, 2, 8, 5})});
  const std::string left =
      ops(g.add(MatMul{}, {g.add(Softmax{3}, {scores}), g.input({1, 2, 5, 8})}));
  EXPECT_EQ(left.find("Binary"), std::string::npos) << left;
}

TEST_F(Passes, LeaveAScaleThatKeepsAttentionFromOverflowing) {
  const auto huge = [&](const Dims& shape) {
    return g.input(shape, DType::Float32, {-1e25, 1e25});
  };
  const ValueId keys = apply(Mul, huge({1, 1, 8, 5}), 1e-25);
  const ValueId scores = g.add(MatMul{}, {apply(Mul, huge({1, 1, 5, 8}), 1e-25), keys});
  EXPECT_EQ(ops(g.add(MatMul{}, {g.add(Softmax{3}, {scores}), g.input({1, 1, 5, 8})})),
            "Binary Binary Transpose Attention");
}

TEST(Verifier, FindsAWrongType) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::Float32, {4}});
  graph.add_inferred_node({Unary{UnaryKind::Exp}, {x}}, {{DType::Float32, {5}}});
  EXPECT_THROW(verify(graph), Error);
}

TEST(Verifier, FindsAValueThatIsReadBeforeItIsMade) {
  Graph graph;
  Builder builder(graph);
  const ValueId x = graph.add_input("x", {DType::Float32, {4}});
  builder.unary(UnaryKind::Exp, x);
  graph.replace_uses(x, builder.unary(UnaryKind::Neg, graph.add_input("y", graph.type(x))));
  EXPECT_THROW(verify(graph), Error);
}

}  // namespace
}  // namespace offramp::testing
