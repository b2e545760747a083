// Control flow, sequences and optionals.

#include "ir/ops/control.hpp"

#include "formats/onnx/write/node_writer.hpp"
#include "ir/ops/failure.hpp"
#include "ir/ops/sequence.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

/// In a core graph, an optional that holds something is just that something.
Name conform(GraphWriter& out, Name value, const ir::Type& type, bool is_optional) {
  if (type.optional == is_optional) {
    return value;
  }
  return out.add(is_optional ? "Optional" : "OptionalGetElement", {value});
}

Name as_scalar(GraphWriter& out, Name value, const ir::Type& type) {
  return type.ranked && type.rank() == 0 ? value : out.add("Reshape", {value, out.integers({})});
}

PortDef nested_output(GraphWriter& out, Name result, ir::Type type, bool is_optional) {
  const Name name = out.session().fresh(fmt::format("{}/result", result));
  out.publish(conform(out, result, type, is_optional), name);
  type.optional = is_optional;
  return type.dtype == DType::Undefined ? PortDef{name} : out.session().declare(name, type);
}

GraphDef write_branch(const NodeWriter& w, const ir::Graph& graph) {
  GraphWriter out(w.out.session(), &w.out);
  Names captured = w.inputs();
  captured.erase(captured.begin());
  const Names results = ValueNames(out, graph, captured, {}).write_nodes();
  out.name_after({});
  std::vector<PortDef> outputs;
  outputs.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    outputs.push_back(nested_output(out, results[i], graph.type(graph.outputs()[i].value),
                                    w.graph.type(w.node.outputs[i]).optional));
  }
  return out.finish({}, std::move(outputs));
}

Results branch(const NodeWriter& w, const ir::If& op) {
  return w.out.add_multi("If", {w.input(0)},
                         {graph_attribute("then_branch", write_branch(w, *op.then_branch)),
                          graph_attribute("else_branch", write_branch(w, *op.else_branch))},
                         w.node.outputs.size());
}

/// What every iteration takes unchanged is read from the graph around the body.
GraphDef write_body(const NodeWriter& w, const ir::Loop& op) {
  const ir::Graph& body = *op.body;
  Export& session = w.out.session();
  Names arguments = w.inputs();
  std::vector<PortDef> inputs;
  for (int i = 0; i < op.carried_count + 2; ++i) {
    const ir::Port& port = body.inputs()[i];
    arguments[i] = session.fresh(port.name.empty() ? "carried" : port.name);
    inputs.push_back(session.declare(arguments[i], body.type(port.value)));
  }
  GraphWriter out(session, &w.out);
  const Names results = ValueNames(out, body, arguments, {}).write_nodes();
  out.name_after({});
  const auto type_of = [&](std::size_t i) { return body.type(body.outputs()[i].value); };
  std::vector<PortDef> outputs = {
      nested_output(out, as_scalar(out, results[0], type_of(0)), {DType::Bool}, false)};
  for (std::size_t i = 1; i < results.size(); ++i) {
    const bool is_optional = i <= op.carried_count && inputs[i + 1].type.optional;
    outputs.push_back(nested_output(out, results[i], type_of(i), is_optional));
  }
  return out.finish(std::move(inputs), std::move(outputs));
}

Results loop(const NodeWriter& w, const ir::Loop& op) {
  Names inputs;
  for (int i = 0; i < op.carried_count + 2; ++i) {
    const ir::Type& type = w.graph.type(w.node.input(i));
    inputs.push_back(i < 2 ? as_scalar(w.out, w.input(i), type)
                           : conform(w.out, w.input(i), type,
                                     op.body->type(op.body->inputs()[i].value).optional));
  }
  return w.out.add_multi("Loop", inputs, {graph_attribute("body", write_body(w, op))},
                         w.node.outputs.size());
}

Results deferred(const NodeWriter& /*w*/, const ir::Deferred& /*op*/) {
  fail<UnsupportedError>("its graph is built only at run time, once a rank is known");
}

