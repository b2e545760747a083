#pragma once

#include <initializer_list>
#include <vector>

#include "ir/builder.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {

/// How much of a value must be known. Each level includes those before it.
enum class Detail : std::uint8_t { Rank, Sizes, Contents };

/// Thrown when a node cannot be translated until run time; the importer catches it and defers the
/// node.
struct NotYetKnown {
  Detail detail;
  /// `None` stands for all of the node's inputs.
  ValueId value = ValueId::None;
};

class Wire;
using Wires = std::vector<Wire>;

/// A value of a graph under construction, on which a format's ops can be spelled out as formulas.
/// Every method adds nodes through the value's builder. Axes may be negative, and are checked.
class Wire {
 public:
  /// An absent optional input. Using it is a ModelError.
  Wire() = default;
  Wire(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return id_ != ValueId::None; }
  ValueId id() const { return id_; }
  Builder& builder() const;
  const Type& type() const { return builder().type(id_); }
  /// Null unless the value is a constant.
  const Tensor* constant() const { return builder().graph().constant(id_); }

  /// These defer the node unless the value is a tensor of known type and rank.
  const Dims& shape() const;
  DType dtype() const;
  int rank() const { return static_cast<int>(shape().size()); }
  int axis(std::int64_t axis) const;
  const Dim& size(std::int64_t axis) const { return shape()[this->axis(axis)]; }
  /// The sizes of the axes [first, last).
  Dims sizes(int first, int last) const;
  Dims sizes_from(int first) const { return sizes(first, rank()); }
  /// Returns this value, having checked its rank.
  Wire of_rank(int rank) const;

  /// Adds `op` with this value as its first input.
  Wire apply(Op op, const Wires& others = {}) const;
  Wires apply_multi(Op op, const Wires& others = {}) const;
  Wire apply(UnaryKind kind) const;
  Wire apply(BinaryKind kind, Wire other) const;
  Wire apply(BinaryKind kind, double other) const { return apply(kind, scalar(other)); }

  /// Rank-0 values of this value's dtype.
  Wire scalar(double value) const;
  Wire scalar_of(const Dim& value) const;
  /// The Int64 vector 0, 1, ..., count - 1, in this value's graph.
  Wire iota(const Dim& count) const;

  /// To a 16-bit float this is an implicit Cast, whose rounding later ops may skip.
  Wire cast(DType to) const;
  /// As float32, unless it is float64.
  Wire widened() const;
  Wire reshape(const Dims& shape) const;
  Wire flatten() const { return reshape({product(shape())}); }
  /// A value with one element, at rank 0.
  Wire item() const { return reshape({}); }
  Wire unsqueeze(std::int64_t axis) const;
  Wire squeeze(std::int64_t axis) const;
  /// Shows a vector as lying along `axis` of a tensor of rank `rank`, to broadcast against that.
  Wire along(int axis, int rank) const;
  Wire transpose(const AxisOrder& order) const;
  Wire move_axis(std::int64_t from, std::int64_t to) const;
  /// Swaps the last two axes.
  Wire transposed() const { return move_axis(-1, -2); }
  Wire broadcast(const Dims& shape) const;
  Wire narrow(std::int64_t axis, const Dim& start, const Dim& length) const;
  /// `count` elements, `step` apart. The caller keeps them in range.
  Wire stride(std::int64_t axis, const Dim& start, std::int64_t step, const Dim& count) const;
  /// One index of an axis, which disappears.
  Wire at(std::int64_t axis, const Dim& index) const;
  Wire reverse(std::int64_t axis) const;
  Wire gather(std::int64_t axis, Wire indices) const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = ValueId::None;
};

/// Whether it is float16 or bfloat16.
bool is_half(DType dtype);

ValueIds ids_of(const Wires& wires);
Wires wires_of(Builder& builder, const ValueIds& ids);

/// Counts a negative axis from the end. Throws a ModelError if it is out of range.
int resolve_axis(std::int64_t axis, int rank);
/// The same for a list, in which no axis may come twice.
std::vector<int> resolve_axes(const std::vector<std::int64_t>& axes, int rank);

Wire operator+(Wire a, Wire b);
Wire operator-(Wire a, Wire b);
Wire operator*(Wire a, Wire b);
Wire operator/(Wire a, Wire b);
Wire operator<(Wire a, Wire b);
Wire operator<=(Wire a, Wire b);
Wire operator&(Wire a, Wire b);
/// Adding 0 and multiplying by 1 add no node.
Wire operator+(Wire a, double b);
Wire operator*(Wire a, double b);
/// `a`, plus `b` if that is present.
Wire plus_optional(Wire a, Wire b);
Wire equal(Wire a, Wire b);
Wire where(Wire condition, Wire if_true, Wire if_false);
Wire concat(const Wires& parts, std::int64_t axis);
/// As NumPy's, so either operand may be a vector.
Wire matmul(Wire a, Wire b);
/// The summed axes stay, with size 1.
Wire sum(Wire x, const std::vector<std::int64_t>& axes);

}  // namespace offramp::ir
