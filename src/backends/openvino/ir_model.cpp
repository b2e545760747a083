#include "backends/openvino/ir_model.hpp"

#include <algorithm>

#include "backends/openvino/requests.hpp"
#include "ir/ops/control.hpp"
#include "platform/input_file.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"

namespace offramp::openvino {
namespace {

using FilesPtr = std::shared_ptr<const IrFiles>;

FilesPtr read_files(const std::filesystem::path& path) {
  const InputFile text(path);
  IrFiles files{path, text.contents(), {}};
  if (files.text.empty()) {
    throw ModelError("expected a model in OpenVINO's format, found an empty file");
  }
  const std::filesystem::path location = path.filename().replace_extension(".bin");
  try {
    // A model without constants needs none.
    if (const std::optional<std::filesystem::path> found = find_beside_model(path, location)) {
      files.weights = InputFile(*found).contents();
    }
  } catch (const Error&) {
    rethrow_with_context(fmt::format("weights file '{}'", location.string()));
  }
  text.require_unchanged();
  return std::make_shared<const IrFiles>(std::move(files));
}

struct Signature {
  std::vector<std::string> names;
  ir::Types types;
};

template <class Count, class PortAt>
Signature read_ports(const ov_model_t* model, Count count, PortAt port_at, std::string_view stem) {
  std::size_t size = 0;
  check(count(model, &size), "count ports");
  Signature ports;
  for (std::size_t i = 0; i < size; ++i) {
    const auto port = make<ov_output_const_port_t>("give a port", port_at, model, i);
    char* name = nullptr;
    const bool is_named = static_cast<int>(api().ov_port_get_any_name(port.get(), &name)) == 0;
    ports.names.push_back(is_named ? Owned<char>(name).get() : fmt::format("{}{}", stem, i));
    ports.types.push_back(type_of(port.get()));
    if (ports.types.back().dtype == DType::Undefined) {
      fail<UnsupportedError>("the {} '{}' has an element type that cannot be passed", stem,
                             ports.names.back());
    }
  }
  return ports;
}

Signature inputs_of(const ov_model_t* model) {
  return read_ports(model, api().ov_model_inputs_size, api().ov_model_const_input_by_index,
                    "input");
}

Signature outputs_of(const ov_model_t* model) {
  return read_ports(model, api().ov_model_outputs_size, api().ov_model_const_output_by_index,
                    "output");
}

bool is_fixed(const ir::Type& type) {
  return type.ranked && constants_of(type.shape);
}

void reshape(const ov_model_t* model, const ir::Types& inputs) {
  const ir::Types current = inputs_of(model).types;
  std::vector<std::size_t> positions;
  std::vector<std::vector<ov_dimension_t>> sizes(inputs.size());
  std::vector<ov_partial_shape_t> shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_fixed(inputs[i]) && inputs[i] != current[i]) {
      for (const Dim& size : inputs[i].shape) {
        sizes[i].push_back({size.value(), size.value()});
      }
      positions.push_back(i);
      shapes.push_back({{inputs[i].rank(), inputs[i].rank()}, sizes[i].data()});
    }
  }
  if (!positions.empty()) {
    check<InputError>(api().ov_model_reshape_by_port_indexes(model, positions.data(), shapes.data(),
                                                             shapes.size()),
                      "reshape the model");
  }
}

ir::Graph one_node_graph(const Signature& inputs, const ir::Op& op,
                         const std::vector<std::string>& output_names,
                         const std::filesystem::path& path) {
  ir::Graph graph;
  ir::ValueIds arguments;
  for (std::size_t i = 0; i < inputs.names.size(); ++i) {
    arguments.push_back(graph.add_input(inputs.names[i], inputs.types[i]));
  }
  const ir::NodeId id = graph.add_node(op, arguments, {{path.stem().string(), "OpenVINO IR"}});
  for (std::size_t i = 0; i < output_names.size(); ++i) {
    graph.add_output(output_names[i], graph.node(id).outputs[i]);
  }
  return graph;
}

