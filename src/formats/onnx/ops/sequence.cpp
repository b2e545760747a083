// Sequences and optionals. Exporters use short sequences of known length for `split` and `cat`;
// those dissolve here into ordinary tensor ops.

#include "ir/ops/sequence.hpp"

#include "formats/onnx/ops/joining.hpp"
#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/table.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

constexpr std::int64_t longest_dissolved = 256;

Wire make_sequence(ir::Builder& builder, const Wires& elements, DType dtype = DType::Undefined) {
  return {builder, builder.add(ir::MakeSequence{dtype}, ids_of(elements))};
}

/// Null unless the first input is a sequence whose elements are known.
const ir::ValueIds* known_elements(Node& node) {
  const ir::ValueId sequence = node.any_input(0).id();
  if (node.graph().produced_by<ir::MakeSequence>(sequence) == nullptr) {
    return nullptr;
  }
  return &node.graph().node(node.graph().producer(sequence)).inputs;
}

Wire optional_value(Node& node, int i) {
  return node.has_input(i) ? node.any_input(i) : Wire();
}

Outputs sequence_empty(Node& node) {
  return make_sequence(node, {}, node.element_type("dtype", DType::Float32));
}

Outputs sequence_construct(Node& node) {
  return make_sequence(node, node.any_inputs());
}

Outputs sequence_at(Node& node) {
  const ir::ValueIds* elements = known_elements(node);
  if (elements && node.any_input(1).constant() != nullptr) {
    const int position = resolve_axis(node.constant_int(1), static_cast<int>(elements->size()));
    return node.wire((*elements)[position]);
  }
  return node.any_input(0).apply(ir::SequenceAt{}, {node.any_input(1)});
}

Outputs sequence_insert(Node& node) {
  const ir::ValueIds* known = known_elements(node);
  if (known && !node.has_input(2) && std::ssize(*known) < longest_dissolved) {
    Wires elements = wires_of(node, *known);
    elements.push_back(node.any_input(1));
    return make_sequence(node, elements);
  }
  return node.any_input(0).apply(ir::SequenceInsert{},
                                 {node.any_input(1), optional_value(node, 2)});
}

Outputs sequence_erase(Node& node) {
  return node.any_input(0).apply(ir::SequenceErase{}, {optional_value(node, 1)});
}

Outputs sequence_length(Node& node) {
  const ir::ValueIds* elements = known_elements(node);
  return elements ? node.wire(node.dim_value(std::ssize(*elements)))
                  : node.any_input(0).apply(ir::SequenceLength{});
}

Wire part_lengths(Node& node, const Dim& size) {
  if (node.has_input(1) && node.input(1).rank() > 0) {
    return node.input(1).cast(DType::Int64);
  }
  const Dim length = node.has_input(1) ? dim_of(node.input(1)) : 1;
  node.require_at_least(length, 1, "the length of a part");
  const Wire numbers = node.input(0).iota(ceil_div(size, length));
  const Wire full = numbers.scalar_of(length);
  return (numbers.scalar_of(size) - (numbers * full)).apply(BinaryKind::Min, full);
}

Outputs split_to_sequence(Node& node) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", 0));
  const bool squeeze = !node.flag("keepdims", true) && !node.has_input(1);
  const Wire lengths = part_lengths(node, x.size(axis));
  const std::optional<Dims> known = node.known_dims(lengths.id());
  if (!known || std::ssize(*known) > longest_dissolved) {
    return x.apply(ir::SplitToSequence{axis, squeeze}, {lengths});
  }
  Wires parts;
  Dim start = 0;
  for (const Dim& length : *known) {
    parts.push_back(squeeze ? x.at(axis, start) : x.narrow(axis, start, length));
    start = start + length;
  }
  node.require_equal(start, x.size(axis), "the sum of the parts");
  return make_sequence(node, parts, x.dtype());
}

Outputs concat_from_sequence(Node& node) {
  const std::int64_t axis = node.integer("axis");
  const bool stack = node.flag("new_axis");
  const ir::ValueIds* known = known_elements(node);
  if (!known || known->empty()) {
    return node.any_input(0).apply(ir::JoinSequence{axis, stack});
  }
  Wires elements = wires_of(node, *known);
  for (Wire& element : elements) {
    element = stack ? element.unsqueeze(axis) : element;
  }
  return stack ? concat(elements, axis) : join_parts(node, elements, axis);
}

Outputs sequence_map(Node& node) {
  const GraphDef& body = node.subgraph("body");
  const Wire length = sequence_length(node).wires.front();
  Wires captured = node.any_inputs();
  const auto count = std::ssize(captured);
  for (const Wire& input : captured) {
    if (input.type().kind == Value::Kind::None) {
      throw NotYetKnown{Detail::Rank};
    }
  }
  const Wires outer = values_named(node, body.captures);
  captured.insert(captured.end(), outer.begin(), outer.end());
  const auto results = transformed<Wires>(body.outputs, [&](const PortDef& output) {
    return make_sequence(node, {}, output.type.dtype);
  });
  const auto step = [&](const Iteration& now) {
    Wires arguments(now.captured.begin(), now.captured.begin() + count);
    for (Wire& argument : arguments) {
      if (argument.type().kind == Value::Kind::Sequence) {
        argument = argument.apply(ir::SequenceAt{}, {now.number});
      }
    }
    Wires next = call_graph(node, now.number.builder(), body, arguments,
                            {now.captured.begin() + count, now.captured.end()});
    for (std::size_t i = 0; i < next.size(); ++i) {
      next[i] = now.carried[i].apply(ir::SequenceInsert{}, {next[i]});
    }
    next.insert(next.begin(), now.condition);
    return next;
  };
  return add_loop(node, {length, {}, results, captured, step});
}

Outputs optional(Node& node) {
  if (node.has_input(0)) {
    node.ignore({"type"});
    return node.any_input(0);
  }
  const std::shared_ptr<const PortDef>& stated = node.attribute("type").type;
  return node.wire(node.add(ir::Nothing{stated ? stated->type : PortDef{}.type}, {}));
}

bool may_be_empty(Wire value) {
  return value.type().optional || value.type().kind == Value::Kind::None;
}

Outputs optional_has_element(Node& node) {
  if (node.has_input(0) && may_be_empty(node.any_input(0))) {
    return node.any_input(0).apply(ir::HasValue{});
  }
  return node.wire(node.scalar(node.has_input(0) ? 1 : 0, DType::Bool));
}

Outputs optional_get_element(Node& node) {
  const Wire value = node.any_input(0);
  return may_be_empty(value) ? value.apply(ir::Unwrap{}) : value;
}

constexpr OpEntry sequence_table[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", sequence_length},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

const OpTable sequence_ops = sequence_table;

}  // namespace offramp::onnx
