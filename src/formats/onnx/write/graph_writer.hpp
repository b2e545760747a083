#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/onnx/write/attributes.hpp"
#include "formats/onnx/write/export.hpp"

namespace offramp::onnx {

using Attributes = std::vector<Attribute>;

/// Thrown when the opset was left open and a node needs a later one; the export starts again.
struct NeedsOpset {
  int version;
};

/// Hands out each name once.
class UniqueNames {
 public:
  bool is_taken(const std::string& name) const { return taken_.contains(name); }
  /// `wanted`, or else that with a number. The result lives as long as `model`.
  Name claim(const std::string& wanted, ModelFile& model);

 private:
  /// With the last number that each was given.
  std::unordered_map<std::string, int> taken_;
};

/// What the graphs of one export share.
struct Export {
  ExportOptions options;
  int opset;
  ModelFile model = {};
  UniqueNames values = {};
  UniqueNames nodes = {};
  UniqueNames axes = {};
  /// By the hash of the size.
  std::unordered_map<std::uint64_t, Name> axis_names = {};

  Name fresh(const std::string& wanted) { return values.claim(wanted, model); }
  void require_opset(int version) const;
  /// A constant if the options bind its symbols.
  Dim resolve(const Dim& size) const;
  Dims resolve(Dims sizes) const;
  /// The declaration of a value. Open axes that have no name yet take those that `like` has.
  PortDef declare(Name name, ir::Type type, const PortDef* like = nullptr);
};

/// One ONNX graph under construction. A nested one sees the values of those around it.
class GraphWriter {
 public:
  explicit GraphWriter(Export& session, const GraphWriter* outer = nullptr)
      : session_(&session), outer_(outer) {}

  Export& session() const { return *session_; }

  /// Nodes added from now on are named after these.
  void name_after(ir::Sources sources) { sources_ = std::move(sources); }
  /// The outputs of the nodes so far keep their names.
  void fix_names() { unclaimed_.clear(); }
  /// An empty name is an absent input.
  Names add_multi(Name op_type, Names inputs, Attributes attributes, std::size_t output_count,
                  Name domain = {});
  Name add(Name op_type, Names inputs, Attributes attributes = {});
  /// If the last node added made `from`, and its name is still free to change, it makes `to`
  /// instead.
  bool rename(Name from, Name to);
  /// Makes sure that a node of this graph gives the value the name `to`.
  void publish(Name from, Name to);

  Name weight(Name name, Tensor tensor);
  /// Equal small constants share one initializer.
  Name constant(const Tensor& tensor);
  Name integers(const std::vector<std::int64_t>& values);

  /// Says that sizes can be read from the shape of `value`.
  void note_shape(Name value, const ir::Type& type);
  /// Says that the Int64 vector `value` holds these symbols.
  void note_symbols(Name value, const Dims& symbols);
  /// An Int64 vector, computed at run time from what has been noted.
  Name sizes(const Dims& dims);

  /// Drops what the outputs do not need, and settles the names of nodes.
  GraphDef finish(std::vector<PortDef> inputs, std::vector<PortDef> outputs);

 private:
  struct Entry {
    NodeDef node;
    /// Whether it is of the same ONNX op as the source whose name it wants.
    bool is_namesake;
  };
  /// Element `position` of a vector, or of the shape of a tensor.
  struct SizeSource {
    Name value;
    std::int64_t position;
    bool is_shape;
  };

  Name size(const Dim& dim);
  Name find_size(const Dim& dim);
  Name read_size(const SizeSource& source);
  Name compute_size(const Dim& dim);
  Name floor_quotient(const Dim& dividend, const Dim& divisor);
  void settle_names();

  Export* session_;
  const GraphWriter* outer_;
  ir::Sources sources_;
  std::vector<Entry> entries_;
  std::vector<Initializer> initializers_;
  /// The outputs of the last node, until something else may have come to know them.
  Names unclaimed_;
  std::map<std::string, Name> constants_;
  // By the hash of the size.
  std::unordered_map<std::uint64_t, SizeSource> size_sources_;
  std::unordered_map<std::uint64_t, Name> sizes_;
};

}  // namespace offramp::onnx
