#include "toolkits/gpu/lower/sort.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "device/device.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/support.hpp"
#include "support/checked.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

// Every element finds its own place in each pass, by counting those that come before it.

namespace offramp::gpu {
namespace {

using ir::BinaryKind;

constexpr std::int64_t first_run = 64;
constexpr double most_ways = 8;

/// How many runs each pass merges, so that at least `runs` become one.
Shape ways_to_merge(std::int64_t runs) {
  Shape ways;
  for (double left = std::ceil(std::log2(runs) / std::log2(most_ways)); runs > 1; --left) {
    ways.push_back(static_cast<std::int64_t>(std::ceil(std::pow(runs, 1 / std::max(left, 1.0)))));
    runs = divide_up(runs, ways.back());
  }
  return ways;
}

/// One kernel of a sort. Its parallel axes are those of the lines, and then `inner`.
class Pass {
 public:
  Pass(const View& keys, bool largest, const Shape& inner) : keys_(&keys), largest_(largest) {
    const Shape shape = joined(Shape(keys.shape.begin(), keys.shape.end() - 1), inner);
    line_ = kernel.parallel_axes(shape, row_major(static_cast<int>(shape.size())));
    at.assign(line_.begin() + keys.rank() - 1, line_.end());
    line_.resize(keys.rank() - 1);
  }

  Index in_line(const Index& index) const { return joined(line_, index); }

  /// Positions past the end are padding, which comes last.
  struct Entry {
    Scalar position;
    Scalar is_real;
    Scalar key;
  };

  Entry entry(Scalar position) {
    const Scalar is_real = position < kernel.size(keys_->shape.back());
    return {position, is_real, kernel.load(*keys_, in_line({position}), is_real)};
  }

  Scalar precedes(const Entry& a, const Entry& b) {
    const Scalar are_real = a.is_real & b.is_real;
    const Scalar wins = are_real & (largest_ ? is_below(b.key, a.key) : is_below(a.key, b.key));
    const Scalar loses = are_real & (largest_ ? is_below(a.key, b.key) : is_below(b.key, a.key));
    return kernel.binary(BinaryKind::Or, wins,
                         kernel.unary(ir::UnaryKind::Not, loses) & (a.position < b.position));
  }

  void finish(Site& site, const View& to, Scalar place, const Entry& own) {
    kernel.store(to, in_line({at[0], kernel.cast(place, index_type)}), own.position);
    site.target().launch("sort", std::move(kernel));
  }

  Kernel kernel;
  Index at;

 private:
  Scalar is_below(Scalar a, Scalar b) {
    if (!is_float(a.dtype())) {
      return a < b;
    }
    const Scalar is_number =
        kernel.unary(ir::UnaryKind::Not, kernel.unary(ir::UnaryKind::IsNan, a));
    return is_number & kernel.binary(BinaryKind::Or, a < b, kernel.unary(ir::UnaryKind::IsNan, b));
  }

  const View* keys_;
  bool largest_;
  Index line_;
};

}  // namespace

Scalar partition_point(Kernel& kernel, std::int64_t length,
                       const std::function<Scalar(Scalar position)>& holds) {
  const Scalar zero = kernel.constant(0, DType::Int32);
  const Scalar end = kernel.cast(kernel.size(length), DType::Int32);
  Scalar count = zero;
  for (std::uint64_t step = std::bit_floor<std::uint64_t>(length); step > 0; step /= 2) {
    const Scalar last = count + kernel.constant(static_cast<double>(step - 1), DType::Int32);
    const Scalar exists = last < end;
    const Scalar passes =
        exists & holds(kernel.cast(kernel.select(exists, last, zero), index_type));
    count = kernel.select(passes, last + kernel.constant(1, DType::Int32), count);
  }
  return count;
}

View sort_positions(Site& site, const View& keys, std::int64_t count, bool largest) {
  if (keys.shape.back() >= (1 << 29)) {
    throw device::CompileError("its kernels sort fewer than 2^29 elements");
  }
  const Shape ways = ways_to_merge(divide_up(keys.shape.back(), first_run));
  std::int64_t runs = element_count(ways);
  std::int64_t length = divide_up(keys.shape.back(), runs);
  const auto new_runs = [&] {
    const Shape shape = joined(Shape(keys.shape.begin(), keys.shape.end() - 1), {runs, length});
    return site.temporary(DType::Int32, shape, row_major(keys.rank() + 1));
  };

  View sorted = new_runs();
  {
    Pass pass(keys, largest, {runs, length});
    const Scalar start = pass.at[0] * pass.kernel.size(length);
    const Pass::Entry own = pass.entry(start + pass.at[1]);
    const Scalar other = pass.kernel.axis(length, AxisRole::Serial);
    const Scalar is_before =
        pass.kernel.cast(pass.precedes(pass.entry(start + other), own), DType::Int32);
    pass.finish(site, sorted, pass.kernel.reduce(ir::ReduceKind::Sum, is_before, {other}), own);
  }
  for (const std::int64_t way_count : ways) {
    const std::int64_t kept = std::min(length, count);
    runs /= way_count;
    length = kept * way_count;
    Pass pass(keys, largest, {runs, way_count, kept});
    Kernel& kernel = pass.kernel;
    const auto entry = [&](Scalar way, Scalar place) {
      const Scalar run = (pass.at[0] * kernel.size(way_count)) + way;
      return pass.entry(kernel.cast(kernel.load(sorted, pass.in_line({run, place})), index_type));
    };
    const Pass::Entry own = entry(pass.at[1], pass.at[2]);
    const Scalar way = kernel.axis(way_count, AxisRole::Row);
    const Scalar before = partition_point(
        kernel, kept, [&](Scalar place) { return pass.precedes(entry(way, place), own); });
    sorted = new_runs();
    pass.finish(site, sorted, kernel.reduce(ir::ReduceKind::Sum, before, {way}), own);
  }
  sorted.shape.erase(sorted.shape.end() - 2);
  sorted.strides.erase(sorted.strides.end() - 2);
  sorted.shape.back() = count;
  return sorted;
}

void lower_arg_top(Site& site) {
  const auto& op = site.op<ir::ArgTop>();
  const View x = site.input(0);
  const AxisOrder order = ir::axes_last(x.rank(), {op.axis});
  const View result = site.result(order).view.transposed(order);
  const View sorted = sort_positions(site, x.transposed(order), result.shape.back(), op.largest);
  site.target().launch("copy", copy_kernel(sorted, result));
}

}  // namespace offramp::gpu
