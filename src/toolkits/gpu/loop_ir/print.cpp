#include "toolkits/gpu/loop_ir/print.hpp"

#include <algorithm>
#include <bit>

#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"

namespace offramp::gpu {
namespace {

using ir::BinaryKind;
using Kind = Expr::Kind;
using Of = SizeOrigin::Of;

/// One of the positions that a thread handles side by side.
struct Point {
  /// Per expression. Axes and reductions are filled in first, the rest on demand.
  std::vector<Symbolic> values;
  /// Which of the thread's items this belongs to.
  int item = 0;
  int lane = 0;
  /// The point that this one is a step of, while inside a reduction.
  int origin = 0;
  /// If not empty, false where the point lies past the end of the row.
  std::string in_row = {};
};

using Points = std::vector<Point>;

class Printer {
 public:
  Printer(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
          const PrintOptions& options, std::vector<SizeOrigin>& origins)
      : kernel_(&kernel),
        origins_(&origins),
        schedule_(schedule),
        dialect_(&dialect),
        code_(dialect, kernel.needs_wide_indices(), options.bake_sizes, "size", options.first_size),
        first_buffer_(options.first_buffer),
        varies_by_lane_(kernel.varies_along(schedule.vector_axis)) {
    for (int item = 0; item < options.batch; ++item) {
      add_points(item);
    }
  }

  Body print() {
    for (int id = 0; id < kernel_->exprs().size(); ++id) {
      if (expr(id).kind == Kind::Reduce) {
        print_reduction(id);
      }
    }
    for (const Store& store : kernel_->stores()) {
      print_store(store);
    }
    if (const int stop = kernel_->stop(); stop >= 0) {
      evaluate(needed_for({stop}), points_[0]);
      code_.line(guarded(points_[0].values[stop].text(), "break;"));
    }
    return {code_.text(), code_.sizes(), dialect_->shared_arrays()};
  }

 private:
  const Expr& expr(int id) const { return kernel_->exprs()[id]; }

  static std::string purpose_of(const SizeOrigin& origin) {
    return fmt::format("{} {} {}", static_cast<int>(origin.of), origin.id, origin.term);
  }

  Symbolic size(const SizeOrigin& origin) {
    Symbolic name = code_.size(purpose_of(origin), origin.value_in(*kernel_, schedule_));
    origins_->resize(code_.sizes().size(), origin);
    return name;
  }

  Symbolic divide(const Symbolic& index, SizeOrigin origin) {
    Symbolic quotient =
        code_.divide(index, purpose_of(origin), origin.value_in(*kernel_, schedule_));
    if (code_.sizes().size() == origins_->size() + 2) {
      origin.part = SizeOrigin::Part::Multiplier;
      origins_->push_back(origin);
      origin.part = SizeOrigin::Part::Shift;
    }
    origins_->resize(code_.sizes().size(), origin);
    return quotient;
  }

  Symbolic extent(int axis) { return size({Of::Expression, axis}); }

  /// Finds an item's position along each parallel axis.
  void add_points(int item) {
    Points points = {{std::vector<Symbolic>(kernel_->exprs().size()), item}};
    const std::vector<int> axes = kernel_->axes(AxisRole::Parallel);
    Symbolic rest{fmt::format("item[{}]", item)};
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const int unroll = schedule_.unroll(*axis);
      Symbolic position = rest;
      if (*axis != axes.front()) {
        rest = divide(position, {Of::Steps, *axis});
        position = code_.subtract(position, code_.multiply(rest, size({Of::Steps, *axis})));
      }
      points[0].values[*axis] = code_.multiply(position, {"", unroll});
    }
    for (const int axis : axes) {
      points = unrolled(points, axis, schedule_.unroll(axis));
    }
    for (Point& point : points) {
      point.origin = static_cast<int>(points_.size());
      points_.push_back(std::move(point));
    }
  }

