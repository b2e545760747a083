#include "formats/onnx/write/node_writer.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::ValueId;

const OpWriter& writer_of(const ir::Op& op) {
  for (const OpWriters table : {arithmetic_writers, movement_writers, layer_writers, window_writers,
                                resize_writers, control_writers, host_writers, ml_writers}) {
    for (const OpWriter& writer : table) {
      if (writer.op == op.name()) {
        return writer;
      }
    }
  }
  if (!op.can_expand() || op.traits().is_layer) {
    fail<UnsupportedError>("ONNX has no op for {}", op.name());
  }
  static constexpr OpWriter expansion{{}, [](const NodeWriter& w) { return Results(w.expand()); }};
  return expansion;
}

int first_opset_with(const ir::Type& type) {
  if (type.optional || type.kind == Value::Kind::Sequence) {
    return 16;
  }
  switch (type.dtype) {
    case DType::Float8E4M3FN:
    case DType::Float8E4M3FNUZ:
    case DType::Float8E5M2:
    case DType::Float8E5M2FNUZ: return 19;
    case DType::Int4:
    case DType::UInt4: return 21;
    case DType::Float4E2M1: return 23;
    case DType::Float8E8M0: return 24;
    case DType::Int2:
    case DType::UInt2: return 25;
    case DType::Float6E2M3:
    case DType::Float6E3M2: return 28;
    default: return oldest_export_opset;
  }
}

/// The target of a Reshape as a constant, in which 0 copies a size and -1 stands for the rest.
std::optional<Shape> reshape_pattern(const Dims& from, const Dims& to) {
  Shape pattern;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_copied = axis < from.size() && from[axis] == to[axis];
    if (to[axis] == 0 && !is_copied) {
      return std::nullopt;
    }
    pattern.push_back(to[axis].constant().value_or(is_copied ? 0 : -1));
  }
  // With a size that may be zero, the rest is ambiguous.
  const auto open = std::ranges::count(pattern, -1);
  const auto copied = std::ranges::count(pattern, 0);
  return open == 0 || (open == 1 && copied == 0) ? std::optional(pattern) : std::nullopt;
}

}  // namespace

DType TypeSet::carrier_for(DType dtype) const {
  if (has(dtype)) {
    return dtype;
  }
  if (!is_float(dtype) && !is_integer(dtype) && dtype != DType::Bool) {
    fail<UnsupportedError>("ONNX does not define this for {}", dtype);
  }
  if (is_float(dtype)) {
    return DType::Float32;
  }
  const bool is_narrow = bit_width(dtype) < 32;
  if (has(DType::Int64)) {
    return is_narrow ? DType::Int32 : DType::Int64;
  }
  return is_narrow ? DType::Float32 : DType::Float64;
}

ValueNames::ValueNames(GraphWriter& out, const ir::Graph& graph, const Names& inputs,
                       const Names& outputs)
    : out_(&out), graph_(&graph), names_(graph.value_count()), is_written_(names_.size()) {
  for (std::size_t i = outputs.size(); i-- > 0;) {
    names_[index(graph.outputs()[i].value)] = outputs[i];
  }
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const ValueId value = graph.inputs()[i].value;
    names_[index(value)] = inputs[i];
    out.note_shape(inputs[i], graph.type(value));
    out.session().require_opset(first_opset_with(graph.type(value)));
  }
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const auto value = static_cast<ValueId>(i);
    if (graph.constant(value) != nullptr && graph.is_output(value)) {
      names_[i] = {};
    }
    if (names_[i].empty() && !graph.name(value).empty()) {
      names_[i] = out.session().fresh(graph.name(value));
    }
  }
}

Name ValueNames::operator[](ValueId value) {
  if (value == ValueId::None) {
    return {};
  }
  Name& name = names_[index(value)];
  if (const Tensor* tensor = graph_->constant(value);
      tensor != nullptr && !is_written_[index(value)]) {
    out_->session().require_opset(first_opset_with(graph_->type(value)));
    name = name.empty() ? out_->constant(*tensor) : out_->weight(name, *tensor);
    is_written_[index(value)] = true;
  }
  return name;
}

