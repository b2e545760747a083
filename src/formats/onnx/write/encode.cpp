#include "formats/onnx/write/encode.hpp"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/file/six_bits.hpp"
#include "formats/onnx/schema.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

using protozero::pbf_writer;

/// Smaller tensors stay in the model, where shape inference can read them.
constexpr std::size_t smallest_external = 1024;

void add_text(pbf_writer& message, std::uint32_t number, std::string_view text) {
  message.add_bytes(number, text.empty() ? "" : text.data(), text.size());
}

void add_unless_empty(pbf_writer& message, std::uint32_t number, std::string_view text) {
  if (!text.empty()) {
    add_text(message, number, text);
  }
}

void add_texts(pbf_writer& message, std::uint32_t number, const Names& texts) {
  for (const Name text : texts) {
    add_text(message, number, text);
  }
}

/// A small message on its own. Unlike a nested writer's, it is written even if it is empty.
template <class Fill>
std::string small_message(Fill fill) {
  std::string bytes;
  pbf_writer message(bytes);
  fill(message);
  return bytes;
}

std::string wrapped(std::uint32_t number, std::string_view inner) {
  return small_message([&](pbf_writer& message) { add_text(message, number, inner); });
}

std::string entry(Name key, Name value) {
  return wrapped(field::entry::key, key) + wrapped(field::entry::value, value);
}

std::string shape_of(const PortDef& port) {
  std::string shape;
  for (std::size_t axis = 0; axis < port.type.shape.size(); ++axis) {
    shape += wrapped(field::shape::dim, small_message([&](pbf_writer& dim) {
                       if (const auto size = port.type.shape[axis].constant()) {
                         dim.add_int64(field::dim::dim_value, *size);
                       } else if (axis < port.axis_names.size()) {
                         add_unless_empty(dim, field::dim::dim_param, port.axis_names[axis]);
                       }
                     }));
  }
  return shape;
}

std::string type_of(const PortDef& port) {
  if (!port.encoded_type.empty() || port.type.kind == Value::Kind::None) {
    return std::string(port.encoded_type);
  }
  if (port.type.kind == Value::Kind::Map) {
    fail<UnsupportedError>("the type of the keys of '{}' is unknown", port.name);
  }
  std::string type =
      wrapped(field::type::tensor_type, small_message([&](pbf_writer& tensor) {
                tensor.add_int32(field::contents::elem_type, static_cast<int>(port.type.dtype));
                if (port.type.ranked) {
                  add_text(tensor, field::contents::shape, shape_of(port));
                }
              }));
  if (port.type.kind == Value::Kind::Sequence) {
    type = wrapped(field::type::sequence_type, wrapped(field::contents::elem_type, type));
  }
  return port.type.optional
             ? wrapped(field::type::optional_type, wrapped(field::contents::elem_type, type))
             : type;
}

void add_ports(pbf_writer& graph, std::uint32_t number, const std::vector<PortDef>& ports) {
  for (const PortDef& port : ports) {
    pbf_writer message(graph, number);
    add_text(message, field::port::name, port.name);
    add_unless_empty(message, field::port::type, type_of(port));
  }
}

void add_opsets(pbf_writer& owner, std::uint32_t number, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    pbf_writer message(owner, number);
    add_text(message, field::opset::domain, domain);
    message.add_int64(field::opset::version, version);
  }
}

/// The oldest version of the file format that has what the model uses.
std::int64_t ir_version(const ModelFile& model) {
  const auto version_of = [&](Name domain) {
    const auto found = model.opsets.find(domain);
    return found == model.opsets.end() ? 0 : found->second;
  };
  std::int64_t version = 7;
  for (const std::int64_t first_opset_of_next : {15, 19, 21, 23, 24, 25, 28}) {
    version += version_of("") >= first_opset_of_next ? 1 : 0;
  }
  const bool is_recent = !model.functions.empty() || version_of("ai.onnx.ml") > 3;
  return std::max<std::int64_t>(version, is_recent ? 10 : 0);
}

Attribute::Kind kind_of(const Attribute& attribute) {
  using Kind = Attribute::Kind;
  // The reader makes a sparse tensor dense.
  const Kind kind = attribute.tensor.dtype() == DType::Undefined ? attribute.kind : Kind::Tensor;
  if (kind == Kind::Undefined ||
      (kind > Kind::Texts && kind != Kind::Type && attribute.reference.empty())) {
    fail<UnsupportedError>("the attribute '{}' is of a kind that cannot be written",
                           attribute.name);
  }
  return kind;
}

class Encoder {
 public:
  explicit Encoder(EncodeOptions encoding) : encoding_(std::move(encoding)) {}

  void model(pbf_writer message, const ModelFile& file) const {
    message.add_int64(field::model::ir_version, ir_version(file));
    add_text(message, field::model::producer_name, "offramp");
    add_text(message, field::model::producer_version, OFFRAMP_VERSION);
    graph({message, field::model::graph}, file.graph);
    add_opsets(message, field::model::opset_import, file.opsets);
    for (const auto& [key, value] : file.metadata) {
      add_text(message, field::model::metadata_props, entry(key, value));
    }
    for (const auto& [id, definition] : file.functions) {
      function({message, field::model::functions}, id, definition);
    }
  }

  void tensor(pbf_writer message, const Tensor& value, Name name) const {
    for (const std::int64_t size : value.shape()) {
      message.add_int64(field::tensor::dims, size);
    }
    message.add_int32(field::tensor::data_type, static_cast<int>(value.dtype()));
    add_unless_empty(message, field::tensor::name, name);
    if (value.size() > 0) {
      elements(message, value.contiguous());
    }
  }

