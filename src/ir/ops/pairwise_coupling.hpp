#pragma once

#include "ir/op.hpp"

namespace offramp::ir {

/// Class probabilities [N, C] from [N, C, C] chances that one class beats another, by the second
/// method of Wu, Lin and Weng (2004). It stops where LIBSVM, which trains such models, does.
struct PairwiseCoupling {
  static constexpr std::string_view name = "PairwiseCoupling";

  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
