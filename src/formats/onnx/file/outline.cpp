#include "formats/onnx/file/outline.hpp"

#include <set>

#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/schema.hpp"

namespace offramp::onnx {
namespace {

/// Before this, every initializer had to be listed as an input.
constexpr std::int64_t first_version_with_defaults = 4;

/// The message at its field `number`, ready to read that.
std::optional<Message> at_field(Message message, std::uint32_t number) {
  while (message.next()) {
    if (message.number() == number) {
      return message;
    }
  }
  return std::nullopt;
}

std::int64_t integer_at(const Message& message, std::uint32_t number) {
  std::optional<Message> found = at_field(message, number);
  return found ? found->integer() : 0;
}

std::string text_at(const Message& message, std::uint32_t number) {
  std::optional<Message> found = at_field(message, number);
  return found ? std::string(found->bytes()) : "";
}

/// Empty if it is absent.
Message message_at(const Message& message, std::uint32_t number) {
  std::optional<Message> found = at_field(message, number);
  return found ? found->message() : Message(std::string_view());
}

Outline::Axis outline_axis(Message message) {
  Outline::Axis axis;
  while (message.next()) {
    switch (message.number()) {
      case field::dim::dim_value: axis.size = message.integer(); break;
      case field::dim::dim_param: axis.name = message.bytes(); break;
      case field::dim::denotation: axis.denotation = message.bytes(); break;
      default: break;
    }
  }
  return axis;
}

void outline_tensor(const Message& tensor, Outline::Port& port) {
  port.element_type = integer_at(tensor, field::contents::elem_type);
  for (Message shape = message_at(tensor, field::contents::shape);
       port.containers.empty() && shape.next();) {
    port.axes.push_back(outline_axis(shape.message()));
  }
}

Outline::Port outline_port(const Message& message) {
  Outline::Port port;
  port.name = text_at(message, field::port::name);
  for (Message type = message_at(message, field::port::type); type.next();) {
    switch (const auto kind = type.number()) {
      case field::type::tensor_type:
      case field::type::sparse_tensor_type: outline_tensor(type.message(), port); break;
      case field::type::sequence_type:
      case field::type::optional_type:
        port.containers.emplace_back(kind == field::type::sequence_type ? "seq" : "optional", 0);
        type = message_at(type.message(), field::contents::elem_type);
        break;
      case field::type::map_type: {
        const Message map = type.message();
        port.containers.emplace_back("map", integer_at(map, field::map::key_type));
        type = message_at(map, field::map::value_type);
        break;
      }
      default: break;
    }
  }
  return port;
}

void outline_graph(Message graph, bool has_defaults, Outline& outline) {
  std::set<std::string> initializers;
  while (graph.next()) {
    switch (graph.number()) {
      case field::graph::name: outline.graph_name = graph.bytes(); break;
      case field::graph::doc_string: outline.graph_description = graph.bytes(); break;
      case field::graph::input: outline.inputs.push_back(outline_port(graph.message())); break;
      case field::graph::output: outline.outputs.push_back(outline_port(graph.message())); break;
      case field::graph::initializer:
        initializers.insert(text_at(graph.message(), field::tensor::name));
        break;
      default: break;
    }
  }
  for (Outline::Port& input : outline.inputs) {
    input.is_overridable = has_defaults && initializers.contains(input.name);
  }
}

std::optional<Outline> outline_model(Message model) {
  Outline outline;
  std::int64_t ir_version = 0;
  std::optional<Message> graph;
  while (model.next()) {
    switch (model.number()) {
      case field::model::ir_version: ir_version = model.integer(); break;
      case field::model::producer_name: outline.producer_name = model.bytes(); break;
      case field::model::domain: outline.domain = model.bytes(); break;
      case field::model::model_version: outline.version = model.integer(); break;
      case field::model::doc_string: outline.description = model.bytes(); break;
      case field::model::graph: graph = model.message(); break;
      default: break;
    }
  }
  if (!graph) {
    return std::nullopt;
  }
  outline_graph(*graph, ir_version >= first_version_with_defaults, outline);
  return outline;
}

}  // namespace

std::optional<Outline> read_outline(const ModelSource& source) {
  try {
    if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
      return outline_model(Origin(*path).message());
    }
    if (const auto* bytes = std::get_if<std::span<const std::byte>>(&source.content)) {
      return outline_model(Message({reinterpret_cast<const char*>(bytes->data()), bytes->size()}));
    }
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace offramp::onnx
