#include "formats/onnx/ops/ml_scores.hpp"

#include <cmath>
#include <numbers>

#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::onnx {
namespace {

/// Softmax in which a score of zero stays zero.
Wire softmax_keeping_zeros(Wire scores) {
  const Wire zero = scores.scalar(0);
  const Wire is_zero = scores.apply(UnaryKind::Abs) <= scores.scalar(1e-7);
  return where(is_zero, zero,
               where(is_zero, scores.scalar(-HUGE_VAL), scores).apply(ir::Softmax{1}));
}

/// Uses Winitzki's approximation of the inverse error function, as ONNX's reference does.
Wire probit(Wire chance) {
  constexpr double a = 0.147;
  const Wire x = (chance * 2) + -1;
  const Wire log = (x.scalar(1) - (x * x)).apply(UnaryKind::Log);
  const Wire v = (log * 0.5) + (2 / (std::numbers::pi * a));
  const Wire square = ((v * v) - (log * (1 / a))).apply(UnaryKind::Sqrt) - v;
  return x.apply(UnaryKind::Sign) * square.apply(UnaryKind::Sqrt) * std::numbers::sqrt2;
}

}  // namespace

PostTransform post_transform_of(const Node& node) {
  using enum PostTransform;
  return node.choice<PostTransform>("post_transform", {{"NONE", None},
                                                       {"SOFTMAX", Softmax},
                                                       {"LOGISTIC", Logistic},
                                                       {"SOFTMAX_ZERO", SoftmaxZero},
                                                       {"PROBIT", Probit}});
}

Wire transform_scores(Wire scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::Softmax: return scores.apply(ir::Softmax{1});
    case PostTransform::Logistic: return scores.apply(UnaryKind::Sigmoid);
    case PostTransform::SoftmaxZero: return softmax_keeping_zeros(scores);
    case PostTransform::Probit: return probit(scores);
    case PostTransform::None: break;
  }
  return scores;
}

Wire feature_rows(Node& node) {
  const Wire x = node.input(0);
  return x.rank() == 1 ? x.unsqueeze(0) : x.of_rank(2);
}

Wire class_labels(Node& node) {
  for (const Name name : {"classlabels_strings", "classlabels_ints", "classlabels_int64s"}) {
    if (node.has(name) && node.list(name).size() > 0) {
      return node.wire(node.list(name));
    }
  }
  fail<ModelError>("the class labels are missing");
}

Wire best_labels(Wire labels, Wire scores) {
  return labels.gather(0, scores.apply(ir::ArgReduce{ir::ReduceKind::Max, 1}).squeeze(1));
}

Wire both_sides(Wire margins) {
  return concat({margins.apply(UnaryKind::Neg), margins}, 1);
}

}  // namespace offramp::onnx
