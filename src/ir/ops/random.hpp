#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "ir/op.hpp"

namespace offramp::ir {

/// Float64 noise, uniform on [0, 1) or standard normal. It has no inputs.
///
/// Every evaluation gives new values. With a seed, each load of a model gives the same series of
/// them, and the first uniform ones are those of NumPy's `RandomState(seed)`.
struct Random {
  static constexpr std::string_view name = "Random";
  static constexpr Traits traits = {.is_random = true};
  using Counter = std::atomic<std::uint32_t>;

  bool normal;
  Dims shape;
  std::optional<std::uint32_t> seed;
  /// How far the series has come. Ops that stand for the same node of a model share it.
  std::shared_ptr<Counter> draws = std::make_shared<Counter>();

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
