#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "device/layout_planner.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/scalar_expr.hpp"

// The loop IR. A kernel is a set of stores, each of a pure expression over axes: index arithmetic,
// loads, scalar formulas and reductions. It has no statements and no threads. A Schedule says how
// its axes meet the hardware, and a Dialect how it is spelled.
//
// For work in which each step needs the last, a kernel may instead consist of *phases*. Each is a
// kernel itself. A *team*, which is one workgroup, runs them in turn, and does so once per *trip*.

namespace offramp::gpu {

using device::View;

/// The type of positions and sizes, which is as wide as the kernel needs.
inline constexpr DType index_type = DType::Undefined;

/// 16-bit floats are only ever stored; arithmetic on them is in float32.
DType arithmetic_type(DType stored);

enum class AxisRole : std::uint8_t {
  /// Its positions are independent. Parallel axes are declared from outermost to innermost.
  Parallel,
  /// May be both reduced over and stored along, and shared by several threads. At most one.
  Row,
  /// Only reduced over, by one thread.
  Serial,
  /// The same, but short, and fixed by the op's attributes.
  Unrolled,
};

/// `index * stride`, in elements.
struct Term {
  int index;
  std::int64_t stride;
  /// The index is below this wherever the access takes place.
  std::int64_t extent;
};

/// The index map of one load or store. The element lies at the sum of the terms.
struct Access {
  DType dtype;
  device::Location location;
  std::vector<Term> terms;
  bool is_store = false;
  /// If above 1, so many neighbours are loaded as one vector, whatever the schedule.
  int run = 1;
  /// The elements that it may touch lie in [first, end).
  std::int64_t first = 0;
  std::int64_t end = 1;
};

/// Bad data that only running a kernel reveals.
enum class Fault : std::uint8_t { IndexOutOfRange = 1, DivisionByZero, RegionNotFinite };

struct Expr {
  enum class Kind : std::uint8_t {
    Constant,  ///< `real`
    Size,      ///< `integer`, which may change with the shapes without changing the code.
    Axis,      ///< Runs from 0 to the operand, if any, and else to `integer`.
    Team,      ///< In a phase, the number of the team that runs it.
    Trip,      ///< In a phase, the number of the trip.
    Quotient,  ///< The operand, which is not negative, over the size `integer`.
    Given,     ///< Comes from the hand-written kernel that this one is the epilogue of.
    Load,      ///< Zero where the operand, if any, is false. Of a run, element `integer`.
    Unary,
    Binary,
    Select,
    Cast,
    FromBits,  ///< The float32 that has the operand's bits.
    Reduce,    ///< The operand over `axes`. Outside of them, it depends only on parallel axes.
    Checked,   ///< The first operand. Where false, it raises `fault` with the other two.
  };

  Kind kind;
  DType dtype;
  /// Earlier expressions, or -1.
  std::array<int, 3> operands = {-1, -1, -1};
  double real = 0;
  std::int64_t integer = 0;
  int access = -1;
  std::vector<int> axes = {};
  AxisRole role = {};
  ir::UnaryKind unary = {};
  ir::BinaryKind binary = {};
  ir::ReduceKind reduce = {};
  Fault fault = Fault::IndexOutOfRange;
};

struct Store {
  int access;
  int value;
  /// A condition, or -1.
  int only_if = -1;
};

class Kernel;

/// An expression of a kernel that is being built.
struct Scalar {
  Kernel* kernel = nullptr;
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  DType dtype() const;
};

/// One position for each axis of a view.
using Index = std::vector<Scalar>;

class Kernel {
 public:
  /// Teams that each take the trips in [first_trip, end_trip). A phase sees what its own team has
  /// stored in earlier ones, and checks no data. The accesses are those of all phases, in order.
  static Kernel of_phases(std::vector<Kernel> phases, std::int64_t teams, std::int64_t first_trip,
                          std::int64_t end_trip);

