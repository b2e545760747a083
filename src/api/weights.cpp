#include "api/weights.hpp"

#include <set>

#include "api/conform.hpp"
#include "formats/onnx/model_tensors.hpp"
#include "support/fail.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {
namespace {

/// Calls `visit(name, tensor)`, with tensors as constant as the graph is.
template <class GraphDef, class Visit>
void for_each_weight(GraphDef& graph, const Visit& visit) {
  for (auto& initializer : graph.initializers) {
    visit(initializer.name, initializer.tensor);
  }
  for (auto& node : graph.nodes) {
    if (node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1 &&
        node.attributes.size() == 1 && node.attributes[0].tensor.dtype() != DType::Undefined) {
      visit(node.outputs[0], node.attributes[0].tensor);
    }
  }
}

Tensor replacement_for(const Tensor& old, const Value& given) {
  const ir::Type type = ir::Type::of(old);
  const Tensor tensor = conform_input(given, type).tensor();
  if (ir::Type::of(tensor) != type) {
    fail<InputError>("expected {}, found {}", type, ir::Type::of(given.tensor()));
  }
  return tensor.clone();
}

}  // namespace

std::vector<ValueInfo> list_weights(const onnx::ModelFile& file) {
  std::vector<ValueInfo> infos;
  for_each_weight(file.graph, [&](onnx::Name name, const Tensor& tensor) {
    infos.push_back({std::string(name), tensor.dtype(),
                     std::vector<Dimension>(tensor.shape().begin(), tensor.shape().end())});
  });
  return infos;
}

const Tensor& find_weight(const onnx::ModelFile& file, std::string_view name) {
  const Tensor* found = nullptr;
  for_each_weight(file.graph, [&](onnx::Name candidate, const Tensor& tensor) {
    found = candidate == name ? &tensor : found;
  });
  if (found == nullptr) {
    fail<InputError>("the model has no weight named '{}'", name);
  }
  return *found;
}

FilePtr with_weights(const onnx::ModelFile& file, const NamedValues& weights) {
  std::map<std::string_view, const Tensor*> olds;
  for_each_weight(file.graph, [&](onnx::Name name, const Tensor& tensor) { olds[name] = &tensor; });
  std::map<std::string_view, Tensor> replacements;
  for (const auto& [name, value] : weights) {
    const Tensor& old = olds.contains(name) ? *olds.at(name) : find_weight(file, name);
    try {
      replacements[name] = replacement_for(old, value);
    } catch (...) {
      rethrow_with_context(fmt::format("weight '{}'", name));
    }
  }
  auto changed = std::make_shared<onnx::ModelFile>(file);
  for_each_weight(changed->graph, [&](onnx::Name name, Tensor& tensor) {
    if (const auto found = replacements.find(name); found != replacements.end()) {
      tensor = found->second;
    }
  });
  return changed;
}

void keep_weights_readable(const onnx::ModelFile& file) {
  std::vector<Tensor> weights;
  std::set<const Tensor*> places;
  for_each_weight(file.graph, [&](onnx::Name /*name*/, const Tensor& tensor) {
    weights.push_back(tensor);
    places.insert(&tensor);
  });
  keep_readable(weights);
  // Copies of the file share their nested graphs, and so the buffers in them.
  onnx::for_each_tensor(file, [&](const Tensor& tensor) {
    if (!places.contains(&tensor)) {
      pin(tensor);
    }
  });
}

FilePtr with_own_buffers(const onnx::ModelFile& file) {
  auto copy = std::make_shared<onnx::ModelFile>(file);
  for_each_weight(copy->graph,
                  [](onnx::Name /*name*/, Tensor& tensor) { tensor = with_own_buffer(tensor); });
  return copy;
}

}  // namespace offramp
