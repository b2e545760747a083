#include "ir/ops/fourier.hpp"

#include <complex>
#include <numbers>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

using Signal = std::vector<std::complex<double>>;

std::size_t smallest_factor(std::size_t number) {
  for (std::size_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) {
      return factor;
    }
  }
  return number;
}

/// Cooley-Tukey over the prime factors of the length. `roots` are all those of unity for the
/// outermost length.
Signal transform(const Signal& signal, const Signal& roots) {
  const std::size_t length = signal.size();
  if (length == 1) {
    return signal;
  }
  const std::size_t radix = smallest_factor(length);
  Signal result(length);
  Signal part(length / radix);
  for (std::size_t phase = 0; phase < radix; ++phase) {
    for (std::size_t i = 0; i < part.size(); ++i) {
      part[i] = signal[(i * radix) + phase];
    }
    const Signal spectrum = transform(part, roots);
    for (std::size_t k = 0; k < length; ++k) {
      result[k] += spectrum[k % part.size()] * roots[phase * k % length * (roots.size() / length)];
    }
  }
  return result;
}

}  // namespace

Types Fourier::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the signal");
  require_min_rank(x, 2, "the signal");
  inference.require_equal(x.shape.back(), 2, "the last axis of a complex signal");
  return {x};
}

void Fourier::evaluate(Evaluation& evaluation) const {
  std::vector<double> values = doubles_of(evaluation, 0);
  const Tensor& x = strided_input(evaluation, 0);
  Signal roots(values.empty() ? 0 : x.shape()[x.rank() - 2]);
  const auto length = static_cast<double>(roots.size());
  for (std::size_t k = 0; k < roots.size(); ++k) {
    roots[k] =
        std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) / length);
  }
  Signal signal(roots.size());
  for (auto next = values.begin(); next != values.end();) {
    for (std::size_t i = 0; i < signal.size(); ++i) {
      signal[i] = {next[2 * i], next[(2 * i) + 1]};
    }
    for (const std::complex<double>& bin : transform(signal, roots)) {
      *next++ = bin.real() / (inverse ? length : 1);
      *next++ = bin.imag() / (inverse ? length : 1);
    }
  }
  evaluation.set_output(0, std::span<const double>(values));
}

}  // namespace offramp::ir
