#include "tools/quantize/float_model.hpp"

#include <algorithm>

#include "formats/onnx/file/node_order.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tools/quantize/weights.hpp"

namespace offramp::quantizer {
namespace {

using onnx::NodeDef;

/// Smaller tables save too little to be worth any error.
constexpr std::int64_t min_embedding_size = 1 << 14;

bool is_one_of(const NodeDef& node, std::initializer_list<Name> ops) {
  return node.domain.empty() && contains(ops, node.op_type);
}

bool is_set(const NodeDef& node, Name attribute) {
  const auto found = std::ranges::find(node.attributes, attribute, &onnx::Attribute::name);
  return found != node.attributes.end() && found->integers.front() != 0;
}

bool is_plain_product(const NodeDef& node) {
  return is_one_of(node, {"Gemm", "MatMul"}) && !is_set(node, "transA") &&
         std::ranges::all_of(node.attributes, [](const onnx::Attribute& factor) {
           return factor.reals.empty() || factor.reals.front() == 1;
         });
}

bool is_depthwise(const Layer& layer) {
  const auto& attributes = layer.node->attributes;
  const auto groups = std::ranges::find(attributes, "group", &onnx::Attribute::name);
  const Shape& shape = layer.weights.shape();
  return groups != attributes.end() && shape[1] == 1 && groups->integers.front() == shape[0];
}

void order_all_nodes(onnx::GraphDef& graph) {
  for (NodeDef& node : graph.nodes) {
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.graph) {
        auto nested = std::make_shared<onnx::GraphDef>(*attribute.graph);
        order_all_nodes(*nested);
        attribute.graph = std::move(nested);
      }
    }
  }
  graph.captures.clear();
  onnx::order_nodes(graph);
}

}  // namespace

FloatModel::FloatModel(std::shared_ptr<const onnx::ModelFile> file, const QuantizeOptions& settings,
                       const NameSet& excluded)
    : file_(std::move(file)) {
  const onnx::GraphDef& graph = file_->graph;
  for (const onnx::Initializer& initializer : graph.initializers) {
    constants_[initializer.name] = &initializer.tensor;
  }
  for (const onnx::PortDef& output : graph.outputs) {
    outputs_.insert(output.name);
  }
  for (const NodeDef& node : graph.nodes) {
    for (const Name name : node.reads) {
      readers_[name].push_back(&node);
    }
    if (is_one_of(node, {"LayerNormalization"})) {
      norms_[node.outputs.front()] = &node;
    }
    if (excluded.contains(node.label())) {
      kept_exact_.insert(node.reads.begin(), node.reads.end());
      kept_exact_.insert(node.outputs.begin(), node.outputs.end());
    } else if (std::optional<Layer> layer = layer_of(node, settings)) {
      // No sum takes in a table's rows.
      layer->bits = layer->kind == Layer::Kind::Embedding && settings.weight_bits != 4
                        ? 8
                        : settings.weight_bits.value_or(is_depthwise(*layer) ? 8 : 7);
      layers_.push_back(std::move(*layer));
    }
  }
}

const Tensor* FloatModel::weights_named(Name name, DType other) const {
  const auto found = constants_.find(name);
  const bool is_usable =
      found != constants_.end() &&
      (found->second->dtype() == DType::Float32 || found->second->dtype() == other) &&
      found->second->size() > 0 && is_finite(*found->second);
  return is_usable ? found->second : nullptr;
}

std::optional<Layer> FloatModel::layer_of(const NodeDef& node,
                                          const QuantizeOptions& settings) const {
  const bool in_blocks = settings.weight_bits == 4;
  const bool is_lookup = is_one_of(node, {"Gather"}) && !is_set(node, "axis");
  const bool is_conv = is_one_of(node, {"Conv"}) && !settings.dynamic;
  if (!is_lookup && !is_conv && !is_plain_product(node)) {
    return std::nullopt;
  }
  const Tensor* weights =
      weights_named(node.inputs[is_lookup ? 0 : 1], in_blocks ? DType::Float16 : DType::Float32);
  if (weights == nullptr || (!is_conv && weights->rank() != 2) ||
      (is_lookup && weights->size() < min_embedding_size) ||
      (is_lookup && in_blocks && weights->shape()[1] % block_size != 0)) {
    return std::nullopt;
  }
  if (is_lookup) {
    return Layer{Layer::Kind::Embedding, &node, *weights};
  }
  Layer layer{is_conv ? Layer::Kind::Conv : Layer::Kind::MatMul, &node, *weights,
              is_conv || is_set(node, "transB") ? 0 : 1};
  if (node.inputs.size() > 2 && !node.inputs[2].empty()) {
    const Tensor* bias = weights_named(node.inputs[2]);
    layer.bias = bias != nullptr ? bias->contiguous() : Tensor();
  } else if (is_conv) {
    layer.bias = Tensor(DType::Float32, {weights->shape()[0]});
  }
  if (settings.dynamic && !in_blocks) {
    layer.balance = balance_of(node.inputs[0], weights->shape()[1 - layer.channel_axis]);
  }
  return layer;
}