void ValueNames::write_node(ir::NodeId id) {
  const ir::Node& node = graph_->node(id);
  out_->name_after(node.sources);
  out_->fix_names();
  const Names results = writer_of(node.op).write(NodeWriter(*out_, *graph_, id, *this)).names;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const ir::Type& type = graph_->type(node.outputs[i]);
    out_->session().require_opset(first_opset_with(type));
    Name& name = names_[index(node.outputs[i])];
    if (name.empty() || !out_->rename(results[i], name)) {
      name = results[i];
    }
    if (!node.defines.empty() && !name.empty()) {
      out_->note_shape(name, type);
    }
  }
}

Names ValueNames::write_nodes() {
  for (const ir::NodeId id : graph_->nodes()) {
    try {
      write_node(id);
    } catch (const Error&) {
      rethrow_with_context(describe(graph_->node(id)));
    }
  }
  return transformed<Names>(graph_->outputs(),
                            [&](const ir::Port& output) { return (*this)[output.value]; });
}

Names NodeWriter::inputs() const {
  return transformed<Names>(node.inputs, [&](const ValueId value) { return names[value]; });
}

Name NodeWriter::scalar(double value, DType dtype) const {
  return out.constant(from_doubles(dtype, {}, {&value, 1}));
}

Name NodeWriter::cast(Name x, DType from, DType to) const {
  return from == to ? x : out.add("Cast", {x}, {integer_attribute("to", static_cast<int>(to))});
}

Name NodeWriter::reshape(Name x, const Dims& from, const Dims& to) const {
  const Dims target = resolve(to);
  if (resolve(from) == target) {
    return x;
  }
  if (const std::optional<Shape> pattern = reshape_pattern(resolve(from), target)) {
    return out.add("Reshape", {x, out.integers(*pattern)});
  }
  require_opset(14);
  return out.add("Reshape", {x, out.sizes(target)}, {integer_attribute("allowzero", 1)});
}

Name NodeWriter::filled(const Dims& shape, double value, DType dtype) const {
  return out.add("Expand", {scalar(value, dtype), out.sizes(shape)});
}

Name NodeWriter::carried(TypeSet allowed, const std::function<Name(DType)>& write, int lead) const {
  const DType carrier = allowed.carrier_for(dtype(lead));
  return cast(write(carrier), carrier, dtype(lead));
}

Name NodeWriter::apply(Name op_type, TypeSet allowed, Attributes attributes) const {
  return carried(allowed, [&](DType carrier) {
    Names operands;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      operands.push_back(input(i, carrier));
    }
    return out.add(op_type, std::move(operands), std::move(attributes));
  });
}

Name NodeWriter::apply_to_data(Name op_type, TypeSet allowed, Names parameters,
                               Attributes attributes) const {
  return carried(allowed, [&](DType carrier) {
    parameters.insert(parameters.begin(), input(0, carrier));
    return out.add(op_type, std::move(parameters), std::move(attributes));
  });
}

Name NodeWriter::spell_out(const Formula& formula) const {
  ir::Graph parts;
  ir::ValueIds arguments;
  Names argument_names;
  for (const ValueId value : node.inputs) {
    if (value == ValueId::None) {
      arguments.push_back(value);
    } else {
      arguments.push_back(parts.add_input({}, graph.type(value)));
      argument_names.push_back(names[value]);
    }
  }
  ir::Builder builder(parts, node.sources);
  parts.add_output({}, formula(builder, arguments));
  parts.compact();
  return ValueNames(out, parts, argument_names, {}).write_nodes().front();
}

Name NodeWriter::expand() const {
  return spell_out([&](ir::Builder& builder, const ir::ValueIds& arguments) {
    return node.op.expand(builder, arguments).front();
  });
}

}  // namespace offramp::onnx