  const std::vector<Kernel>& phases() const { return phases_; }
  std::int64_t first_trip() const { return first_trip_; }
  std::int64_t end_trip() const { return end_trip_; }
  /// The condition of `stop_if`, or -1.
  int stop() const { return stop_; }
  const std::vector<Expr>& exprs() const { return exprs_; }
  const std::vector<Access>& accesses() const { return accesses_; }
  const std::vector<Store>& stores() const { return stores_; }
  std::vector<int> axes(AxisRole role) const;
  /// What an expression reads directly: its operands, and the indices of its access.
  std::vector<int> reads(int expr) const;
  /// For each expression, whether it changes along `axis`.
  std::vector<bool> varies_along(int axis) const;
  /// The product of the parallel axes' extents.
  std::int64_t parallel_positions() const;
  /// Roughly how many positions it computes, those that it reduces over included.
  double work() const;
  /// Whether `axis` ends where the data say, or decides where another does.
  bool is_ragged(int axis) const;
  /// Whether it may raise a Fault.
  bool checks_data() const;
  /// Whether some offset or size does not fit 31 bits.
  bool needs_wide_indices() const;

  Scalar axis(std::int64_t extent, AxisRole role = AxisRole::Parallel);
  /// A Row or Serial axis that runs below `limit`, an index that depends only on parallel axes.
  /// Schedules are made for the `usual` extent.
  Scalar axis_below(Scalar limit, std::int64_t usual, AxisRole role);
  Scalar team();
  Scalar trip();
  /// A parallel axis for each entry of `shape` that is not 1, nested in `order`.
  Index parallel_axes(const Shape& shape, const AxisOrder& order);

  Scalar constant(double value, DType dtype);
  /// An index that is part of the code, unlike a `size`.
  Scalar literal(std::int64_t value) { return constant(static_cast<double>(value), index_type); }
  Scalar size(std::int64_t value);
  Scalar given(DType dtype);
  Scalar quotient(Scalar index, std::int64_t divisor);
  Scalar remainder(Scalar index, std::int64_t divisor);
  /// The row-major position `flat` as an index into `shape`.
  Index unflatten(Scalar flat, const Shape& shape);
  /// Whether `0 <= index < extent`.
  Scalar within(Scalar index, std::int64_t extent);

  /// A view of lower rank, or with axes of size 1, is broadcast.
  Scalar load(const View& view, const Index& index, Scalar only_if = {});
  /// The elements from `index` on along the last axis, which are one aligned vector.
  std::vector<Scalar> load_run(const View& view, const Index& index, int count);
  void store(const View& view, const Index& index, Scalar value, Scalar only_if = {});
  /// Makes this a phase without axes or stores, which ends its team's trips. The next phase must
  /// not store what the condition reads.
  void stop_if(Scalar condition) { stop_ = condition.id; }

  Scalar unary(ir::UnaryKind kind, Scalar x);
  Scalar binary(ir::BinaryKind kind, Scalar a, Scalar b);
  /// With no condition, gives `if_true`.
  Scalar select(Scalar condition, Scalar if_true, Scalar if_false);
  Scalar cast(Scalar x, DType to);
  Scalar from_bits(Scalar word);
  Scalar apply(const ir::ScalarExpr& formula, const std::vector<Scalar>& inputs);
  /// `kind` is not Mean.
  Scalar reduce(ir::ReduceKind kind, Scalar value, const Index& axes);
  Scalar checked(Scalar condition, Fault fault, Scalar found, Scalar limit);

 private:
  Scalar add(Expr expr);
  int add_access(const View& view, const Index& index, bool is_store);
  bool is_literal(Scalar x, double value) const;
  Scalar apply_binary(ir::BinaryKind kind, Scalar a, Scalar b);

  std::vector<Expr> exprs_;
  std::vector<Access> accesses_;
  std::vector<Store> stores_;
  std::vector<Kernel> phases_;
  std::int64_t first_trip_ = 0;
  std::int64_t end_trip_ = 0;
  int stop_ = -1;
  /// The largest offset or size seen.
  std::int64_t reach_ = 0;
};

/// What a reduction starts from. For integers an infinity stands for the type's limit.
double identity_of(ir::ReduceKind kind);

Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
Scalar operator/(Scalar a, Scalar b);
Scalar operator<(Scalar a, Scalar b);
/// Both conditions; either may be absent.
Scalar operator&(Scalar a, Scalar b);

}  // namespace offramp::gpu
