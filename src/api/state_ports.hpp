#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/declared_port.hpp"
#include "ir/graph.hpp"
#include "offramp/value.hpp"
#include "passes/split_at_caches.hpp"

namespace offramp {

/// The ports that go by the usual names for state: `past_key_values.*` with `present.*`, and
/// `past_*` with `present_*`.
std::vector<passes::PortPair> usual_state_pairs(const ir::Graph& graph);

/// An input that a session supplies, and the output that it takes the next value from.
struct StatePort {
  std::string input;
  std::string output;
  ir::Type type;
  /// The axis that starts empty and grows, if there is one.
  std::optional<int> length_axis = {};
  /// Whether it is what a merged decoder works out from the encoder's result, in its first run.
  bool is_from_encoder = false;
};

/// What the types of a model's ports say about its state.
class StateSignature {
 public:
  /// Of the `declared` inputs, those with a first value count too, though the graph lacks them.
  StateSignature(const ir::Graph& graph, const std::vector<formats::DeclaredPort>& declared);

  /// `named` maps inputs to outputs; if it is empty, the usual names are taken. Throws an
  /// InputError if they name nothing, or ports that cannot be state.
  std::vector<StatePort> find(const std::map<std::string, std::string>& named) const;

  /// The first value that the model declares, or else zeros, with no rows along the length axis.
  /// Open sizes follow from the inputs where the model ties them, and are otherwise taken to be the
  /// batch size.
  Tensor initial_value(const StatePort& port, const NamedValues& inputs) const;

 private:
  struct TypedPort {
    std::string name;
    ir::Type type;
  };

  StatePort describe(const std::string& input, const std::string& output) const;
  std::optional<int> length_axis_of(const StatePort& port, const ir::Type& next) const;

  std::vector<TypedPort> inputs_;
  std::vector<TypedPort> outputs_;
  std::vector<passes::PortPair> usual_;
  std::map<std::string, Tensor> first_values_;
  /// Symbols, each with a size that a guard requires it to equal.
  std::vector<std::pair<Dim, Dim>> equalities_;
};

}  // namespace offramp
