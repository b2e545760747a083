#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.hpp"
#include "ir/scalar_expr.hpp"
#include "tensor/shape.hpp"

namespace offramp::ir {

/// Adds nodes to a graph on behalf of some source nodes. Importers, rewrites and `expand` use it.
///
/// Small results of constants are computed at once, and small integer results of sizes become
/// `DimValues`, so shape arithmetic never reaches a device. A returned value may therefore be a
/// constant, or even one of the inputs.
class Builder {
 public:
  explicit Builder(Graph& graph, Sources sources = {})
      : graph_(&graph), sources_(std::move(sources)) {}
  /// Builds on behalf of the sources of `node`.
  Builder(Graph& graph, NodeId node) : graph_(&graph), node_(node) {}

  Graph& graph() const { return *graph_; }
  const Sources& sources() const {
    return node_ == NodeId::None ? sources_ : graph_->node(node_).sources;
  }

  const Type& type(ValueId value) const { return graph_->type(value); }
  const Dims& shape(ValueId value) const { return type(value).shape; }
  DType dtype(ValueId value) const { return type(value).dtype; }
  int rank(ValueId value) const { return type(value).rank(); }

  /// Adds an op with one output.
  ValueId add(Op op, ValueIds inputs);
  ValueIds add_multi(Op op, ValueIds inputs);

  ValueId constant(Tensor tensor) { return graph_->add_constant(std::move(tensor)); }
  /// A rank-0 constant.
  ValueId scalar(double value, DType dtype);
  /// An int64 tensor that holds `dims`: of rank 1, or of rank 0 for `dim_value`.
  ValueId dim_values(Dims dims);
  ValueId dim_value(Dim dim);

  /// The elements of a small integer or boolean tensor, if they follow from sizes and constants.
  std::optional<Dims> known_dims(ValueId value) const;
  /// The same; or else new symbols that are read back from the tensor at run time, which ends a
  /// stage. None only if the number of elements is itself unknown or large.
  std::optional<Dims> read_dims(ValueId value);

  /// Conditions that the importer needs beyond those of the ops it adds. See `Inference`.
  void require_equal(const Dim& found, const Dim& expected, std::string_view subject);
  void require_at_least(const Dim& found, const Dim& least, std::string_view subject);

  // Shorthands. Those that would change nothing return their input.
  ValueId unary(UnaryKind kind, ValueId x);
  ValueId binary(BinaryKind kind, ValueId a, ValueId b);
  /// `b` takes the dtype of `a`.
  ValueId binary(BinaryKind kind, ValueId a, double b);
  ValueId select(ValueId condition, ValueId if_true, ValueId if_false);
  /// A node for each step of the formula.
  ValueId formula(const ScalarExpr& expr, const ValueIds& inputs);
  ValueId cast(ValueId x, DType to);
  ValueId reshape(ValueId x, Dims shape);
  ValueId transpose(ValueId x, AxisOrder order);
  ValueId broadcast(ValueId x, Dims shape);
  /// Elements [start, start + length) along one axis.
  ValueId narrow(ValueId x, int axis, Dim start, Dim length);
  ValueId concat(ValueIds parts, int axis);

 private:
  Graph* graph_;
  Sources sources_;
  NodeId node_ = NodeId::None;
};

}  // namespace offramp::ir
