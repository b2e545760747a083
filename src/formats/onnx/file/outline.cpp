#include "formats/onnx/file/outline.hpp"

#include <set>

#include "formats/onnx/file/origin.hpp"

namespace offramp::onnx {
namespace {

// The numbers of fields in onnx.proto.
enum class OfModel : std::uint32_t {
  IrVersion = 1,
  Producer = 2,
  Domain = 4,
  Version = 5,
  Description = 6,
  Graph = 7,
};
enum class OfGraph : std::uint32_t {
  Name = 2,
  Initializer = 5,
  Description = 10,
  Input = 11,
  Output = 12,
};
enum class OfType : std::uint32_t { Tensor = 1, Sequence = 4, Map = 5, Sparse = 8, Optional = 9 };
enum class OfAxis : std::uint32_t { Size = 1, Name = 2, Denotation = 3 };
constexpr std::uint32_t name_of_tensor = 8;

/// Before this, every initializer had to be listed as an input.
constexpr std::int64_t first_version_with_defaults = 4;

/// The message at its field `number`, ready to read that.
std::optional<Message> at_field(Message message, std::uint32_t number) {
  while (message.next()) {
    if (message.field<std::uint32_t>() == number) {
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
    switch (message.field<OfAxis>()) {
      case OfAxis::Size: axis.size = message.integer(); break;
      case OfAxis::Name: axis.name = message.bytes(); break;
      case OfAxis::Denotation: axis.denotation = message.bytes(); break;
    }
  }
  return axis;
}

void outline_tensor(const Message& tensor, Outline::Port& port) {
  port.element_type = integer_at(tensor, 1);
  for (Message shape = message_at(tensor, 2); port.containers.empty() && shape.next();) {
    port.axes.push_back(outline_axis(shape.message()));
  }
}

Outline::Port outline_port(const Message& message) {
  Outline::Port port;
  port.name = text_at(message, 1);
  for (Message type = message_at(message, 2); type.next();) {
    switch (const auto kind = type.field<OfType>()) {
      case OfType::Tensor:
      case OfType::Sparse: outline_tensor(type.message(), port); break;
      case OfType::Sequence:
      case OfType::Optional:
        port.containers.emplace_back(kind == OfType::Sequence ? "seq" : "optional", 0);
        type = message_at(type.message(), 1);
        break;
      case OfType::Map: {
        const Message map = type.message();
        port.containers.emplace_back("map", integer_at(map, 1));
        type = message_at(map, 2);
        break;
      }
    }
  }
  return port;
}

void outline_graph(Message graph, bool has_defaults, Outline& outline) {
  std::set<std::string> initializers;
  while (graph.next()) {
    switch (graph.field<OfGraph>()) {
      case OfGraph::Name: outline.graph_name = graph.bytes(); break;
      case OfGraph::Description: outline.graph_description = graph.bytes(); break;
      case OfGraph::Input: outline.inputs.push_back(outline_port(graph.message())); break;
      case OfGraph::Output: outline.outputs.push_back(outline_port(graph.message())); break;
      case OfGraph::Initializer:
        initializers.insert(text_at(graph.message(), name_of_tensor));
        break;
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
    switch (model.field<OfModel>()) {
      case OfModel::IrVersion: ir_version = model.integer(); break;
      case OfModel::Producer: outline.producer_name = model.bytes(); break;
      case OfModel::Domain: outline.domain = model.bytes(); break;
      case OfModel::Version: outline.version = model.integer(); break;
      case OfModel::Description: outline.description = model.bytes(); break;
      case OfModel::Graph: graph = model.message(); break;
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