  /// Each point, then its next neighbours along `axis`.
  Points unrolled(const Points& points, int axis, std::int64_t count) const {
    Points result;
    for (const Point& point : points) {
      for (int step = 0; step < count; ++step) {
        Point& copy = result.emplace_back(point);
        copy.values[axis].offset += step;
        copy.lane = axis == schedule_.vector_axis ? step : point.lane;
      }
    }
    return result;
  }

  /// Opens a loop and returns its counter. The points of a thread share their limits.
  Symbolic open_loop(int axis, const Symbolic& start, int step, Point point) {
    const int limit = expr(axis).operands[0];
    if (limit >= 0) {
      evaluate(needed_for({limit}), point);
    }
    const Symbolic end = limit >= 0 ? point.values[limit] : extent(axis);
    std::string name = code_.new_name();
    code_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", dialect_->type(index_type),
                           name, start.text(), end.text(), step));
    return {std::move(name)};
  }

  /// Moves `points` onto this member's part of the row. Returns the number of loops opened.
  int enter_row(Points& points, int row) {
    const int lanes = row == schedule_.vector_axis ? schedule_.lanes : 1;
    const int step = schedule_.group * lanes;
    const Symbolic start = code_.multiply({"member"}, {"", lanes});
    const int trips = expr(row).operands[0] >= 0 ? 0 : schedule_.row_trips;
    Points result;
    for (int trip = 0; trip < std::max(trips, 1); ++trip) {
      Symbolic position = trips == 0 ? open_loop(row, start, step, points[0]) : start;
      position.offset += trip * step;
      std::string in_row;
      if (trip == trips - 1 && schedule_.group > 1) {
        // Members past the end repeat the start of the row, which is safe to read.
        in_row = code_.define(DType::Bool, position.text() + " < " + extent(row).text()).base;
        position = code_.define(index_type, fmt::format("{} ? {} : 0", in_row, position.text()));
      }
      for (const Point& point : points) {
        result.push_back(point);
        result.back().values[row] = position;
        result.back().in_row = in_row;
      }
    }
    points = unrolled(result, row, lanes);
    return trips == 0 ? 1 : 0;
  }

  /// Moves `points` onto every position of `axes`. Returns the number of loops opened.
  int enter(Points& points, const std::vector<int>& axes) {
    int loops = 0;
    for (const int axis : axes) {
      if (expr(axis).role == AxisRole::Row) {
        loops += enter_row(points, axis);
      } else if (expr(axis).role == AxisRole::Unrolled) {
        points = unrolled(points, axis, expr(axis).integer);
      } else {
        const Symbolic counter = open_loop(axis, {}, 1, points[0]);
        for (Point& point : points) {
          point.values[axis] = counter;
        }
        ++loops;
      }
    }
    return loops;
  }

  void leave(int loops) {
    for (; loops > 0; --loops) {
      code_.close();
    }
  }

  void print_reduction(int id) {
    const Expr& reduction = expr(id);
    const std::string array = code_.new_name();
    const std::string identity = dialect_->constant(identity_of(reduction.reduce), reduction.dtype);
    // Lanes that would all reduce the same values share one total.
    const int axis = schedule_.vector_axis;
    const int sharers = axis >= 0 && expr(axis).role == AxisRole::Parallel &&
                                !varies_by_lane_[reduction.operands[0]]
                            ? schedule_.lanes
                            : 1;
    Points steps = points_;
    std::erase_if(steps, [&](const Point& point) { return point.origin % sharers != 0; });
    const std::size_t totals = steps.size();
    code_.line(fmt::format("{} {}[{}] = {{{}}};", dialect_->type(reduction.dtype), array, totals,
                           join(std::vector(totals, identity))));
    const int loops = enter(steps, reduction.axes);
    const std::vector<int> needed = needed_for({reduction.operands[0]});
    for (Point& step : steps) {
      evaluate(needed, step);
      const std::string total = fmt::format("{}[{}]", array, step.origin / sharers);
      const std::string next = dialect_->binary(combiner(reduction.reduce), reduction.dtype, total,
                                                step.values[reduction.operands[0]].text());
      code_.line(guarded(step.in_row, fmt::format("{} = {};", total, next)));
    }
    leave(loops);
    const auto is_row = [&](int it) { return expr(it).role == AxisRole::Row; };
    if (schedule_.group > 1 && std::ranges::any_of(reduction.axes, is_row)) {
      code_.line(dialect_->reduce_group(reduction.reduce, reduction.dtype, array,
                                        static_cast<int>(totals), schedule_));
    }
    for (Point& point : points_) {
      point.values[id] = {fmt::format("{}[{}]", array, point.origin / sharers)};
    }
  }

  void print_store(const Store& store) {
    const Access& access = kernel_->accesses()[store.access];
    std::vector<int> roots = {store.value};
    for (const Term& term : access.terms) {
      roots.push_back(term.index);
    }
    if (store.only_if >= 0) {
      roots.push_back(store.only_if);
    }
    const std::vector<int> needed = needed_for(roots);
    std::vector<int> rows = kernel_->axes(AxisRole::Row);
    std::erase_if(rows, [&](int row) { return !contains(needed, row); });

    Points points = points_;
    const int loops = enter(points, rows);
    for (Point& point : points) {
      evaluate(needed, point);
      if (rows.empty() && schedule_.group > 1) {
        point.in_row = "member == 0";
      }
    }
    const int width = width_of(store.access, store.only_if);
    for (std::size_t first = 0; first < points.size(); first += width) {
      std::vector<std::string> values(width);
      for (int lane = 0; lane < width; ++lane) {
        values[lane] = points[first + lane].values[store.value].text();
      }
      const Point& point = points[first];
      const std::string statement = dialect_->store(access.dtype, buffer_name(store.access),
                                                    offset(store.access, point).text(), values);
      std::string condition = fmt::format("active[{}]", point.item);
      condition += point.in_row.empty() ? "" : " && " + point.in_row;
      condition += store.only_if < 0 ? "" : " && " + point.values[store.only_if].text();
      code_.line(guarded(condition, statement));
    }
    leave(loops);
  }

  static std::string guarded(const std::string& condition, const std::string& statement) {
    return condition.empty() ? statement : fmt::format("if ({}) {{ {} }}", condition, statement);
  }

  std::string buffer_name(int access) const {
    return fmt::format("buffer{}", first_buffer_ + access);
  }

  int width_of(int access, int condition) const {
    if (condition >= 0 && varies_by_lane_[condition]) {
      return 1;
    }
    return vector_width(kernel_->accesses()[access], schedule_.vector_axis, schedule_.lanes,
                        varies_by_lane_);
  }

  /// What `roots` rest on, in order, as far back as axes and finished reductions.
  std::vector<int> needed_for(const std::vector<int>& roots) const {
    std::vector<bool> is_needed(kernel_->exprs().size());
    for (const int root : roots) {
      is_needed[root] = true;
    }
    std::vector<int> needed;
    for (int id = static_cast<int>(is_needed.size()) - 1; id >= 0; --id) {
      if (is_needed[id] && expr(id).kind != Kind::Reduce) {
        needed.push_back(id);
        for (const int read : kernel_->reads(id)) {
          is_needed[read] = true;
        }
      }
    }
    return {needed.rbegin(), needed.rend()};
  }

  void evaluate(const std::vector<int>& needed, Point& point) {
    for (const int id : needed) {
      point.values[id] = value_of(id, point);
    }
  }

  Symbolic value_of(int id, const Point& point) {
    const Expr& it = expr(id);
    const auto operand = [&](int i) { return point.values[it.operands[i]].text(); };
    const auto operand_type = [&] { return arithmetic_type(expr(it.operands[0]).dtype); };
    switch (it.kind) {
      case Kind::Constant:
        return it.dtype == index_type ? Symbolic{"", static_cast<std::int64_t>(it.real)}
                                      : Symbolic{dialect_->constant(it.real, it.dtype)};
      case Kind::Size: return size({Of::Expression, id});
      case Kind::Quotient: return divide(point.values[it.operands[0]], {Of::Expression, id});
      case Kind::Team: return {"team"};
      case Kind::Trip: return {"trip"};
      case Kind::Given: return {fmt::format("given[{}][{}]", point.item, point.lane)};
      case Kind::Load: return load(it, point);
      case Kind::Unary:
        return code_.define(it.dtype, dialect_->unary(it.unary, operand_type(), operand(0)));
      case Kind::Binary:
        return binary(it, point.values[it.operands[0]], point.values[it.operands[1]]);
      case Kind::Select:
        return code_.define(it.dtype,
                            fmt::format("{} ? {} : {}", operand(0), operand(1), operand(2)));
      case Kind::Cast:
        return code_.define(arithmetic_type(it.dtype),
                            dialect_->cast(operand_type(), it.dtype, operand(0)));
      case Kind::FromBits: return code_.define(it.dtype, dialect_->from_bits(operand(0)));
      case Kind::Checked:
        code_.line(guarded("!" + operand(0), dialect_->raise(it.fault, operand(1), operand(2))));
        return point.values[it.operands[0]];
      default: return point.values[id];
    }
  }

  Symbolic binary(const Expr& it, const Symbolic& a, const Symbolic& b) {
    if (it.dtype == index_type && it.binary == BinaryKind::Add) {
      return code_.add(a, b);
    }
    if (it.dtype == index_type && it.binary == BinaryKind::Sub) {
      return code_.subtract(a, b);
    }
    if (it.dtype == index_type && it.binary == BinaryKind::Mul) {
      return code_.multiply(a, b);
    }
    const DType dtype = arithmetic_type(expr(it.operands[0]).dtype);
    return code_.define(it.dtype, dialect_->binary(it.binary, dtype, a.text(), b.text()));
  }

  Symbolic offset(int access, const Point& point) {
    const std::vector<Term>& terms = kernel_->accesses()[access].terms;
    Symbolic sum;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Symbolic stride =
          terms[i].stride == 1 ? Symbolic{"", 1} : size({Of::Stride, access, static_cast<int>(i)});
      sum = code_.add(sum, code_.multiply(point.values[terms[i].index], stride));
    }
    return sum;
  }

  /// Every lane asks for its whole vector, and gets the same one.
  Symbolic load(const Expr& it, const Point& point) {
    const DType stored = kernel_->accesses()[it.access].dtype;
    const int condition = it.operands[0];
    const int run = kernel_->accesses()[it.access].run;
    const int width = run > 1 ? run : width_of(it.access, condition);
    const int position = run > 1 ? static_cast<int>(it.integer) : point.lane % width;
    Symbolic start = offset(it.access, point);
    start.offset -= run > 1 ? 0 : position;
    const std::string vector =
        code_.define(dialect_->vector_type(stored, width),
                     dialect_->load(stored, width, buffer_name(it.access), start.text(),
                                    condition >= 0 ? point.values[condition].text() : ""));
    return code_.define(it.dtype, dialect_->element(stored, vector, position));
  }

  const Kernel* kernel_;
  std::vector<SizeOrigin>* origins_;
  Schedule schedule_;
  const Dialect* dialect_;
  Code code_;
  std::size_t first_buffer_;
  std::vector<bool> varies_by_lane_;
  /// One for each position along the parallel axes that the thread takes, lanes innermost.
  Points points_;
};

}  // namespace

std::int64_t SizeOrigin::value_in(const Kernel& kernel, const Schedule& schedule) const {
  const std::int64_t value =
      of == Of::Stride ? kernel.accesses()[id].terms[term].stride
                       : kernel.exprs()[id].integer / (of == Of::Steps ? schedule.unroll(id) : 1);
  if (part == Part::Value) {
    return value;
  }
  const Reciprocal reciprocal = reciprocal_of(value);
  return part == Part::Shift ? reciprocal.shift
                             : std::bit_cast<std::int32_t>(reciprocal.multiplier);
}

Body print_anew(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
                const PrintOptions& options, std::vector<SizeOrigin>& origins) {
  return Printer(kernel, schedule, dialect, options, origins).print();
}

}  // namespace offramp::gpu