std::vector<float> FloatModel::balance_of(Name value, std::int64_t channels) const {
  const auto norm = norms_.find(value);
  if (norm == norms_.end()) {
    return {};
  }
  const onnx::Names& inputs = norm->second->inputs;
  const Tensor zeros(DType::Float32, {channels});
  const Tensor* gains = weights_named(inputs[1]);
  const Tensor* offsets =
      inputs.size() > 2 && !inputs[2].empty() ? weights_named(inputs[2]) : &zeros;
  const auto fits = [&](const Tensor* it) { return it != nullptr && it->shape() == zeros.shape(); };
  return fits(gains) && fits(offsets) ? balance_after_norm(*gains, *offsets) : std::vector<float>();
}

const NodeDef* FloatModel::clamp_after(const NodeDef& node) const {
  const Name result = node.outputs.front();
  const auto readers = readers_.find(result);
  if (readers == readers_.end() || readers->second.size() != 1 || outputs_.contains(result)) {
    return nullptr;
  }
  const NodeDef* reader = readers->second.front();
  return is_one_of(*reader, {"Relu", "Clip"}) && reader->inputs.front() == result ? reader
                                                                                  : nullptr;
}

Name FloatModel::clamped_result(const NodeDef& node) const {
  const NodeDef* clamp = clamp_after(node);
  return (clamp != nullptr ? *clamp : node).outputs.front();
}

/// The outputs, and the values that reach them through no layer. Rounding these would clip an
/// answer at the largest that calibration saw, such as a detector's best score. The search ends at
/// the sum of two computed values, or it would take in a whole stage of a residual network.
NameSet FloatModel::answers() const {
  NameSet names = outputs_;
  const auto is_constant = [&](Name name) { return constants_.contains(name); };
  const std::vector<NodeDef>& nodes = file_->graph.nodes;
  std::for_each(nodes.rbegin(), nodes.rend(), [&](const NodeDef& node) {
    const bool ends_search =
        is_one_of(node, {"Conv", "ConvTranspose", "Gemm", "MatMul", "Shape"}) ||
        (is_one_of(node, {"Add"}) && std::ranges::none_of(node.inputs, is_constant));
    if (!ends_search &&
        std::ranges::any_of(node.outputs, [&](Name name) { return names.contains(name); })) {
      names.insert(node.reads.begin(), node.reads.end());
    }
  });
  return names;
}

/// The values that lead to a quantised layer, less those that a float one reads and the answers.
/// Rounding any other would lose accuracy for no gain.
NameSet FloatModel::worth_storing(const std::vector<bool>& quantized) const {
  NameSet names;
  NameSet exact = answers();
  exact.insert(kept_exact_.begin(), kept_exact_.end());
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (layers_[i].kind != Layer::Kind::Embedding) {
      (quantized[i] ? names : exact).insert(layers_[i].node->inputs.front());
    }
  }
  const std::vector<NodeDef>& nodes = file_->graph.nodes;
  std::for_each(nodes.rbegin(), nodes.rend(), [&](const NodeDef& node) {
    if (std::ranges::any_of(node.outputs, [&](Name name) { return names.contains(name); })) {
      names.insert(node.reads.begin(), node.reads.end());
    }
  });
  std::erase_if(names, [&](Name name) { return exact.contains(name); });
  return names;
}

StoredValues FloatModel::stored_values(const std::vector<bool>& quantized) const {
  const NameSet wanted = worth_storing(quantized);
  StoredValues stored;
  const auto is_stored = [&](Name name) { return stored.contains(name); };
  std::size_t next_layer = 0;
  for (const NodeDef& node : file_->graph.nodes) {
    const bool is_layer = next_layer < layers_.size() && layers_[next_layer].node == &node;
    const bool makes_bytes =
        is_layer ? quantized[next_layer] && layers_[next_layer].kind == Layer::Kind::Conv
                 : is_one_of(node, {"Add", "AveragePool", "Concat", "GlobalAveragePool", "Mul"}) &&
                       std::ranges::all_of(node.inputs, is_stored);
    next_layer += is_layer ? 1 : 0;
    if (makes_bytes && wanted.contains(clamped_result(node))) {
      stored[clamped_result(node)] = clamped_result(node);
    } else if (is_one_of(node, {"MaxPool", "Reshape", "Slice", "Transpose"}) &&
               is_stored(node.inputs.front()) && wanted.contains(node.outputs.front())) {
      stored[node.outputs.front()] = stored[node.inputs.front()];
    }
  }
  return stored;
}

NameSet excluded_nodes(const onnx::ModelFile& original, const onnx::ModelFile& simplified,
                       const std::vector<std::string>& exclude) {
  NameSet excluded;
  for (const std::string& entry : exclude) {
    NameSet labels = {entry};
    for (const NodeDef& node : original.graph.nodes) {
      if (node.op_type == entry) {
        labels.insert(node.label());
      }
    }
    bool is_found = false;
    for (const NodeDef& node : simplified.graph.nodes) {
      if (node.op_type == entry || labels.contains(node.label())) {
        excluded.insert(node.label());
        is_found = true;
      }
    }
    if (!is_found) {
      fail<InputError>("exclude: no node of the simplified model has the name or the op type '{}'",
                       entry);
    }
  }
  return excluded;
}

std::shared_ptr<const onnx::ModelFile> make_loadable(onnx::ModelFile model) {
  order_all_nodes(model.graph);
  return std::make_shared<const onnx::ModelFile>(std::move(model));
}

bool is_float_tensor(const onnx::PortDef& port) {
  return port.type.kind == Value::Kind::Tensor && port.type.dtype == DType::Float32 &&
         !port.type.optional;
}

}  // namespace offramp::quantizer
