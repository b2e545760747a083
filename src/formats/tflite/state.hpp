#pragma once

#include "formats/tflite/model.hpp"

namespace offramp::tflite {

/// A value that LiteRT keeps from one run to the next. A run here changes nothing, so it takes the
/// value as an input with a default, and gives the next one as an output.
struct State {
  std::string name;
  /// Gives the type.
  const TensorDef* like;
  /// The state of a recurrent op in the main subgraph, or else `absent` for the variable `key`.
  int tensor = absent;
  std::string key = {};

  std::string input_name() const { return "past_" + name; }
  std::string output_name() const { return "present_" + name; }
};

/// The variables that start with a value and that the model may assign to, and then the states of
/// recurrent ops.
std::vector<State> states_of(const Model& model);

/// What a state like `tensor` holds before the first run. For a recurrent op that is zero, or the
/// integer that stands for it. It has no dtype if the model computes it.
Tensor first_value(const TensorDef& tensor);

/// What tells the variable of a VAR_HANDLE from all others.
std::string variable_key(const Operator& handle);

}  // namespace offramp::tflite
