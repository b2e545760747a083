// Prints encoded messages in protobuf's text format, so that one encoder serves both formats.

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "formats/onnx/schema.hpp"
#include "formats/onnx/write/encode.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

// clang-format off
/// What a field holds: numbers, text, or the message of that name.
enum class Form : std::uint8_t {
  Integer, Real, Text, Integers, Reals, AttributeKind,
  Model, Opset, Entry, Graph, Function, Node, Attribute, Tensor, Port, Type, TensorType, Container,
  Map, Shape, Dim,
};
// clang-format on

struct Field {
  Form owner;
  std::uint32_t number;
  std::string_view name;
  Form form;
};

#define FIELD(owner, message, name, form) {Form::owner, field::message::name, #name, Form::form}
constexpr Field fields[] = {
    FIELD(Model, model, ir_version, Integer),
    FIELD(Model, model, producer_name, Text),
    FIELD(Model, model, producer_version, Text),
    FIELD(Model, model, graph, Graph),
    FIELD(Model, model, opset_import, Opset),
    FIELD(Model, model, metadata_props, Entry),
    FIELD(Model, model, functions, Function),
    FIELD(Opset, opset, domain, Text),
    FIELD(Opset, opset, version, Integer),
    FIELD(Entry, entry, key, Text),
    FIELD(Entry, entry, value, Text),
    FIELD(Graph, graph, node, Node),
    FIELD(Graph, graph, name, Text),
    FIELD(Graph, graph, initializer, Tensor),
    FIELD(Graph, graph, input, Port),
    FIELD(Graph, graph, output, Port),
    FIELD(Function, function, name, Text),
    FIELD(Function, function, input, Text),
    FIELD(Function, function, output, Text),
    FIELD(Function, function, attribute, Text),
    FIELD(Function, function, node, Node),
    FIELD(Function, function, opset_import, Opset),
    FIELD(Function, function, domain, Text),
    FIELD(Function, function, attribute_proto, Attribute),
    FIELD(Function, function, overload, Text),
    FIELD(Node, node, input, Text),
    FIELD(Node, node, output, Text),
    FIELD(Node, node, name, Text),
    FIELD(Node, node, op_type, Text),
    FIELD(Node, node, attribute, Attribute),
    FIELD(Node, node, domain, Text),
    FIELD(Node, node, overload, Text),
    FIELD(Attribute, attribute, name, Text),
    FIELD(Attribute, attribute, f, Real),
    FIELD(Attribute, attribute, i, Integer),
    FIELD(Attribute, attribute, s, Text),
    FIELD(Attribute, attribute, t, Tensor),
    FIELD(Attribute, attribute, g, Graph),
    FIELD(Attribute, attribute, floats, Real),
    FIELD(Attribute, attribute, ints, Integer),
    FIELD(Attribute, attribute, strings, Text),
    FIELD(Attribute, attribute, tp, Type),
    FIELD(Attribute, attribute, type, AttributeKind),
    FIELD(Attribute, attribute, ref_attr_name, Text),
    FIELD(Tensor, tensor, dims, Integer),
    FIELD(Tensor, tensor, data_type, Integer),
    FIELD(Tensor, tensor, float_data, Reals),
    FIELD(Tensor, tensor, string_data, Text),
    FIELD(Tensor, tensor, int64_data, Integers),
    FIELD(Tensor, tensor, name, Text),
    FIELD(Tensor, tensor, raw_data, Text),
    FIELD(Tensor, tensor, external_data, Entry),
    FIELD(Tensor, tensor, data_location, Integer),
    FIELD(Port, port, name, Text),
    FIELD(Port, port, type, Type),
    FIELD(Type, type, tensor_type, TensorType),
    FIELD(Type, type, sequence_type, Container),
    FIELD(Type, type, map_type, Map),
    FIELD(Type, type, optional_type, Container),
    FIELD(TensorType, contents, elem_type, Integer),
    FIELD(TensorType, contents, shape, Shape),
    FIELD(Container, contents, elem_type, Type),
    FIELD(Map, map, key_type, Integer),
    FIELD(Map, map, value_type, Type),
    FIELD(Shape, shape, dim, Dim),
    FIELD(Dim, dim, dim_value, Integer),
    FIELD(Dim, dim, dim_param, Text),
};
#undef FIELD

/// Types that a file encoded come through unchecked, so neither their depth nor their wire types
/// can be trusted.
constexpr int deepest_message = 1000;

bool has_wire_type(const protozero::pbf_reader& reader, Form form) {
  using enum protozero::pbf_wire_type;
  const bool is_varint = form == Form::Integer || form == Form::AttributeKind;
  const auto expected = form == Form::Real ? fixed32 : length_delimited;
  return reader.wire_type() == (is_varint ? varint : expected);
}

void print_text(std::string& text, protozero::data_view bytes) {
  text += '"';
  for (const unsigned char letter : std::string_view(bytes.data(), bytes.size())) {
    if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') {
      text += static_cast<char>(letter);
      continue;
    }
    text += '\\';
    for (const int shift : {6, 3, 0}) {
      text += static_cast<char>('0' + ((letter >> shift) & 7));
    }
  }
  text += '"';
}

std::string kind_name(int kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"UNDEFINED", "FLOAT", "INT", "STRING", "TENSOR", "GRAPH", "FLOATS", "INTS", "STRINGS"});
  return kind < std::ssize(names) ? std::string(names[kind]) : std::to_string(kind);
}

void print_value(std::string& text, protozero::pbf_reader& reader, Form form) {
  switch (form) {
    case Form::Integer: text += std::to_string(reader.get_int64()); break;
    case Form::Real: text += fmt::format("{}", reader.get_float()); break;
    case Form::Integers: text += bracketed(reader.get_packed_int64()); break;
    case Form::Reals: text += bracketed(reader.get_packed_float()); break;
    case Form::AttributeKind: text += kind_name(reader.get_enum()); break;
    default: print_text(text, reader.get_view()); break;
  }
}

void print_message(std::string& text, protozero::pbf_reader reader, Form owner, int depth) {
  while (depth < deepest_message && reader.next()) {
    const Field* known = std::find_if(std::begin(fields), std::end(fields), [&](const Field& one) {
      return one.owner == owner && one.number == reader.tag();
    });
    if (known == std::end(fields) || !has_wire_type(reader, known->form)) {
      reader.skip();
      continue;
    }
    text.append(2 * depth, ' ').append(known->name);
    if (known->form < Form::Model) {
      print_value(text += ": ", reader, known->form);
    } else {
      print_message(text += " {\n", reader.get_message(), known->form, depth + 1);
      text.append(2 * depth, ' ') += '}';
    }
    text += '\n';
  }
}

}  // namespace

std::string print_encoded(std::string_view model) {
  std::string text;
  try {
    print_message(text, {model.data(), model.size()}, Form::Model, 0);
  } catch (const protozero::exception&) {
    fail<ModelError>("the declared type of an input or output is damaged");
  }
  return text;
}

}  // namespace offramp::onnx
