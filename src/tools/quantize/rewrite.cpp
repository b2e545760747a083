#include "tools/quantize/rewrite.hpp"

#include <algorithm>

#include "support/ranges.hpp"
#include "tools/quantize/layer_writer.hpp"

namespace offramp::quantizer {
namespace {

using onnx::NodeDef;
using onnx::PortDef;

/// The ports that are to become `dtype`.
onnx::Names changing_ports(const std::vector<PortDef>& ports, DType dtype) {
  onnx::Names names;
  for (const PortDef& port : ports) {
    if (dtype != DType::Float32 && is_float_tensor(port) && !contains(names, port.name)) {
      names.push_back(port.name);
    }
  }
  return names;
}

void set_dtype(std::vector<PortDef>& ports, Name name, DType dtype) {
  for (PortDef& port : ports) {
    if (port.name == name) {
      port.type.dtype = dtype;
      port.encoded_type = {};
    }
  }
}

/// The ports keep their names, so the floats inside get new ones.
void quantize_ports(GraphEditor& editor, LayerWriter& writer, const QuantizeOptions& settings) {
  onnx::GraphDef& graph = editor.graph();
  const onnx::Names inputs = changing_ports(graph.inputs, settings.input_dtype);
  for (const Name name : changing_ports(graph.outputs, settings.output_dtype)) {
    if (std::ranges::count(graph.inputs, name, &PortDef::name) == 0) {
      const Name real = editor.fresh(name, "real");
      const onnx::Names p = writer.parameters(name, settings.output_dtype);
      editor.rename(name, real);
      editor.add("QuantizeLinear", {real, p[0], p[1]}, {name});
      set_dtype(graph.outputs, name, settings.output_dtype);
    }
  }
  for (const Name name : inputs) {
    const Name real = editor.fresh(name, "real");
    const onnx::Names p = writer.parameters(name, settings.input_dtype);
    editor.rename(name, real);
    editor.add("DequantizeLinear", {name, p[0], p[1]}, {real});
    set_dtype(graph.inputs, name, settings.input_dtype);
    set_dtype(graph.outputs, name, settings.input_dtype);
  }
}

StoredValues all_stored(const FloatModel& model) {
  return model.stored_values(std::vector<bool>(model.layers().size(), true));
}

}  // namespace

NameSet values_to_calibrate(const FloatModel& model, const QuantizeOptions& settings) {
  const onnx::GraphDef& graph = model.file()->graph;
  NameSet names;
  for (const onnx::Names& ports : {changing_ports(graph.inputs, settings.input_dtype),
                                   changing_ports(graph.outputs, settings.output_dtype)}) {
    names.insert(ports.begin(), ports.end());
  }
  for (const Layer& layer : model.layers()) {
    if (!settings.dynamic && layer.kind != Layer::Kind::Embedding) {
      names.insert(layer.node->inputs.front());
    }
  }
  for (const auto& [value, range_of] : all_stored(model)) {
    names.insert(range_of);
  }
  return names;
}

std::shared_ptr<const onnx::ModelFile> write_quantized(const Recipe& recipe,
                                                       const std::vector<bool>& quantized) {
  const FloatModel& model = *recipe.model;
  const std::vector<Layer>& layers = model.layers();
  const StoredValues stored = model.stored_values(quantized);
  GraphEditor editor(*model.file());
  LayerWriter writer(editor, recipe);
  for (const Name name : changing_ports(editor.graph().inputs, recipe.settings->input_dtype)) {
    writer.set_rounded(name);
  }
  std::size_t next_layer = 0;
  for (const NodeDef& original : model.file()->graph.nodes) {
    NodeDef node = original;
    for (Name& input : node.inputs) {
      if (const auto found = stored.find(input); found != stored.end()) {
        input = writer.rounded(input, found->second);
      }
    }
    const bool is_layer = next_layer < layers.size() && layers[next_layer].node == &original;
    if (is_layer && quantized[next_layer]) {
      writer.add_layer(layers[next_layer], std::move(node));
    } else {
      editor.add(std::move(node));
    }
    next_layer += is_layer ? 1 : 0;
  }
  quantize_ports(editor, writer, *recipe.settings);
  return std::move(editor).finish();
}

std::shared_ptr<const onnx::ModelFile> write_twins(const Recipe& recipe) {
  const FloatModel& model = *recipe.model;
  const StoredValues stored = all_stored(model);
  GraphEditor editor(*model.file());
  LayerWriter writer(editor, recipe);
  editor.graph().nodes = model.file()->graph.nodes;
  editor.graph().outputs.clear();
  const auto twin_of = [&](NodeDef node) {
    node.name = {};
    node.outputs = {editor.fresh(node.outputs.front(), "twin")};
    return node;
  };
  for (const Layer& layer : model.layers()) {
    NodeDef twin = twin_of(*layer.node);
    Name result = twin.outputs.front();
    writer.add_layer(layer, std::move(twin));
    if (const NodeDef* clamp = model.clamp_after(*layer.node)) {
      twin = twin_of(*clamp);
      twin.inputs.front() = result;
      result = editor.add(std::move(twin));
    }
    const Name exact = model.clamped_result(*layer.node);
    editor.graph().outputs.push_back({exact});
    editor.graph().outputs.push_back(
        {stored.contains(exact) ? writer.rounded(result, exact) : result});
  }
  return std::move(editor).finish();
}

}  // namespace offramp::quantizer
