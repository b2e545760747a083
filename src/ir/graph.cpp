#include "ir/graph.hpp"

#include <algorithm>

#include "ir/inference.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/symbols.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::ir {
namespace {

/// Puts a new symbol in place of each unknown size and adds it to `made`.
void name_unknown_sizes(Type& type, std::string_view owner, Dims& made) {
  for (int axis = 0; type.is_shaped_tensor() && axis < type.rank(); ++axis) {
    if (type.shape[axis].is_unknown()) {
      type.shape[axis] = Dim::size_symbol(fmt::format("{}[{}]", owner, axis));
      made.push_back(type.shape[axis]);
    }
  }
}

void check_sizes(const Type& type, Inference& inference) {
  if (const std::optional<Shape> shape = constants_of(type.shape)) {
    storage_size(type.dtype, element_count(*shape));
    return;
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis].lower_bound() < 0) {
      inference.require_at_least(type.shape[axis], 0, fmt::format("output axis {}", axis));
    }
  }
}

void insert_symbols(const Type& type, DimSet& symbols) {
  if (type.is_shaped_tensor()) {
    for (const Dim& size : type.shape) {
      symbols.insert_symbols(size);
    }
  }
}

std::uint64_t hash_of(const Guard& guard) {
  std::string key(1, static_cast<char>(guard.relation));
  append_bytes(key, guard.found.hash());
  append_bytes(key, guard.expected.hash());
  return fingerprint(key).low;
}

}  // namespace

std::string describe(const Source& source) {
  return fmt::format("node '{}' ({})", source.name, source.op_type);
}

std::string describe(const Sources& sources, const Op& op) {
  return sources.empty() ? fmt::format("a {} node", op.name()) : describe(sources.front());
}

std::string describe(const Node& node) {
  return describe(node.sources, node.op);
}

void merge_sources(Sources& sources, const Sources& more) {
  for (const Source& source : more) {
    if (!contains(sources, source)) {
      sources.push_back(source);
    }
  }
}

ValueId Graph::add_value(ValueEntry entry) {
  values_.push_back(std::move(entry));
  return static_cast<ValueId>(values_.size() - 1);
}

ValueId Graph::add_input(std::string name, Type type) {
  Dims made;
  name_unknown_sizes(type, name, made);
  const ValueId id = add_value({.type = std::move(type), .name = name});
  inputs_.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  Type type = Type::of(tensor);
  return add_value(
      {.type = std::move(type), .name = std::move(name), .constant = std::move(tensor)});
}

NodeId Graph::add_node(Op op, ValueIds inputs, Sources sources) {
  Inference inference(types_of(inputs));
  Node node{.op = std::move(op), .inputs = std::move(inputs), .sources = std::move(sources)};
  Types output_types;
  try {
    output_types = node.op.infer(inference);
    for (Type& output : output_types) {
      name_unknown_sizes(output, node.sources.empty() ? node.op.name() : node.sources.front().name,
                         node.defines);
      check_sizes(output, inference);
    }
  } catch (const Error&) {
    rethrow_with_context(describe(node));
  }
  for (Guard& guard : inference.guards()) {
    guard.subject = fmt::format("{}: {}", describe(node), guard.subject);
    add_guard(std::move(guard));
  }
  if (const auto* read = node.op.as<ReadDims>()) {
    node.defines = read->symbols;
  }
  return add_inferred_node(std::move(node), std::move(output_types));
}

NodeId Graph::add_inferred_node(Node node, Types output_types) {
  const auto id = static_cast<NodeId>(nodes_.size());
  const auto input_count = static_cast<int>(node.inputs.size());
  node.outputs.clear();
  for (Type& output : output_types) {
    node.outputs.push_back(add_value({.type = std::move(output), .producer = id}));
  }
  nodes_.push_back({std::move(node)});
  for (int input = 0; input < input_count; ++input) {
    add_use(id, input);
  }
  return id;
}

void Graph::add_use(NodeId id, int input) {
  NodeEntry& reader = nodes_[index(id)];
  if (const ValueId value = reader.node.inputs[input]; value != ValueId::None) {
    ValueEntry& entry = values_[index(value)];
    reader.use_positions.resize(reader.node.inputs.size());
    reader.use_positions[input] = static_cast<int>(entry.uses.size());
    entry.uses.push_back(id);
    entry.use_inputs.push_back(input);
  }
}

void Graph::add_output(std::string name, ValueId value) {
  values_[index(value)].ports.push_back(static_cast<int>(outputs_.size()));
  outputs_.push_back({std::move(name), value});
}

