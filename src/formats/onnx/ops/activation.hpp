#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// An activation that an attribute names, as in recurrent and fused ops, with its parameters.
class NamedActivation {
 public:
  /// Takes as many values from the front of each list as the function has parameters.
  NamedActivation(Name name, Reals& alphas, Reals& betas);

  Wire operator()(Wire x) const;

 private:
  Wire (*function_)(Wire x, double alpha, double beta) = nullptr;
  double alpha_ = 0;
  double beta_ = 0;
};

Wire clip(Wire x, double low, double high);

}  // namespace offramp::onnx
