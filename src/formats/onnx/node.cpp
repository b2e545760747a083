#include "formats/onnx/node.hpp"

#include <algorithm>

#include "formats/onnx/file/tensor_reader.hpp"
#include "formats/onnx/scope.hpp"

namespace offramp::onnx {
namespace {

/// Functions may leave a domain's version to the model.
std::int64_t opset_for(const Scope& scope, Name domain) {
  for (const Opsets* opsets : {scope.frame()->opsets, &scope.session().model->opsets}) {
    if (const auto found = opsets->find(domain); found != opsets->end()) {
      return found->second;
    }
  }
  if (domain.empty()) {
    fail<ModelError>("the model does not say which opset it uses; the file may be truncated");
  }
  return 1;
}

/// Writers that omit default values leave an attribute that holds zero or "" without any value.
template <class T>
T single(const Attribute& attribute, const std::vector<T>& values, std::string_view kind) {
  const std::size_t count =
      attribute.integers.size() + attribute.reals.size() + attribute.texts.size();
  if (count != values.size() || count > 1) {
    fail<ModelError>("expected the attribute '{}' to be {}", attribute.name, kind);
  }
  return values.empty() ? T() : values.front();
}

template <class T>
std::vector<T> list_of(const Attribute& attribute, const std::vector<T>& values,
                       std::string_view kind) {
  if (attribute.integers.size() + attribute.reals.size() + attribute.texts.size() > values.size()) {
    fail<ModelError>("expected the attribute '{}' to be a list of {}", attribute.name, kind);
  }
  return values;
}

}  // namespace

ir::Source source_of(const NodeDef& node) {
  return {std::string(node.label()), std::string(node.op_type)};
}

Node::Node(Scope& scope, const NodeDef& definition)
    : Builder(scope.graph(), ir::Sources{source_of(definition)}),
      scope_(&scope),
      definition_(&definition),
      opset_(opset_for(scope, definition.domain)),
      read_attributes_(definition.attributes.size()),
      read_inputs_(definition.inputs.size()) {}

bool Node::has_input(int i) const {
  return i < input_count() && scope_->find(definition_->inputs[i]) != ir::ValueId::None;
}

Wire Node::any_input(int i) {
  if (!has_input(i)) {
    fail<ModelError>("input {} is missing", i);
  }
  read_inputs_[i] = true;
  return wire(scope_->find(definition_->inputs[i]));
}

Wires Node::any_inputs(int first) {
  Wires all;
  for (int i = first; i < input_count(); ++i) {
    all.push_back(any_input(i));
  }
  return all;
}

Wire Node::input(int i) {
  const Wire value = any_input(i);
  return value.dtype() == widened_ ? value.widened() : value;
}

Wires Node::inputs() {
  Wires all = {input(0)};
  for (int i = 1; i < input_count(); ++i) {
    all.push_back(input(i));
  }
  return all;
}

const Tensor& Node::constant_input(int i) {
  const Wire value = input(i);
  if (value.constant() == nullptr) {
    throw NotYetKnown{Detail::Contents, value.id()};
  }
  return *value.constant();
}

Ints Node::constant_ints(int i) {
  return product(input(i).shape()) == 0 ? Ints() : to_ints(constant_input(i));
}

Reals Node::constant_reals(int i) {
  return product(input(i).shape()) == 0 ? Reals() : to_doubles(constant_input(i));
}

std::int64_t Node::constant_int(int i) {
  const Ints values = constant_ints(i);
  require_count(values.size(), 1, fmt::format("element in input {}", i));
  return values.front();
}

std::int64_t Node::fixed(const Dim& size) {
  if (!size.is_constant()) {
    throw NotYetKnown{Detail::Sizes};
  }
  return size.value();
}

const Attribute* Node::find(Name name) const {
  for (const Attribute& attribute : definition_->attributes) {
    if (attribute.name == name) {
      return resolve(attribute, *scope_->frame());
    }
  }
  return nullptr;
}

const Attribute& Node::attribute(Name name) const {
  const Attribute* found = find(name);
  if (found == nullptr) {
    fail<ModelError>("the attribute '{}' is missing", name);
  }
  ignore({name});
  return *found;
}

void Node::ignore(std::initializer_list<Name> attributes) const {
  const std::vector<Attribute>& all = definition_->attributes;
  for (const Name name : attributes) {
    if (const auto found = std::ranges::find(all, name, &Attribute::name); found != all.end()) {
      read_attributes_[found - all.begin()] = true;
    }
  }
}

void Node::ignore_inputs(std::initializer_list<int> inputs) {
  for (const int i : inputs) {
    if (i < input_count()) {
      read_inputs_[i] = true;
    }
  }
}

void Node::require_all_read() const {
  // The first opsets gave many ops this hint for reusing memory.
  ignore({"consumed_inputs"});
  for (std::size_t i = 0; i < read_attributes_.size(); ++i) {
    const Attribute& attribute = definition_->attributes[i];
    // ONNX reserves two leading underscores for tools' own notes.
    if (!read_attributes_[i] && !attribute.name.starts_with("__") &&
        resolve(attribute, *scope_->frame()) != nullptr) {
      fail<UnsupportedError>("the attribute '{}' is not supported here", attribute.name);
    }
  }
  for (int i = 0; i < input_count(); ++i) {
    if (!read_inputs_[i] && has_input(i)) {
      fail<UnsupportedError>("input {} ('{}') is not supported here", i, definition_->inputs[i]);
    }
  }
}

std::int64_t Node::integer(Name name, std::optional<std::int64_t> fallback) const {
  return fallback && !has(name) ? *fallback
                                : single(attribute(name), attribute(name).integers, "an integer");
}

double Node::real(Name name, std::optional<double> fallback) const {
  if (fallback && !has(name)) {
    return *fallback;
  }
  const Attribute& found = attribute(name);
  return found.integers.empty() ? single(found, found.reals, "a number")
                                : static_cast<double>(single(found, found.integers, "a number"));
}

Name Node::text(Name name, std::optional<Name> fallback) const {
  return fallback && !has(name) ? *fallback
                                : single(attribute(name), attribute(name).texts, "a string");
}

DType Node::element_type(Name name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : dtype_from_code(integer(name));
}

const Tensor& Node::tensor(Name name) const {
  if (attribute(name).tensor.dtype() == DType::Undefined) {
    fail<ModelError>("expected the attribute '{}' to be a tensor", name);
  }
  return attribute(name).tensor;
}

const GraphDef& Node::subgraph(Name name) const {
  if (!attribute(name).graph) {
    fail<ModelError>("expected the attribute '{}' to be a graph", name);
  }
  return *attribute(name).graph;
}

Ints Node::integers(Name name, const Ints& fallback) const {
  return has(name) ? list_of(attribute(name), attribute(name).integers, "integers") : fallback;
}

Reals Node::reals(Name name, const Reals& fallback) const {
  return has(name) ? list_of(attribute(name), attribute(name).reals, "floats") : fallback;
}

Names Node::texts(Name name) const {
  return has(name) ? list_of(attribute(name), attribute(name).texts, "strings") : Names();
}

Tensor Node::list(Name name) const {
  const Attribute& found = attribute(name);
  if (const Names& all = found.texts; !all.empty()) {
    return Tensor::of({std::ssize(all)}, std::vector<std::string>(all.begin(), all.end()));
  }
  return found.reals.empty() ? Tensor::of({std::ssize(found.integers)}, found.integers)
                             : from_doubles(DType::Float32, {std::ssize(found.reals)}, found.reals);
}

Ints Node::ints_from(Name attribute, int input) {
  return has_input(input) ? constant_ints(input) : integers(attribute);
}

Dims Node::dims_from(Name attribute, int input) {
  return has_input(input) ? dims_of(this->input(input)) : to_dims(integers(attribute));
}

}  // namespace offramp::onnx
