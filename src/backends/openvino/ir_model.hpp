#pragma once

#include <map>

#include "backends/openvino/core.hpp"
#include "toolkits/whole_graph/device.hpp"

// Models in OpenVINO's own format, which only OpenVINO can look into.

namespace offramp::openvino {

/// A model's two files, read once: OpenVINO would map them, and read them again for each shape.
struct IrFiles {
  std::filesystem::path path;
  std::string text;
  std::string weights;
};

/// A whole model as one node, at the fixed shapes of its inputs.
struct IrModel {
  static constexpr std::string_view name = "OpenVinoModel";
  std::shared_ptr<const IrFiles> files;
  ir::Types outputs;

  void fields(ir::Fields& fields) const;
  ir::Types infer(ir::Inference& /*inference*/) const { return outputs; }
};

/// A graph with the model's ports. `shapes` replace those of inputs, fixed or not. If any size
/// stays open, the model is reshaped for each new shape that it meets.
ir::Graph read_ir_model(const std::shared_ptr<const Core>& core, const std::filesystem::path& path,
                        const std::map<std::string, Shape>& shapes);

/// For a graph whose only node is an IrModel.
std::unique_ptr<whole_graph::Compiled> build_ir_model(const Core& core, const ir::Graph& graph);

}  // namespace offramp::openvino
