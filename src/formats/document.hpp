#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/declared_port.hpp"
#include "formats/import_options.hpp"
#include "offramp/model.hpp"

namespace offramp::formats {

class Document;
using DocumentPtr = std::shared_ptr<const Document>;

/// A node of the main graph, as the file has it.
struct SourceNode {
  std::string_view name;
  std::string_view op;
  /// Its inputs, and whatever its nested graphs capture.
  std::vector<std::string_view> reads;
  /// An empty name is an absent output.
  std::vector<std::string_view> outputs;
  /// Of the tensors that the node itself holds, in attributes and nested graphs.
  std::int64_t embedded_bytes = 0;

  NodeName label() const { return {std::string(name), std::string(op)}; }
};

/// A tensor of the main graph that users may read and replace.
struct Weight {
  std::string_view name;
  const Tensor* tensor;
  /// Whether a node holds it and gives it as its output, as ONNX's Constant does.
  bool is_embedded = false;
};

/// A few nodes of a model, as a model of their own.
struct Excerpt {
  DocumentPtr document;
  NamedValues inputs;
  /// Whether it reaches back to the inputs of the whole.
  bool is_complete = false;
  /// Gives the bytes of its ONNX file. Empty if it is in another format.
  std::function<std::string()> encode;
};

/// A model as a file describes it, whatever the format. It is immutable, and the names and tensors
/// that it gives out live as long as it does. The defaults are those of a format that shows only
/// its ports.
class Document {
 public:
  using Replacements = std::map<std::string_view, Tensor>;

  virtual ~Document() = default;

  virtual std::vector<DeclaredPort> inputs() const = 0;
  virtual std::vector<DeclaredPort> outputs() const = 0;
  virtual std::map<std::string, std::string> metadata() const { return {}; }

  /// Translates the nodes that the outputs need into a compact graph. Its inputs, in the file's
  /// order, are those without a default and the overridden ones; when `outputs` is given, only
  /// those of them that are needed.
  ///
  /// Throws a ModelError for a malformed model, or one UnsupportedError that lists every unknown
  /// node.
  virtual ir::Graph import(const ImportOptions& options) const = 0;
  /// Throws an UnsupportedError if `import` gives a vendor's own op rather than core ops.
  virtual void require_core_ops() const {}

  /// In topological order.
  virtual std::vector<SourceNode> nodes() const { return {}; }
  /// The name and the op type of every node, also in nested graphs and functions.
  virtual std::set<std::string_view> node_names() const { return {}; }

  virtual std::vector<Weight> weights() const { return {}; }
  /// A document with other tensors for some of `weights`, which shares all the rest.
  virtual DocumentPtr with_weights(const Replacements& replacements) const = 0;
  /// Visits the weights, at the addresses that `weights` gives, and every other tensor.
  virtual void for_each_tensor(const std::function<void(const Tensor&)>& /*visit*/) const {}

  /// The node that makes `output` and those up to `depth` steps before it, with whatever they need
  /// that follows from constants alone. `values` has every value that those nodes read and make,
  /// and gives the ports their types. None if that is no model, as when a port would be no tensor.
  /// This document must outlive the result.
  virtual std::optional<Excerpt> excerpt(const std::string& /*output*/, int /*depth*/,
                                         const NamedValues& /*values*/) const {
    return std::nullopt;
  }
};

}  // namespace offramp::formats