/// For a model whose inputs are fixed.
ir::Graph fixed_graph(const ov_model_t* model, const FilesPtr& files) {
  const Signature outputs = outputs_of(model);
  for (std::size_t i = 0; i < outputs.types.size(); ++i) {
    if (!is_fixed(outputs.types[i])) {
      fail<UnsupportedError>(
          "the size of the output '{}' depends on the data, which Offramp can "
          "follow only in ONNX models",
          outputs.names[i]);
    }
  }
  return one_node_graph(inputs_of(model), IrModel{files, outputs.types}, outputs.names,
                        files->path);
}

class Reshaper final : public ir::GraphRecipe {
 public:
  Reshaper(std::shared_ptr<const Core> core, FilesPtr files)
      : core_(std::move(core)), files_(std::move(files)) {}

  std::string key(std::span<const Value> inputs) const override { return join(types_of(inputs)); }

  ir::Graph build(std::span<const Value> inputs) const override {
    const Owned<ov_model_t> model = core_->parse(files_->text, files_->weights);
    reshape(model.get(), types_of(inputs));
    return fixed_graph(model.get(), files_);
  }

 private:
  static ir::Types types_of(std::span<const Value> inputs) {
    return transformed<ir::Types>(inputs,
                                  [&](const Value& input) { return ir::Type::of(input.tensor()); });
  }

  std::shared_ptr<const Core> core_;
  FilesPtr files_;
};

std::string identity_of(const IrFiles& files, const ir::Types& inputs) {
  std::string identity = join(inputs);
  append_bytes(identity, fingerprint(files.text));
  append_bytes(identity, fingerprint(files.weights));
  return identity;
}

}  // namespace

void IrModel::fields(ir::Fields& fields) const {
  fields("path", files->path.string());
}

ir::Graph read_ir_model(const std::shared_ptr<const Core>& core, const std::filesystem::path& path,
                        const std::map<std::string, Shape>& shapes) {
  const FilesPtr files = read_files(path);
  const Owned<ov_model_t> model = core->parse(files->text, files->weights);
  Signature inputs = inputs_of(model.get());
  for (const auto& [name, shape] : shapes) {
    const auto found = std::ranges::find(inputs.names, name);
    if (found == inputs.names.end()) {
      fail<InputError>("a shape is given for '{}', but the model has no such input", name);
    }
    ir::Type& type = inputs.types[found - inputs.names.begin()];
    type = {type.dtype, to_dims(shape)};
  }
  reshape(model.get(), inputs.types);
  if (std::ranges::all_of(inputs.types, is_fixed)) {
    return fixed_graph(model.get(), files);
  }
  const Signature outputs = outputs_of(model.get());
  return one_node_graph(inputs,
                        ir::Deferred{std::make_shared<Reshaper>(core, files), outputs.types},
                        outputs.names, path);
}

std::unique_ptr<whole_graph::Compiled> build_ir_model(const Core& core, const ir::Graph& graph) {
  const ir::Node& node = graph.node(graph.nodes().front());
  const FilesPtr& files = node.op.as<IrModel>()->files;
  const auto types = transformed<ir::Types>(
      node.inputs, [&](const ir::ValueId input) { return graph.type(input); });
  CompiledModel model = core.compile(core.is_cpu() ? "" : identity_of(*files, types), [&] {
    Owned<ov_model_t> read = core.parse(files->text, files->weights);
    reshape(read.get(), types);
    return read;
  });
  if (!model.blob) {
    model.blob = {files, &files->weights};
  }
  // The node's inputs and outputs are the model's by position, as some may have no name.
  const auto bind = [&](const std::vector<ir::Port>& ports, const ir::ValueIds& all, auto port_at) {
    std::vector<Binding> bindings;
    for (const ir::Port& port : ports) {
      const std::size_t position = std::ranges::find(all, port.value) - all.begin();
      bindings.push_back(
          {make<ov_output_const_port_t>("give a port", port_at, model.handle.get(), position),
           graph.type(port.value)});
    }
    return bindings;
  };
  std::vector<Binding> inputs =
      bind(graph.inputs(), node.inputs, api().ov_compiled_model_input_by_index);
  std::vector<Binding> outputs =
      bind(graph.outputs(), node.outputs, api().ov_compiled_model_output_by_index);
  return make_requests(core, std::move(model), std::move(inputs), std::move(outputs));
}

}  // namespace offramp::openvino