void Graph::add_guard(Guard guard) {
  if (guard_hashes_.insert(hash_of(guard)).second) {
    guards_.push_back(std::move(guard));
  }
}

void Graph::truncate_guards(std::size_t count) {
  for (; guards_.size() > count; guards_.pop_back()) {
    guard_hashes_.erase(hash_of(guards_.back()));
  }
}

std::vector<NodeId> Graph::nodes() const {
  std::vector<NodeId> ids;
  ids.reserve(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!nodes_[i].removed) {
      ids.push_back(static_cast<NodeId>(i));
    }
  }
  return ids;
}

const Tensor* Graph::constant(ValueId id) const {
  if (id == ValueId::None || values_[index(id)].constant.dtype() == DType::Undefined) {
    return nullptr;
  }
  return &values_[index(id)].constant;
}

std::vector<const Type*> Graph::types_of(const ValueIds& values) const {
  return transformed<std::vector<const Type*>>(
      values, [&](const ValueId value) { return value == ValueId::None ? nullptr : &type(value); });
}

Dims Graph::symbols_of(NodeId id) const {
  DimSet symbols;
  for (const Dim& symbol : symbols_in(node(id).op)) {
    symbols.insert(symbol);
  }
  for (const ValueIds* values : {&node(id).inputs, &node(id).outputs}) {
    for (const ValueId value : *values) {
      if (value != ValueId::None) {
        insert_symbols(type(value), symbols);
      }
    }
  }
  return std::move(symbols).take();
}

Dims Graph::captured_symbols() const {
  DimSet used;
  DimSet own;
  for (const Port& input : inputs_) {
    const Type& declared = type(input.value);
    insert_symbols(declared, used);
    for (int axis = 0; declared.is_shaped_tensor() && axis < declared.rank(); ++axis) {
      own.insert(declared.shape[axis]);
    }
  }
  for (const NodeId id : nodes()) {
    for (const Dim& symbol : symbols_of(id)) {
      used.insert(symbol);
    }
    for (const Dim& symbol : node(id).defines) {
      own.insert(symbol);
    }
  }
  for (const Guard& guard : guards_) {
    used.insert_symbols(guard.found);
    used.insert_symbols(guard.expected);
  }
  Dims captured = std::move(used).take();
  std::erase_if(captured, [&](const Dim& symbol) { return own.find(symbol).has_value(); });
  return captured;
}

void Graph::replace_uses(ValueId from, ValueId to) {
  if (from == to) {
    return;
  }
  ValueEntry& old = values_[index(from)];
  ValueEntry& replacement = values_[index(to)];
  for (std::size_t use = 0; use < old.uses.size(); ++use) {
    nodes_[index(old.uses[use])].node.inputs[old.use_inputs[use]] = to;
    add_use(old.uses[use], old.use_inputs[use]);
  }
  old.uses.clear();
  old.use_inputs.clear();
  for (const int port : old.ports) {
    outputs_[port].value = to;
    replacement.ports.push_back(port);
  }
  old.ports.clear();
  if (replacement.name.empty()) {
    replacement.name = old.name;
  }
}

void Graph::remove_node(NodeId id) {
  NodeEntry& entry = nodes_[index(id)];
  entry.removed = true;
  for (std::size_t input = 0; input < entry.node.inputs.size(); ++input) {
    if (entry.node.inputs[input] == ValueId::None) {
      continue;
    }
    // The value's last use takes the place of this one.
    ValueEntry& value = values_[index(entry.node.inputs[input])];
    const int position = entry.use_positions[input];
    nodes_[index(value.uses.back())].use_positions[value.use_inputs.back()] = position;
    value.uses[position] = value.uses.back();
    value.use_inputs[position] = value.use_inputs.back();
    value.uses.pop_back();
    value.use_inputs.pop_back();
  }
}

bool Graph::has_reader(NodeId id) const {
  return std::ranges::any_of(
      node(id).outputs, [&](ValueId value) { return !uses(value).empty() || is_output(value); });
}

std::vector<NodeId> Graph::remove_if_dead(NodeId id) {
  std::vector<NodeId> removed;
  for (std::vector<NodeId> pending = {id}; !pending.empty();) {
    const NodeId candidate = pending.back();
    pending.pop_back();
    if (candidate == NodeId::None || is_removed(candidate)) {
      continue;
    }
    const Node& dead = node(candidate);
    if (!dead.defines.empty() || has_reader(candidate)) {
      continue;
    }
    remove_node(candidate);
    removed.push_back(candidate);
    for (const ValueId input : dead.inputs) {
      pending.push_back(input == ValueId::None ? NodeId::None : producer(input));
    }
  }
  return removed;
}

}  // namespace offramp::ir
