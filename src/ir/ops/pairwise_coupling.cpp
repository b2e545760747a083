#include "ir/ops/pairwise_coupling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The matrix Q for which the probabilities minimise p'Qp.
std::vector<Vector> objective(const double* beats, std::size_t classes) {
  std::vector<Vector> q(classes, Vector(classes, 0));
  for (std::size_t i = 0; i < classes; ++i) {
    for (std::size_t j = 0; j < classes; ++j) {
      if (const double loses = beats[(j * classes) + i]; i != j) {
        q[i][i] += loses * loses;
        q[i][j] = -loses * beats[(i * classes) + j];
      }
    }
  }
  return q;
}

Vector minimize(const std::vector<Vector>& q) {
  constexpr int most_sweeps = 100;
  const auto classes = static_cast<double>(q.size());
  Vector p(q.size(), 1 / classes);
  const auto excess = [&](std::size_t i) {
    double value = 0;
    for (std::size_t j = 0; j < q.size(); ++j) {
      value += p[j] * dot(q[j], p);
    }
    return dot(q[i], p) - value;
  };
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    double error = 0;
    for (std::size_t i = 0; i < q.size(); ++i) {
      error = std::max(error, std::abs(excess(i)));
    }
    if (error < 0.005 / classes) {
      break;
    }
    for (std::size_t i = 0; i < q.size(); ++i) {
      const double change = -excess(i) / q[i][i];
      p[i] += change;
      std::ranges::for_each(p, [&](double& share) { share /= 1 + change; });
    }
  }
  return p;
}

}  // namespace

Types PairwiseCoupling::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_rank(x, 3, "the input");
  inference.require_equal(x.shape[2], x.shape[1], "the number of columns");
  return {{x.dtype, {x.shape[0], x.shape[1]}}};
}

void PairwiseCoupling::evaluate(Evaluation& evaluation) const {
  const Vector chances = doubles_of(evaluation, 0);
  const std::size_t classes = evaluation.output_shape()[1];
  Vector result;
  for (std::size_t start = 0; start < chances.size(); start += classes * classes) {
    const Vector row = minimize(objective(&chances[start], classes));
    result.insert(result.end(), row.begin(), row.end());
  }
  evaluation.set_output(0, std::span<const double>(result));
}

}  // namespace offramp::ir
