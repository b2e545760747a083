#pragma once

#include <initializer_list>
#include <optional>
#include <utility>

#include "formats/onnx/model.hpp"
#include "formats/onnx/vocabulary.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"

namespace offramp::onnx {

class Scope;

using Ints = std::vector<std::int64_t>;
using Reals = std::vector<double>;

ir::Source source_of(const NodeDef& node);

/// What an op's translator works with: one ONNX node, and the builder for its core ops.
///
/// Asking for something that only a run can tell defers the node, so a translator simply asks.
/// The node notes what was asked for: an attribute or input that its translator neither reads nor
/// expressly ignores is refused.
class Node : public ir::Builder {
 public:
  Node(Scope& scope, const NodeDef& definition);

  Scope& scope() const { return *scope_; }
  const NodeDef& definition() const { return *definition_; }
  /// The version of the node's domain.
  std::int64_t opset() const { return opset_; }
  Wire wire(ir::ValueId id) { return {*this, id}; }
  Wire wire(const Tensor& tensor) { return wire(constant(tensor)); }

  int input_count() const { return static_cast<int>(definition_->inputs.size()); }
  bool has_input(int i) const;
  /// A tensor of known rank.
  Wire input(int i);
  Wire optional_input(int i) { return has_input(i) ? input(i) : Wire(); }
  Wires inputs();
  /// A value of any kind.
  Wire any_input(int i);
  Wires any_inputs(int first = 0);

  const Tensor& constant_input(int i);
  Ints constant_ints(int i);
  Reals constant_reals(int i);
  /// The one element of an input.
  std::int64_t constant_int(int i);

  /// The value of a size that decides the structure of the translation.
  static std::int64_t fixed(const Dim& size);

  int output_count() const { return static_cast<int>(definition_->outputs.size()); }
  bool has_output(int i) const { return i < output_count() && !definition_->outputs[i].empty(); }

  // Attributes. Without a fallback, a missing one is a ModelError.
  bool has(Name name) const { return find(name) != nullptr; }
  const Attribute& attribute(Name name) const;
  std::int64_t integer(Name name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(Name name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(Name name, std::optional<double> fallback = {}) const;
  Name text(Name name, std::optional<Name> fallback = {}) const;
  DType element_type(Name name, std::optional<DType> fallback = {}) const;
  const Tensor& tensor(Name name) const;
  const GraphDef& subgraph(Name name) const;
  Ints integers(Name name, const Ints& fallback = {}) const;
  Reals reals(Name name, const Reals& fallback = {}) const;
  Names texts(Name name) const;
  /// A list of any kind as a vector of String, Float32 or Int64.
  Tensor list(Name name) const;

  /// The meaning of a string attribute; the first entry is its default.
  template <class T>
  T choice(Name name, std::initializer_list<std::pair<Name, T>> meanings) const {
    const Name word = text(name, meanings.begin()->first);
    for (const auto& [spelling, meaning] : meanings) {
      if (spelling == word) {
        return meaning;
      }
    }
    fail<ModelError>("'{}' is not a valid {}", word, name);
  }

  /// A list that older opsets give as an attribute and newer ones as an input; empty if absent.
  Ints ints_from(Name attribute, int input);
  Dims dims_from(Name attribute, int input);

  /// For what the op defines, but cannot change the result here.
  void ignore(std::initializer_list<Name> attributes) const;
  void ignore_inputs(std::initializer_list<int> inputs);
  /// Throws an UnsupportedError that names the first attribute or input that was passed over.
  void require_all_read() const;

  /// From here on, `input` gives tensors of this type as float32.
  void widen_inputs(DType dtype) { widened_ = dtype; }

 private:
  const Attribute* find(Name name) const;

  Scope* scope_;
  const NodeDef* definition_;
  std::int64_t opset_;
  DType widened_ = DType::Undefined;
  /// In the order of the definition.
  mutable std::vector<bool> read_attributes_;
  std::vector<bool> read_inputs_;
};

/// The values of a node's outputs, in order. Those that the node does not name may be left out.
struct Outputs {
  Outputs(Wire only) : wires{only} {}
  Outputs(Wires all) : wires(std::move(all)) {}
  Outputs(std::initializer_list<Wire> all) : wires(all) {}

  Wires wires;
};

}  // namespace offramp::onnx