 private:
  void elements(pbf_writer& message, const Tensor& dense) const {
    const std::string_view held(reinterpret_cast<const char*>(dense.bytes()), dense.byte_size());
    const std::string packed = has_six_bits(dense.dtype()) ? pack_six_bits(held) : std::string();
    const std::string_view bytes = has_six_bits(dense.dtype()) ? packed : held;
    if (dense.dtype() == DType::String) {
      for (const std::string& text : dense.data<std::string>()) {
        add_text(message, field::tensor::string_data, text);
      }
    } else if (encoding_.store_outside && bytes.size() >= smallest_external) {
      const auto [location, offset] = encoding_.store_outside(bytes);
      add_text(message, field::tensor::external_data, entry("location", location));
      add_text(message, field::tensor::external_data, entry("offset", std::to_string(offset)));
      add_text(message, field::tensor::external_data,
               entry("length", std::to_string(bytes.size())));
      message.add_enum(field::tensor::data_location, 1);
    } else if (encoding_.lists_numbers && dense.dtype() == DType::Float32) {
      add_text(message, field::tensor::float_data, bytes);
    } else if (encoding_.lists_numbers && dense.dtype() == DType::Int64) {
      const std::span<std::int64_t> values = dense.data<std::int64_t>();
      message.add_packed_int64(field::tensor::int64_data, values.begin(), values.end());
    } else {
      add_text(message, field::tensor::raw_data, bytes);
    }
  }

  void graph(pbf_writer message, const GraphDef& definition) const {
    for (const NodeDef& one : definition.nodes) {
      node({message, field::graph::node}, one);
    }
    add_text(message, field::graph::name, definition.name.empty() ? "graph" : definition.name);
    for (const Initializer& weight : definition.initializers) {
      tensor({message, field::graph::initializer}, weight.tensor, weight.name);
    }
    add_ports(message, field::graph::input, definition.inputs);
    add_ports(message, field::graph::output, definition.outputs);
  }

  void node(pbf_writer message, const NodeDef& definition) const {
    add_texts(message, field::node::input, definition.inputs);
    add_texts(message, field::node::output, definition.outputs);
    add_unless_empty(message, field::node::name, definition.name);
    add_text(message, field::node::op_type, definition.op_type);
    for (const Attribute& one : definition.attributes) {
      attribute({message, field::node::attribute}, one);
    }
    add_unless_empty(message, field::node::domain, definition.domain);
    add_unless_empty(message, field::node::overload, definition.overload);
  }

  void attribute(pbf_writer message, const Attribute& value) const {
    namespace at = field::attribute;
    using enum Attribute::Kind;
    const Attribute::Kind kind = kind_of(value);
    const bool is_list = kind == Reals || kind == Integers || kind == Texts;
    add_text(message, at::name, value.name);
    for (const double real : value.reals) {
      message.add_float(is_list ? at::floats : at::f, static_cast<float>(real));
    }
    for (const std::int64_t integer : value.integers) {
      message.add_int64(is_list ? at::ints : at::i, integer);
    }
    add_texts(message, is_list ? at::strings : at::s, value.texts);
    if (value.tensor.dtype() != DType::Undefined) {
      tensor({message, at::t}, value.tensor, {});
    }
    if (value.graph) {
      graph({message, at::g}, *value.graph);
    }
    if (value.type) {
      add_text(message, at::tp, type_of(*value.type));
    }
    message.add_enum(at::type, static_cast<int>(kind));
    add_unless_empty(message, at::ref_attr_name, value.reference);
  }

  void function(pbf_writer message, const FunctionId& id, const FunctionDef& definition) const {
    const auto& [domain, name, overload] = id;
    add_text(message, field::function::name, name);
    for (const PortDef& port : definition.body.inputs) {
      add_text(message, field::function::input, port.name);
    }
    for (const PortDef& port : definition.body.outputs) {
      add_text(message, field::function::output, port.name);
    }
    add_texts(message, field::function::attribute, definition.parameters);
    for (const NodeDef& one : definition.body.nodes) {
      node({message, field::function::node}, one);
    }
    add_opsets(message, field::function::opset_import, definition.opsets);
    add_text(message, field::function::domain, domain);
    for (const Attribute& fallback : definition.defaults) {
      attribute({message, field::function::attribute_proto}, fallback);
    }
    add_unless_empty(message, field::function::overload, overload);
  }

  EncodeOptions encoding_;
};

std::size_t weight_bytes(const GraphDef& graph) {
  std::size_t total = 0;
  for (const Initializer& weight : graph.initializers) {
    total += weight.tensor.byte_size();
  }
  for (const NodeDef& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      total += attribute.graph ? weight_bytes(*attribute.graph) : 0;
      total += attribute.tensor.dtype() == DType::Undefined ? 0 : attribute.tensor.byte_size();
    }
  }
  return total;
}

}  // namespace

std::size_t weight_bytes(const ModelFile& model) {
  std::size_t total = weight_bytes(model.graph);
  for (const auto& [id, function] : model.functions) {
    total += weight_bytes(function.body);
  }
  return total;
}

std::string encode(const ModelFile& model, const EncodeOptions& encoding) {
  constexpr std::size_t room_per_node = 1024;
  std::string bytes;
  bytes.reserve((encoding.store_outside ? 0 : weight_bytes(model)) +
                (model.graph.nodes.size() * room_per_node));
  Encoder(encoding).model(pbf_writer(bytes), model);
  return bytes;
}

std::string encode(const Tensor& tensor, Name name) {
  std::string bytes;
  Encoder({}).tensor(pbf_writer(bytes), tensor, name);
  return bytes;
}

}  // namespace offramp::onnx
