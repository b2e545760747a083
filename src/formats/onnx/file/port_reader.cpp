#include "formats/onnx/file/port_reader.hpp"

#include "formats/onnx/file/tensor_reader.hpp"

namespace offramp::onnx {
namespace {

enum class PortField : std::uint32_t { Name = 1, Type = 2 };
enum class TypeField : std::uint32_t {
  Tensor = 1,
  Sequence = 4,
  Map = 5,
  Sparse = 8,
  Optional = 9
};
enum class TensorTypeField : std::uint32_t { ElementType = 1, Shape = 2 };
enum class DimField : std::uint32_t { Value = 1, Name = 2 };

constexpr std::uint32_t dim_field = 1;
constexpr std::uint32_t element_field = 1;
constexpr std::uint32_t map_value_field = 2;

/// An optional sequence of maps of tensors is the deepest type that ops take.
constexpr int deepest_type = 4;

void read_dim(Message message, PortDef& port) {
  Dim& size = port.type.shape.emplace_back(Dim::unknown());
  Name& name = port.axis_names.emplace_back();
  while (message.next()) {
    if (message.field<DimField>() == DimField::Name) {
      name = message.bytes();
    } else if (message.field<DimField>() == DimField::Value) {
      const std::int64_t value = message.integer();
      size = value >= 0 ? Dim(value) : Dim::unknown();
    }
  }
  // Exporters write these for "any size", not to say that two sizes are equal.
  if (name == "?" || name == "None" || name == "-1") {
    name = {};
  }
}

PortDef read_tensor_type(Message message) {
  PortDef port{.name = {}, .type = ir::Type::unranked(DType::Undefined)};
  while (message.next()) {
    if (message.field<TensorTypeField>() == TensorTypeField::ElementType) {
      const std::int64_t code = message.integer();
      port.type.dtype = code == 0 ? DType::Undefined : dtype_from_code(code);
    } else if (message.field<TensorTypeField>() == TensorTypeField::Shape) {
      port.type.ranked = true;
      for (Message shape = message.message(); shape.next();) {
        if (shape.field<std::uint32_t>() == dim_field) {
          read_dim(shape.message(), port);
        }
      }
    }
  }
  return port;
}

PortDef read_type_at(Message message, int depth);

/// Exporters are careless about the shapes inside containers, so those are dropped.
ir::Type read_contents(Message container, std::uint32_t field, int depth) {
  ir::Type type = PortDef{}.type;
  while (container.next() && depth < deepest_type) {
    if (container.field<std::uint32_t>() == field) {
      type = read_type_at(container.message(), depth + 1).type;
    }
  }
  return {.dtype = type.dtype, .ranked = false, .kind = type.kind};
}

ir::Type container_of(Value::Kind kind, const ir::Type& contents) {
  const DType dtype = contents.kind == Value::Kind::Tensor ? contents.dtype : DType::Undefined;
  return {.dtype = dtype, .ranked = false, .kind = kind};
}

PortDef read_type_at(Message message, int depth) {
  PortDef port;
  while (message.next()) {
    switch (message.field<TypeField>()) {
      case TypeField::Tensor:
      case TypeField::Sparse: port = read_tensor_type(message.message()); break;
      case TypeField::Sequence:
        port.type = container_of(Value::Kind::Sequence,
                                 read_contents(message.message(), element_field, depth));
        break;
      case TypeField::Map:
        port.type = container_of(Value::Kind::Map,
                                 read_contents(message.message(), map_value_field, depth));
        break;
      case TypeField::Optional:
        port.type = read_contents(message.message(), element_field, depth);
        port.type.optional = true;
        break;
    }
  }
  return port;
}

}  // namespace

PortDef read_type(Message message) {
  return read_type_at(message, 0);
}

PortDef read_port(Message message) {
  PortDef port;
  Name name;
  while (message.next()) {
    switch (message.field<PortField>()) {
      case PortField::Name: name = message.bytes(); break;
      case PortField::Type: {
        const std::string_view encoded = message.bytes();
        port = read_type(Message(encoded));
        if (port.type.kind != Value::Kind::Tensor || port.type.optional) {
          port.encoded_type = encoded;
        }
        break;
      }
    }
  }
  port.name = name;
  return port;
}

}  // namespace offramp::onnx
