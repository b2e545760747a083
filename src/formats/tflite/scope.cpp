#include "formats/tflite/scope.hpp"

#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/state.hpp"
#include "formats/tflite/survey.hpp"

namespace offramp::tflite {

Scope::Scope(ir::Graph& graph, Session& session, int subgraph, Variables& variables)
    : graph_(&graph),
      session_(&session),
      subgraph_(subgraph),
      definition_(session.model->subgraphs[subgraph].get()),
      variables_(&variables) {}

ir::ValueId Scope::find(int tensor) {
  if (const auto found = values_.find(tensor); found != values_.end()) {
    return found->second;
  }
  const TensorDef& declared = this->tensor(tensor);
  if (!declared.refusal.empty()) {
    fail<UnsupportedError>("tensor '{}': {}", declared.name, declared.refusal);
  }
  if (declared.is_constant()) {
    return values_[tensor] = graph_->add_constant(declared.data, declared.name);
  }
  if (declared.is_variable) {
    return values_[tensor] = graph_->add_constant(first_value(declared), declared.name);
  }
  // A constant without elements has nothing in its buffer to tell it by.
  if (!contains(declared.shape, 0)) {
    fail<ModelError>("'{}' has no value; it is no input or constant, and no earlier op gives it",
                     declared.name);
  }
  return values_[tensor] =
             graph_->add_constant(Tensor(declared.dtype, declared.shape), declared.name);
}

ir::ValueId Scope::imaginary_part(int tensor) const {
  const auto found = imaginary_parts_.find(tensor);
  if (found == imaginary_parts_.end()) {
    fail<UnsupportedError>("this op does not give the complex numbers that '{}' is to hold",
                           this->tensor(tensor).name);
  }
  return found->second;
}

ir::ValueId Scope::result(int tensor) {
  const ir::ValueId value = find(tensor);
  if (is_complex(this->tensor(tensor).dtype) && !is_complex(graph_->type(value).dtype)) {
    fail<UnsupportedError>("the output '{}' is complex, which is not supported",
                           this->tensor(tensor).name);
  }
  return value;
}

ir::ValueIds Scope::translate_one(const Operator& op) {
  if (--session_->translations_left < 0) {
    fail<ModelError>("loops nest too deeply for the types of their values to be worked out");
  }
  Node node(*this, op);
  const CustomOp* custom = find_custom_op(*session_->custom_ops, op);
  const Outputs outputs =
      custom != nullptr ? translate_custom_op(node, *custom) : find_translator(op)(node);
  if (outputs.wires.size() < op.outputs.size()) {
    fail<ModelError>("expected {} outputs, found {}", outputs.wires.size(), op.outputs.size());
  }
  ir::ValueIds results;
  for (int i = 0; i < node.output_count(); ++i) {
    results.push_back(custom != nullptr
                          ? outputs.wires[i].id()
                          : node.as_output(i, outputs.wires[i], outputs.is_channels_first));
    bind(op.outputs[i], results.back());
    if (!outputs.imaginary.empty()) {
      imaginary_parts_[op.outputs[i]] = node.as_output(i, outputs.imaginary[i], false);
    }
    if (graph_->name(results.back()).empty()) {
      graph_->set_name(results.back(), tensor(op.outputs[i]).name);
    }
  }
  return results;
}

void Scope::translate(std::span<const Operator* const> operators, const Observer& observer) {
  for (const Operator* op : operators) {
    const auto first_added = static_cast<ir::NodeId>(graph_->node_count());
    ir::ValueIds results;
    try {
      results = translate_one(*op);
    } catch (const ir::NotYetKnown&) {
      fail<UnsupportedError>(
          "{}: it needs a rank or a size that only a run reveals; pinning the shapes of the inputs "
          "may settle it",
          describe(source_of(*op)));
    } catch (const Error& error) {
      const std::string description = describe(source_of(*op));
      if (std::string_view(error.what()).starts_with(description)) {
        throw;
      }
      rethrow_with_context(description);
    }
    if (observer) {
      observer(*op, first_added, results);
    }
  }
}

Wires Scope::call(int subgraph, ir::Builder& builder, const Wires& arguments,
                  Variables& variables) const {
  Scope inner(builder.graph(), *session_, subgraph, variables);
  const Subgraph& callee = *inner.definition_;
  require_count(arguments.size(), callee.inputs.size(),
                fmt::format("inputs for subgraph {}", subgraph));
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    inner.bind(callee.inputs[i].tensor, arguments[i].id());
  }
  const auto outputs = transformed<std::vector<int>>(callee.outputs, &Port::tensor);
  inner.translate(needed_operators(callee, outputs, session_->has_effects));
  return transformed<Wires>(outputs,
                            [&](int tensor) { return Wire(builder, inner.result(tensor)); });
}

}  // namespace offramp::tflite
