#include "formats/onnx/model_tensors.hpp"

namespace offramp::onnx {
namespace {

void for_each_tensor_of_graph(const GraphDef& graph, const TensorVisitor& visit) {
  for (const Initializer& initializer : graph.initializers) {
    visit(initializer.tensor);
  }
  for (const NodeDef& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      for_each_tensor(attribute, visit);
    }
  }
}

}  // namespace

void for_each_tensor(const Attribute& attribute, const TensorVisitor& visit) {
  if (attribute.tensor.dtype() != DType::Undefined) {
    visit(attribute.tensor);
  }
  if (attribute.graph) {
    for_each_tensor_of_graph(*attribute.graph, visit);
  }
}

void for_each_tensor(const FunctionDef& function, const TensorVisitor& visit) {
  for_each_tensor_of_graph(function.body, visit);
  for (const Attribute& attribute : function.defaults) {
    for_each_tensor(attribute, visit);
  }
}

void for_each_tensor(const ModelFile& model, const TensorVisitor& visit) {
  for_each_tensor_of_graph(model.graph, visit);
  for (const auto& [id, function] : model.functions) {
    for_each_tensor(function, visit);
  }
}

}  // namespace offramp::onnx
