#pragma once

#include "tools/quantize/float_model.hpp"

namespace offramp::quantizer {

/// Builds a model's list of nodes anew, and keeps the rest of it.
class GraphEditor {
 public:
  explicit GraphEditor(const onnx::ModelFile& model);

  onnx::GraphDef& graph() { return model_.graph; }

  /// A name that nothing has yet: `base`, an underscore, `suffix`, and a number if it needs one.
  Name fresh(Name base, Name suffix);
  Name add_constant(Name name, Tensor tensor);
  void import_opset(Name domain, std::int64_t version) { model_.opsets.emplace(domain, version); }
  /// These return the first output.
  Name add(onnx::NodeDef node);
  Name add(Name op, onnx::Names inputs, onnx::Names outputs,
           std::vector<onnx::Attribute> attributes = {});

  /// Wherever the nodes so far make or read the value. The ports stay as they are.
  void rename(Name from, Name to);

  /// Drops the constants that nothing reads.
  std::shared_ptr<const onnx::ModelFile> finish() &&;

 private:
  onnx::ModelFile model_;
  NameSet taken_;
};

}  // namespace offramp::quantizer
