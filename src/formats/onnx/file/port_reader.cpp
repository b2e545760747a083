#include "formats/onnx/file/port_reader.hpp"

#include "formats/onnx/file/tensor_reader.hpp"
#include "formats/onnx/schema.hpp"

namespace offramp::onnx {
namespace {

/// An optional sequence of maps of tensors is the deepest type that ops take.
constexpr int deepest_type = 4;

void read_dim(Message message, PortDef& port) {
  Dim& size = port.type.shape.emplace_back(Dim::unknown());
  Name& name = port.axis_names.emplace_back();
  while (message.next()) {
    if (message.number() == field::dim::dim_param) {
      name = message.bytes();
    } else if (message.number() == field::dim::dim_value) {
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
    if (message.number() == field::contents::elem_type) {
      const std::int64_t code = message.integer();
      port.type.dtype = code == 0 ? DType::Undefined : dtype_from_code(code);
    } else if (message.number() == field::contents::shape) {
      port.type.ranked = true;
      for (Message shape = message.message(); shape.next();) {
        if (shape.number() == field::shape::dim) {
          read_dim(shape.message(), port);
        }
      }
    }
  }
  return port;
}

PortDef read_type_at(Message message, int depth);

/// Exporters are careless about the shapes inside containers, so those are dropped.
ir::Type read_contents(Message container, std::uint32_t number, int depth) {
  ir::Type type = PortDef{}.type;
  while (container.next() && depth < deepest_type) {
    if (container.number() == number) {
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
    switch (message.number()) {
      case field::type::tensor_type:
      case field::type::sparse_tensor_type: port = read_tensor_type(message.message()); break;
      case field::type::sequence_type:
        port.type =
            container_of(Value::Kind::Sequence,
                         read_contents(message.message(), field::contents::elem_type, depth));
        break;
      case field::type::map_type:
        port.type = container_of(Value::Kind::Map,
                                 read_contents(message.message(), field::map::value_type, depth));
        break;
      case field::type::optional_type:
        port.type = read_contents(message.message(), field::contents::elem_type, depth);
        port.type.optional = true;
        break;
      default: break;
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
    switch (message.number()) {
      case field::port::name: name = message.bytes(); break;
      case field::port::type: {
        const std::string_view encoded = message.bytes();
        port = read_type(Message(encoded));
        if (port.type.kind != Value::Kind::Tensor || port.type.optional) {
          port.encoded_type = encoded;
        }
        break;
      }
      default: break;
    }
  }
  port.name = name;
  return port;
}

}  // namespace offramp::onnx