/// ONNX cannot raise an error, so this reads out of range, at an index that no reader can fold.
Results failure(const NodeWriter& w, const ir::Failure& op) {
  const Name index = w.out.add(
      "RandomUniform", {},
      {integers_attribute("shape", {1}), real_attribute("low", 2), real_attribute("high", 3)});
  const Name never =
      w.out.add("Gather", {w.out.integers({0}), w.cast(index, DType::Float32, DType::Int64)});
  Names results;
  for (const ir::Type& type : op.outputs) {
    if (type.kind != Value::Kind::Tensor || type.dtype == DType::Undefined) {
      fail<UnsupportedError>("a branch that always fails cannot give {}", type);
    }
    const auto shape = transformed<Shape>(
        type.shape, [&](const Dim& size) { return size.constant().value_or(1); });
    const Name element = w.cast(w.reshape(never, {1}, {}), DType::Int64, type.dtype);
    results.push_back(w.out.add("Expand", {element, w.out.integers(shape)}));
  }
  return results;
}

Results make_sequence(const NodeWriter& w, const ir::MakeSequence& op) {
  if (!w.node.inputs.empty()) {
    return w.out.add("SequenceConstruct", w.inputs());
  }
  const DType dtype = op.dtype == DType::Undefined ? DType::Float32 : op.dtype;
  return w.out.add("SequenceEmpty", {}, {integer_attribute("dtype", static_cast<int>(dtype))});
}

/// For ops with the name and the inputs of their ONNX twins.
template <class T>
Results same_op(const NodeWriter& w, const T& /*op*/) {
  return w.out.add(T::name, w.inputs());
}

Results split_to_sequence(const NodeWriter& w, const ir::SplitToSequence& op) {
  return w.out.add(
      "SplitToSequence", {w.input(0), op.squeeze ? Name() : w.input(1)},
      {integer_attribute("axis", op.axis), integer_attribute("keepdims", op.squeeze ? 0 : 1)});
}

Results join_sequence(const NodeWriter& w, const ir::JoinSequence& op) {
  return w.out.add(
      "ConcatFromSequence", w.inputs(),
      {integer_attribute("axis", op.axis), integer_attribute("new_axis", op.stack ? 1 : 0)});
}

Results nothing(const NodeWriter& w, const ir::Nothing& op) {
  ir::Type contents = op.type;
  contents.optional = false;
  return w.out.add("Optional", {},
                   {{.name = "type",
                     .type = std::make_shared<PortDef>(w.out.session().declare({}, contents)),
                     .kind = Attribute::Kind::Type}});
}

Results has_value(const NodeWriter& w, const ir::HasValue& /*op*/) {
  return w.out.add("OptionalHasElement", w.inputs());
}

Results unwrap(const NodeWriter& w, const ir::Unwrap& /*op*/) {
  return w.out.add("OptionalGetElement", w.inputs());
}

constexpr OpWriter control_table[] = {
    writer_for<ir::Deferred, deferred>(),
    writer_for<ir::Failure, failure>(),
    writer_for<ir::HasValue, has_value>(),
    writer_for<ir::If, branch>(),
    writer_for<ir::JoinSequence, join_sequence>(),
    writer_for<ir::Loop, loop>(),
    writer_for<ir::MakeSequence, make_sequence>(),
    writer_for<ir::Nothing, nothing>(),
    writer_for<ir::SequenceAt, same_op>(),
    writer_for<ir::SequenceErase, same_op>(),
    writer_for<ir::SequenceInsert, same_op>(),
    writer_for<ir::SequenceLength, same_op>(),
    writer_for<ir::SplitToSequence, split_to_sequence>(),
    writer_for<ir::Unwrap, unwrap>(),
};

}  // namespace

const OpWriters control_writers = control_table;

}  // namespace offramp::onnx
