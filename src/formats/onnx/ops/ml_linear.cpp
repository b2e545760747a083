// Linear models and support vector machines.

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/ml_scores.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/pairwise_coupling.hpp"

namespace offramp::onnx {
namespace {

Wire float_rows(Node& node) {
  return feature_rows(node).cast(DType::Float32);
}

Wire floats(Node& node, Name name) {
  return node.wire(node.list(name)).cast(DType::Float32);
}

/// An attribute that lists `count` vectors, one after another.
Wire matrix(Node& node, Name name, const Dim& count) {
  const Wire all = floats(node, name);
  return all.reshape({count, floor_div(all.size(0), count)});
}

Wire linear_scores(Node& node, const Dim& count) {
  const Wire scores = matmul(float_rows(node), matrix(node, "coefficients", count).transposed());
  return node.reals("intercepts").empty() ? scores : scores + floats(node, "intercepts");
}

Outputs linear_regressor(Node& node) {
  return transform_scores(linear_scores(node, node.integer("targets", 1)), post_transform_of(node));
}

Outputs classify(Node& node, Wire labels, Wire scores) {
  if (scores.size(1) == 1 && labels.size(0) == 2) {
    scores = both_sides(scores);
  }
  return {best_labels(labels, scores), transform_scores(scores, post_transform_of(node))};
}

Outputs linear_classifier(Node& node) {
  const Wire labels = class_labels(node);
  node.ignore({"multi_class"});  // It says how the model was trained.
  const auto intercepts = std::ssize(node.reals("intercepts"));
  return classify(node, labels, linear_scores(node, intercepts > 0 ? intercepts : labels.size(0)));
}

/// The kernel of each row with each of `vectors`.
Wire kernel_values(Node& node, Wire vectors) {
  enum class Kernel : std::uint8_t { Linear, Polynomial, Radial, Sigmoid };
  using enum Kernel;
  const Reals parameters = node.reals("kernel_params", {0, 0, 0});
  require_count(parameters.size(), 3, "kernel parameters");
  const double gamma = parameters[0];
  // Squared distances are differences of large sums here, which float32 would lose.
  const Wire x = float_rows(node).cast(DType::Float64);
  const Wire v = vectors.cast(DType::Float64).transposed();
  const Wire dots = matmul(x, v);
  const Wire shifted = (dots * gamma) + parameters[1];
  switch (node.choice<Kernel>(
      "kernel_type",
      {{"LINEAR", Linear}, {"POLY", Polynomial}, {"RBF", Radial}, {"SIGMOID", Sigmoid}})) {
    case Polynomial: return shifted.apply(BinaryKind::Pow, parameters[2]);
    case Radial:
      return (((dots * 2) - sum(x * x, {1}) - sum(v * v, {0})) * gamma).apply(UnaryKind::Exp);
    case Sigmoid: return shifted.apply(UnaryKind::Tanh);
    case Linear: break;
  }
  return dots;
}

/// A machine without support vectors is linear, whatever else it says.
void ignore_kernel(const Node& node) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"});
}

Outputs svm_regressor(Node& node) {
  const std::int64_t count = node.integer("n_supports", 0);
  const PostTransform transform = post_transform_of(node);
  if (count == 0) {
    ignore_kernel(node);
  }
  const Wire weights = matrix(node, "coefficients", 1).transposed().cast(DType::Float64);
  const Wire x = count > 0 ? kernel_values(node, matrix(node, "support_vectors", count))
                           : float_rows(node).cast(DType::Float64);
  const Wire offset = floats(node, "rho").cast(DType::Float64);
  const Wire scores = (matmul(x, weights) + offset).cast(DType::Float32);
  if (node.flag("one_class")) {
    return where(scores.scalar(0) < scores, scores.scalar(1), scores.scalar(-1));
  }
  return transform_scores(scores, transform);
}

/// [N, pairs]: for each pair of classes i < j, a margin that is positive if i wins.
Wire pair_margins(Node& node, const Ints& counts) {
  Dims starts = {0};
  for (const std::int64_t count : counts) {
    starts.push_back(starts.back() + count);
  }
  const auto classes = static_cast<int>(counts.size());
  require_count(node.reals("rho").size(), counts.size() * (counts.size() - 1) / 2, "values of rho");
  const Wire kernels = kernel_values(node, matrix(node, "support_vectors", starts.back()));
  const Wire weights = matrix(node, "coefficients", classes - 1).cast(DType::Float64);
  // For each class, what its vectors say against each of the other classes.
  Wires sides;
  for (int i = 0; i < classes; ++i) {
    sides.push_back(matmul(kernels.narrow(1, starts[i], counts[i]),
                           weights.narrow(1, starts[i], counts[i]).transposed()));
  }
  Ints first;
  Ints second;
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = i + 1; j < classes; ++j) {
      first.push_back((i * (classes - 1)) + j - 1);
      second.push_back((j * (classes - 1)) + i);
    }
  }
  const Wire all = concat(sides, 1);
  const auto take = [&](const Ints& places) {
    return all.gather(1, node.wire(Tensor::of({std::ssize(places)}, places)));
  };
  return (take(first) + take(second)).cast(DType::Float32) + floats(node, "rho");
}

/// [N, C, C] from the chances [N, pairs] that the first class of each pair wins.
Wire tournament(Node& node, Wire wins, std::int64_t classes) {
  const std::int64_t pairs = classes * (classes - 1) / 2;
  Ints places(classes * classes, 2 * pairs);
  std::int64_t pair = 0;
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = i + 1; j < classes; ++j, ++pair) {
      places[(i * classes) + j] = pair;
      places[(j * classes) + i] = pairs + pair;
    }
  }
  return concat({wins, wins.scalar(1) - wins, wins.scalar(0).broadcast({wins.size(0), 1})}, 1)
      .gather(1, node.wire(Tensor::of({classes, classes}, places)));
}

Outputs svm_classifier(Node& node) {
  const Wire labels = class_labels(node);
  const Ints counts = node.integers("vectors_per_class");
  if (counts.empty()) {
    ignore_kernel(node);
    return classify(node, labels, linear_scores(node, labels.size(0)) + floats(node, "rho"));
  }
  const auto classes = std::ssize(counts);
  Wire scores = pair_margins(node, counts);
  const Wire wins = (scores.scalar(0) < scores).cast(DType::Float32);
  const Wire votes = sum(tournament(node, wins, classes), {2}).squeeze(2);
  if (!node.reals("prob_a").empty()) {
    constexpr double least_chance = 1e-7;
    const Wire logits = (scores * floats(node, "prob_a")) + floats(node, "prob_b");
    const Wire chances = clip(logits.apply(UnaryKind::Neg).apply(UnaryKind::Sigmoid), least_chance,
                              1 - least_chance);
    scores = tournament(node, chances, classes).apply(ir::PairwiseCoupling{});
  } else if (classes == 2) {
    scores = both_sides(scores);
  }
  return {best_labels(labels, votes), transform_scores(scores, post_transform_of(node))};
}

constexpr OpEntry ml_linear_table[] = {
    {"LinearClassifier", linear_classifier, ml_domain},
    {"LinearRegressor", linear_regressor, ml_domain},
    {"SVMClassifier", svm_classifier, ml_domain},
    {"SVMRegressor", svm_regressor, ml_domain},
};

}  // namespace

const OpTable ml_linear_ops = ml_linear_table;

}  // namespace offramp::onnx
