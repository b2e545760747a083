#pragma once

#include <optional>
#include <string>

#include "formats/onnx/model.hpp"
#include "ir/graph.hpp"

// From core ops back to standard ONNX. `write.hpp` takes the result to bytes, text or a file.

namespace offramp::onnx {

constexpr int oldest_export_opset = 13;
constexpr int usual_export_opset = 18;
constexpr int newest_export_opset = 26;

struct ExportOptions {
  /// Exactly this opset. Zero means the usual one, or the oldest later one that the graph needs.
  int opset = 0;
  /// If set, every symbol has a value here and the model gets fixed shapes.
  const Bindings* bindings = nullptr;
  /// The file that the graph came from, if any. Its metadata and its declarations of sequences,
  /// maps and optionals are carried over; it must outlive the result.
  const ModelFile* origin = nullptr;
  /// For readers that sample or break ties in their own way: a Resize of fixed sizes is spelled out
  /// from its table of taps, unless it is of the plainest kinds.
  bool tabulates_resize = false;
};

/// Ports keep their order and names, open axes their names, and nodes and weights theirs where they
/// have any. Weights are shared, not copied. Sizes in attributes are computed from the inputs'
/// shapes; a symbol that those do not show (see `captured_symbols`) becomes a further rank-0 Int64
/// input. Guards are dropped.
///
/// `graph` is compact. Throws an UnsupportedError that names a node that ONNX cannot express: above
/// all `Deferred`, whose graph exists only at run time.
ModelFile export_graph(const ir::Graph& graph, const ExportOptions& options = {});

/// Why `export_graph` would refuse this node; nothing if it would not.
std::optional<std::string> export_refusal(const ir::Graph& graph, ir::NodeId node,
                                          const ExportOptions& options = {});

}  // namespace offramp::onnx
