#pragma once

#include <functional>
#include <initializer_list>
#include <span>

#include "formats/onnx/write/graph_writer.hpp"
#include "ir/builder.hpp"

namespace offramp::onnx {

/// The element types that an ONNX op takes in every opset we write, and that readers implement.
class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) {
      bits_ |= 1U << static_cast<int>(dtype);
    }
  }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  constexpr bool has(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  /// `dtype` if it is in the set, or else a wider member to compute in.
  DType carrier_for(DType dtype) const;

 private:
  std::uint32_t bits_ = 0;
};

constexpr TypeSet floats = {DType::Float16, DType::Float32, DType::Float64};
constexpr TypeSet signed_numbers = floats | TypeSet{DType::Int32, DType::Int64};
constexpr TypeSet numbers = signed_numbers | TypeSet{DType::UInt32, DType::UInt64};
constexpr TypeSet bytes = {DType::Int8, DType::UInt8};
constexpr TypeSet movable =
    numbers | bytes | TypeSet{DType::Int16,  DType::UInt16,    DType::Bool,
                              DType::String, DType::Complex64, DType::Complex128};

/// The ONNX names of the values of one core graph. Constants are written when first asked for.
class ValueNames {
 public:
  /// `inputs` name the graph's inputs. A node's result takes its name from `outputs` if it has one
  /// there, and otherwise from the graph.
  ValueNames(GraphWriter& out, const ir::Graph& graph, const Names& inputs, const Names& outputs);

  /// Writes every node, and returns the names that the graph's outputs ended up with.
  Names write_nodes();
  /// Empty for an absent value.
  Name operator[](ir::ValueId value);

 private:
  void write_node(ir::NodeId id);

  GraphWriter* out_;
  const ir::Graph* graph_;
  Names names_;
  std::vector<bool> is_written_;
};

/// One core node, and the means to say it in ONNX.
class NodeWriter {
 public:
  NodeWriter(GraphWriter& out, const ir::Graph& graph, ir::NodeId id, ValueNames& names)
      : out(out), graph(graph), node(graph.node(id)), names(names) {}

  GraphWriter& out;
  const ir::Graph& graph;
  const ir::Node& node;
  ValueNames& names;

  int opset() const { return out.session().opset; }
  void require_opset(int version) const { out.session().require_opset(version); }
  Dims resolve(const Dims& sizes) const { return out.session().resolve(sizes); }
  Name keep(std::string text) const { return out.session().model.keep(std::move(text)); }

  bool has_input(int i) const { return node.input(i) != ir::ValueId::None; }
  Name input(int i) const { return names[node.input(i)]; }
  Names inputs() const;
  /// Input `i` as another type.
  Name input(int i, DType as) const { return has_input(i) ? cast(input(i), dtype(i), as) : Name(); }
  DType dtype(int i = 0) const { return graph.type(node.input(i)).dtype; }
  Dims shape(int i = 0) const { return resolve(graph.type(node.input(i)).shape); }
  Dims result_shape() const { return resolve(graph.type(node.output()).shape); }

  Name scalar(double value, DType dtype) const;
  Name cast(Name x, DType from, DType to) const;
  Name reshape(Name x, const Dims& from, const Dims& to) const;
  /// A tensor with one value everywhere.
  Name filled(const Dims& shape, double value, DType dtype) const;

  /// Calls `write` with the type from `allowed` in which to compute on input `lead`, and gives what
  /// it returns that input's type again.
  Name carried(TypeSet allowed, const std::function<Name(DType)>& write, int lead = 0) const;
  /// An op whose result has the type of all the node's inputs.
  Name apply(Name op_type, TypeSet allowed, Attributes attributes = {}) const;
  /// An op whose result has the type of input 0, followed by `parameters`.
  Name apply_to_data(Name op_type, TypeSet allowed, Names parameters,
                     Attributes attributes = {}) const;

  /// Writes what `formula` builds from the node's inputs, in simpler core ops.
  using Formula = std::function<ir::ValueId(ir::Builder&, const ir::ValueIds&)>;
  Name spell_out(const Formula& formula) const;
  /// The same for the op's own expansion.
  Name expand() const;
};

/// What a writer returns: the names of the node's outputs.
struct Results {
  Results(Name name) : names{name} {}
  Results(Names list) : names(std::move(list)) {}
  Names names;
};

struct OpWriter {
  std::string_view op;
  Results (*write)(const NodeWriter&);
};

/// The table entry for a function `Results write(const NodeWriter&, const T& op)`.
template <class T, Results (*write)(const NodeWriter&, const T&)>
constexpr OpWriter writer_for() {
  return {T::name, [](const NodeWriter& w) { return write(w, *w.node.op.as<T>()); }};
}

// Each from its file in ops/.
using OpWriters = std::span<const OpWriter>;
extern const OpWriters arithmetic_writers;
extern const OpWriters control_writers;
extern const OpWriters host_writers;
extern const OpWriters layer_writers;
extern const OpWriters ml_writers;
extern const OpWriters movement_writers;
extern const OpWriters resize_writers;
extern const OpWriters window_writers;

}  // namespace offramp::onnx
