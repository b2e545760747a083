#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/onnx/external_files.hpp"
#include "formats/onnx/random_series.hpp"
#include "ir/graph.hpp"
#include "offramp/options.hpp"

namespace offramp::onnx {

/// A parsed ONNX file. Its weights stay where they lie in the file or the given bytes.
struct ModelFile;

/// These throw a ModelError that says what is wrong; the caller adds the file's name.
std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path,
                                            const Limits& limits);
/// `bytes` is host memory. With no folder to look in, external data must be among `external`.
std::shared_ptr<const ModelFile> parse_model(std::shared_ptr<Buffer> bytes, const Limits& limits,
                                             const ExternalFiles& external = {});

/// An input or output as the file declares it.
struct DeclaredPort {
  std::string name;
  /// Named dims are symbols, one per name; unnamed ones are unknown.
  ir::Type type;
  /// An input that is also an initializer: a constant, unless a run replaces it.
  bool has_default = false;
};

std::vector<DeclaredPort> declared_inputs(const ModelFile& model);
std::vector<DeclaredPort> declared_outputs(const ModelFile& model);

struct NodeDef;
using NodeObserver = std::function<void(const NodeDef& node, const ir::Graph& graph,
                                        ir::NodeId first_added, const ir::ValueIds& results)>;

struct ImportOptions {
  /// As in `Options`. An unknown name, or a shape that contradicts the file, is an InputError.
  std::vector<std::string> outputs = {};
  std::map<std::string, Shape> shapes = {};
  /// The inputs with defaults that are to be real inputs.
  std::vector<std::string> overridden = {};
  Limits limits = {};
  std::map<std::string, Preprocessing> preprocess = {};
  std::vector<CustomOp> custom_ops = {};
  /// Called for each node of the main graph that could be translated, with the first of the nodes
  /// that it added and with its results.
  NodeObserver observer = {};
  /// Imports with copies of these options continue one another's seeded series.
  std::shared_ptr<RandomSeries> random_series = std::make_shared<RandomSeries>();
};

/// Translates the nodes that the outputs need into core ops; opsets end here. The graph is compact.
/// Its inputs, in the file's order, are those without a default and the overridden ones; when
/// `outputs` is given, only those of them that are needed.
///
/// Throws a ModelError for a malformed model, or one UnsupportedError that lists every unknown
/// node.
ir::Graph import_model(const std::shared_ptr<const ModelFile>& model, const ImportOptions& options);

}  // namespace offramp::onnx
