#include "tools/analysis/compare.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::analysis {
namespace {

using Comparison = Verification::Comparison;
constexpr double unlike = std::numeric_limits<double>::infinity();

void compare_floats(const std::vector<double>& found, const std::vector<double>& expected,
                    Comparison& result) {
  double difference = 0;
  double magnitude = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (std::isfinite(expected[i])) {
      result.non_finite = result.non_finite || !std::isfinite(found[i]);
      difference = std::max(difference, std::abs(found[i] - expected[i]));
      magnitude = std::max(magnitude, std::abs(expected[i]));
    } else if (found[i] != expected[i] && !(std::isnan(found[i]) && std::isnan(expected[i]))) {
      result.error = unlike;
    }
  }
  // Against a reference of zeros, the difference counts as it is.
  const double error = result.non_finite ? unlike : difference / (magnitude > 0 ? magnitude : 1);
  result.error = std::max(result.error, error);
}

bool has_same_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::String) {
    return std::ranges::equal(a.data<std::string>(), b.data<std::string>());
  }
  return std::equal(a.bytes(), a.bytes() + a.byte_size(), b.bytes());
}

void compare_tensors(const Tensor& found, const Tensor& expected, Comparison& result) {
  const bool alike = found.dtype() == expected.dtype() && found.shape() == expected.shape();
  if (alike && is_float(found.dtype())) {
    compare_floats(to_doubles(found), to_doubles(expected), result);
  } else if (!alike || !has_same_elements(found.clone(), expected.clone())) {
    result.error = unlike;
  }
}

void compare_values(const Value& found, const Value& expected, Comparison& result) {
  using Kind = Value::Kind;
  if (found.kind() != expected.kind() ||
      (found.kind() == Kind::Sequence && found.elements().size() != expected.elements().size())) {
    result.error = unlike;
  } else if (found.kind() == Kind::Tensor) {
    compare_tensors(found.tensor(), expected.tensor(), result);
  } else if (found.kind() == Kind::Map) {
    compare_tensors(found.keys(), expected.keys(), result);
    compare_tensors(found.values(), expected.values(), result);
  } else if (found.kind() == Kind::Sequence) {
    for (std::size_t i = 0; i < found.elements().size(); ++i) {
      compare_values(found.elements()[i], expected.elements()[i], result);
    }
  }
}

}  // namespace

Comparison compare(const std::string& name, const Value& found, const Value& expected) {
  Comparison result{name};
  compare_values(found, expected, result);
  return result;
}

double default_tolerance(Precision precision) {
  switch (precision) {
    case Precision::Fp32: return 1e-3;
    case Precision::Bf16: return 1e-1;
    default: return 2e-2;
  }
}

}  // namespace offramp::analysis
