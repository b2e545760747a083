#pragma once

#include <memory>

#include "formats/onnx/model.hpp"
#include "offramp/graph.hpp"

namespace offramp {

/// Turns a graph that was written in code into what reading its file would give.
class GraphReader {
 public:
  /// The outputs have no declared types.
  static std::shared_ptr<onnx::ModelFile> read(const Graph& graph);

 private:
  static onnx::NodeDef read_node(const Graph::Node& node, onnx::ModelFile& file);
};

/// A port of this name and type. `file` keeps its text.
onnx::PortDef declare_port(onnx::ModelFile& file, const std::string& name, const TensorType& type);

}  // namespace offramp
