#pragma once

#include "backends/webnn/target.hpp"

namespace offramp::webnn {

using Translator = graph_builder::Translator<Target>;
using Step = Translator::Step;
using Rules = std::vector<Translator::Rule>;

/// The rule for `emit`, which may throw an UnsupportedError. Recording is cheap and needs no fixed
/// shapes, so emitting a node is also how its support is found out.
template <class T, Operand (*emit)(const Step&, const T&)>
Translator::Rule rule() {
  return {T::name, [](const graph_builder::Site&, const Target::Facts&) -> Translator::Emitter {
            return [](const Step& step) {
              return Translator::Handles{emit(step, *step.op().as<T>())};
            };
          }};
}

/// Records the call that gives the node's output.
inline Operand finish(const Step& step, Call call) {
  return step.target.add(std::move(call), form_of(step.result_type()));
}

Rules elementwise_rules();
Rules layer_rules();
Rules movement_rules();

}  // namespace offramp::webnn
