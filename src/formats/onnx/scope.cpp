#include "formats/onnx/scope.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/needed_nodes.hpp"
#include "formats/onnx/custom_ops.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/remainder.hpp"

namespace offramp::onnx {

NodeDefs needed_nodes(const GraphDef& graph, std::span<const PortDef> outputs) {
  std::unordered_set<Name> needed;
  for (const PortDef& output : outputs) {
    needed.insert(output.name);
  }
  return formats::needed_nodes(graph.nodes, std::move(needed));
}

const Attribute* resolve(const Attribute& attribute, const Frame& frame) {
  if (attribute.reference.empty()) {
    return &attribute;
  }
  const auto found = frame.arguments.find(attribute.reference);
  return found == frame.arguments.end() ? nullptr : found->second;
}

Scope::Scope(ir::Graph& graph, Session& session, std::shared_ptr<const Frame> frame, int depth)
    : graph_(&graph), session_(&session), frame_(std::move(frame)), depth_(depth) {
  if (depth > session.limits.max_nesting) {
    fail<ModelError>("graphs and functions nest more than {} deep; max_nesting sets the limit",
                     session.limits.max_nesting);
  }
}

void Scope::bind(const Names& names, const ir::ValueIds& values) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    bind(names[i], values[i]);
  }
}

void Scope::bind_initializers(const GraphDef& graph) {
  for (const auto& [name, tensor] : graph.initializers) {
    if (!values_.contains(name)) {
      bind(name, graph_->add_constant(tensor, std::string(name)));
    }
  }
}

ir::ValueId Scope::find(Name name) const {
  if (name.empty()) {
    return ir::ValueId::None;
  }
  const auto found = values_.find(name);
  if (found == values_.end()) {
    fail<ModelError>("'{}' has no value; no op gives such an output", name);
  }
  return found->second;
}

ir::ValueIds Scope::translate(const NodeDefs& nodes, std::span<const PortDef> outputs) {
  Remainder remainder;
  for (const NodeDef* node : nodes) {
    if (remainder.add_if_dependent(*node)) {
      continue;
    }
    const std::size_t guard_count = graph_->guards().size();
    try {
      translate_node(*node);
    } catch (const NotYetKnown& need) {
      graph_->truncate_guards(guard_count);
      remainder.add(*node, need, *this);
    }
  }
  remainder.defer(*this, outputs);
  ir::ValueIds results;
  for (const PortDef& output : outputs) {
    results.push_back(find(output.name));
    if (results.back() == ir::ValueId::None) {
      fail<ModelError>("the output '{}' has no value", output.name);
    }
  }
  return results;
}

ir::ValueIds Scope::call(const GraphDef& graph, const ir::ValueIds& arguments) {
  if (arguments.size() > graph.inputs.size()) {
    fail<ModelError>("expected a graph with {} inputs, found one with {}", arguments.size(),
                     graph.inputs.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    bind(graph.inputs[i].name, arguments[i]);
  }
  bind_initializers(graph);
  return translate(needed_nodes(graph, graph.outputs), graph.outputs);
}

void Scope::translate_node(const NodeDef& node) {
  const auto first_added = static_cast<ir::NodeId>(graph_->node_count());
  ir::ValueIds results;
  try {
    results = build(node);
  } catch (const Error& error) {
    const std::string description = describe(source_of(node));
    if (std::string_view(error.what()).starts_with(description)) {
      throw;
    }
    rethrow_with_context(description);
  }
  for (std::size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
    if (results[i] != ir::ValueId::None && !node.outputs[i].empty()) {
      bind(node.outputs[i], results[i]);
      if (graph_->name(results[i]).empty()) {
        graph_->set_name(results[i], std::string(node.outputs[i]));
      }
    }
  }
  if (observer_) {
    observer_(node, first_added, results);
  }
}

ir::ValueIds Scope::build(const NodeDef& node) {
  if (--session_->translations_left < 0) {
    fail<ModelError>("loops nest too deeply for the types of their values to be worked out");
  }
  if (const CustomOp* op = find_custom_op(*session_->custom_ops, node)) {
    Node context(*this, node);
    return ids_of(translate_custom_op(context, node, *op).wires);
  }
  if (const FunctionDef* function = session_->model->function_for(node)) {
    return call_function(*function, node);
  }
  const Translator translator = find_translator(node.domain, node.op_type);
  if (translator == nullptr) {
    fail<UnsupportedError>("the op is not supported");
  }
  Node context(*this, node);
  const Outputs outputs = translator(context);
  context.require_all_read();
  return ids_of(outputs.wires);
}

ir::ValueIds Scope::call_function(const FunctionDef& function, const NodeDef& caller) {
  Frame frame{&function.opsets, {}, frame_->callers};
  frame.callers.emplace_back(caller.outputs.front());
  for (const Attribute& attribute : function.defaults) {
    frame.arguments[attribute.name] = &attribute;
  }
  for (const Attribute& attribute : caller.attributes) {
    if (const Attribute* given = resolve(attribute, *frame_)) {
      frame.arguments[attribute.name] = given;
    }
  }
  ir::ValueIds arguments(std::max(function.body.inputs.size(), caller.inputs.size()),
                         ir::ValueId::None);
  std::transform(caller.inputs.begin(), caller.inputs.end(), arguments.begin(),
                 [&](Name name) { return find(name); });
  return Scope(*graph_, *session_, std::make_shared<Frame>(std::move(frame)), depth_ + 1)
      .call(function.body, arguments);
}

}  // namespace offramp::onnx
