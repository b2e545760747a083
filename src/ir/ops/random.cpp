#include "ir/ops/random.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "ir/evaluation.hpp"

namespace offramp::ir {
namespace {

// The standard library's distributions differ between implementations; these two do not.

double uniform(std::mt19937& engine) {
  const auto high = static_cast<double>(engine() >> 5);
  const auto low = static_cast<double>(engine() >> 6);
  return ((high * 0x1p26) + low) * 0x1p-53;
}

double standard_normal(std::mt19937& engine) {
  const double radius = std::sqrt(-2 * std::log(1 - uniform(engine)));
  return radius * std::cos(2 * std::numbers::pi * uniform(engine));
}

}  // namespace

void Random::fields(Fields& fields) const {
  fields("normal", normal)("shape", shape)("seed", seed ? std::int64_t{*seed} : -1);
}

Types Random::infer(Inference& /*inference*/) const {
  return {{DType::Float64, shape}};
}

void Random::evaluate(Evaluation& evaluation) const {
  // An odd step this large keeps the series of neighbouring seeds apart.
  constexpr std::uint32_t seed_step = 0x9E3779B9;
  std::mt19937 engine(seed ? *seed + (draws->fetch_add(1) * seed_step) : std::random_device()());
  for (double& value : evaluation.allocate_output().data<double>()) {
    value = normal ? standard_normal(engine) : uniform(engine);
  }
}

}  // namespace offramp::ir
