#include "backends/halide/codegen/algorithm.hpp"

#include <algorithm>
#include <numeric>

namespace offramp::halide {
namespace {

using gpu::Access;
using gpu::AxisRole;
using Halide::Expr;
using Halide::Func;
using Kind = gpu::Expr::Kind;

/// Per expression of the kernel. Axes are filled in first, the rest on demand.
using Values = std::vector<Expr>;

/// The pipeline's parameters for one access.
struct Port {
  Halide::ImageParam buffer;
  Halide::Param<int> offset;
};

class Translator {
 public:
  /// Sums along a contiguous row are spread over up to `row_lanes` partial sums.
  Translator(const gpu::Kernel& kernel, const std::vector<Port>& ports, bool is_gpu, int row_lanes)
      : kernel_(&kernel),
        ports_(&ports),
        scalars_(is_gpu),
        is_gpu_(is_gpu),
        row_lanes_(row_lanes) {}

  /// The Var of an axis.
  static Halide::Var var(int axis) { return {"axis" + std::to_string(axis)}; }

  Values at_vars() const {
    Values values(kernel_->exprs().size());
    for (const int axis : stored_axes(*kernel_)) {
      values[axis] = var(axis);
    }
    return values;
  }

  const Expr& value(int id, Values& values) {
    if (!values[id].defined()) {
      values[id] = compute(id, values);
    }
    return values[id];
  }

  /// In elements. Halide must be able to bound it, even where the access does not take place.
  Expr position(int access, bool is_conditional, Values& values) {
    Expr sum = is_gpu_ ? Expr((*ports_)[access].offset) : Expr(0);
    for (const gpu::Term& term : kernel_->accesses()[access].terms) {
      const Expr& index = value(term.index, values);
      const Kind kind = expr(term.index).kind;
      const bool may_stray = kind == Kind::Cast || (is_conditional && kind != Kind::Axis);
      sum += (may_stray ? clamp(index, 0, static_cast<int>(term.extent) - 1) : index) *
             static_cast<int>(term.stride);
    }
    return sum;
  }

  std::vector<Algorithm::Reduction> reductions() const {
    std::vector<Algorithm::Reduction> all;
    all.reserve(reductions_.size());
    for (const auto& [id, reduction] : reductions_) {
      all.push_back(reduction);
    }
    return all;
  }

 private:
  const gpu::Expr& expr(int id) const { return kernel_->exprs()[id]; }

  Expr compute(int id, Values& values) {
    const gpu::Expr& it = expr(id);
    const auto operand = [&](int i) { return value(it.operands[i], values); };
    switch (it.kind) {
      case Kind::Constant: return Scalars::constant(it.real, it.dtype);
      case Kind::Size: return static_cast<int>(it.integer);
      case Kind::Quotient: return operand(0) / static_cast<int>(it.integer);
      case Kind::Load: return load(it, values);
      case Kind::Unary: return scalars_.unary(it.unary, operand(0));
      case Kind::Binary: return binary(it, operand(0), operand(1));
      case Kind::Select: return select(operand(0), operand(1), operand(2));
      case Kind::Cast: return Scalars::cast(it.dtype, operand(0));
      case Kind::FromBits: return Halide::reinterpret<float>(operand(0));
      case Kind::Reduce: return reduced(id, values);
      case Kind::Checked: return operand(0);
      default: return 0;  // An axis that has one position.
    }
  }

  Expr binary(const gpu::Expr& it, const Expr& a, const Expr& b) const {
    if (it.dtype == gpu::index_type && it.binary <= ir::BinaryKind::Mul) {
      return it.binary == ir::BinaryKind::Add   ? a + b
             : it.binary == ir::BinaryKind::Sub ? a - b
                                                : a * b;
    }
    return scalars_.binary(it.binary, a, b);
  }

  Expr load(const gpu::Expr& it, Values& values) {
    const Access& access = kernel_->accesses()[it.access];
    Expr zero = Scalars::constant(0, it.dtype);
    if (access.end <= access.first) {
      return zero;
    }
    const bool is_conditional = it.operands[0] >= 0;
    const Expr loaded = Scalars::from_memory(
        access.dtype, (*ports_)[it.access].buffer(position(it.access, is_conditional, values)));
    return is_conditional ? select(value(it.operands[0], values), loaded, zero) : loaded;
  }

  Expr reduced(int id, const Values& values) {
    const gpu::Expr& it = expr(id);
    if (std::ranges::any_of(it.axes, [&](int axis) { return expr(axis).integer == 0; })) {
      return Scalars::constant(gpu::identity_of(it.reduce), it.dtype);
    }
    if (!reductions_.contains(id)) {
      Algorithm::Reduction reduction = define_reduction(it);
      reductions_[id] = std::move(reduction);
    }
    return reductions_[id].func(parallel_part(values));
  }

  /// Where the parallel axes are, innermost first.
  std::vector<Expr> parallel_part(const Values& values) const {
    std::vector<Expr> part;
    for (const int axis : kernel_->axes(AxisRole::Parallel)) {
      part.insert(part.begin(), values[axis].defined() ? values[axis] : Expr(0));
    }
    return part;
  }

  /// How many partial results a reduction keeps.
  int lanes_of(const gpu::Expr& it) const {
    const auto is_contiguous = [&](const Access& access) {
      return std::ranges::any_of(access.terms, [&](const gpu::Term& term) {
        return term.index == it.axes[0] && term.stride == 1;
      });
    };
    const bool runs_along_row = it.axes.size() == 1 && expr(it.axes[0]).role == AxisRole::Row &&
                                is_contiguous(kernel_->accesses().front());
    return runs_along_row ? static_cast<int>(std::gcd(expr(it.axes[0]).integer, row_lanes_)) : 1;
  }

  /// Only sums of products may be fused and reordered.
  Expr combine(const gpu::Expr& it, const Expr& total, const Expr& term) const {
    const gpu::Expr& source = expr(it.operands[0]);
    const bool is_product = it.reduce == ir::ReduceKind::Sum && source.kind == Kind::Binary &&
                            source.binary == ir::BinaryKind::Mul &&
                            expr(source.operands[1]).kind == Kind::Load &&
                            expr(source.operands[0]).kind == Kind::Load;
    const Expr next = scalars_.binary(combiner(it.reduce), total, term);
    return is_product ? next : strict_float(next);
  }

  Algorithm::Reduction define_reduction(const gpu::Expr& it) {
    const int lanes = lanes_of(it);
    Halide::Region region;
    for (const int axis : it.axes) {
      region.emplace(region.begin(), 0, static_cast<int>(expr(axis).integer) / lanes);
    }
    const Halide::RDom domain(region);
    const Halide::Var lane("lane");
    Algorithm::Reduction reduction{Func("reduction"), {}, {}};
    Values values = at_vars();
    const std::vector<Expr> place = parallel_part(values);
    for (int i = 0; i < domain.dimensions(); ++i) {
      const int axis = it.axes[it.axes.size() - 1 - i];
      values[axis] = lanes > 1 ? (domain[i] * lanes) + lane : Expr(domain[i]);
      reduction.steps.push_back(domain[i]);
      if (expr(axis).role == AxisRole::Unrolled) {
        reduction.taps.push_back(domain[i]);
      }
    }
    const auto accumulate = [&](const Func& func, const std::vector<Expr>& at,
                                const Halide::RDom& over, const Expr& term) {
      func(at) = Scalars::constant(gpu::identity_of(it.reduce), it.dtype);
      // The condition ties the update to its domain, even if the term does not change along it.
      func(at) = combine(it, func(at), select(over[0] >= 0, term, term));
    };
    const Expr term = value(it.operands[0], values);
    if (lanes == 1) {
      accumulate(reduction.func, place, domain, term);
      return reduction;
    }
    std::vector<Expr> in_partial = place;
    in_partial.insert(in_partial.begin(), lane);
    reduction.partial = Func("partial");
    accumulate(reduction.partial, in_partial, domain, term);
    reduction.partial.bound(lane, 0, lanes);
    const Halide::RDom across(0, lanes);
    in_partial.front() = across;
    accumulate(reduction.func, place, across, reduction.partial(in_partial));
    reduction.steps = {across[0]};
    return reduction;
  }

  const gpu::Kernel* kernel_;
  const std::vector<Port>* ports_;
  Scalars scalars_;
  bool is_gpu_;
  int row_lanes_;
  std::map<int, Algorithm::Reduction> reductions_;
};

/// Goes over the positions that each check depends on, and writes a FaultReport where one fails.
Func define_faults(const gpu::Kernel& kernel, Translator translator, const Expr& site) {
  const auto wide = [](const Expr& x) { return Halide::cast<std::int64_t>(x); };
  const std::vector<gpu::Expr>& exprs = kernel.exprs();
  Func faults("faults");
  faults(Halide::Var("word")) = Halide::undef<std::int64_t>();
  for (int id = 0; id < exprs.size(); ++id) {
    if (exprs[id].kind != Kind::Checked) {
      continue;
    }
    Halide::Region region = {{0, 3}};
    std::vector<int> axes;
    for (int axis = 0; axis < id; ++axis) {
      if (exprs[axis].kind == Kind::Axis && kernel.varies_along(axis)[id]) {
        region.emplace_back(0, static_cast<int>(exprs[axis].integer));
        axes.push_back(axis);
      }
    }
    Halide::RDom domain(region);
    Values values(exprs.size());
    for (int i = 0; i < axes.size(); ++i) {
      values[axes[i]] = domain[i + 1];
    }
    const auto operand = [&](int i) { return translator.value(exprs[id].operands[i], values); };
    const Expr head = (wide(site) << 32) + static_cast<int>(exprs[id].fault);
    const Expr report =
        select(domain[0] == 0, head, domain[0] == 1, wide(operand(1)), wide(operand(2)));
    faults(domain[0]) = select(operand(0), faults(domain[0]), report);
  }
  faults.output_buffer().dim(0).set_bounds(0, 3).set_estimate(0, 3);
  return faults;
}

/// The stride of each stored axis, if the store has no other terms.
std::optional<std::vector<int>> strides_of(const Access& store, const std::vector<int>& axes) {
  std::vector<int> strides(axes.size(), 0);
  for (const gpu::Term& term : store.terms) {
    const auto found = std::ranges::find(axes, term.index);
    if (found == axes.end()) {
      return std::nullopt;
    }
    strides[found - axes.begin()] = static_cast<int>(term.stride);
  }
  return strides;
}

std::vector<Port> declare_ports(const gpu::Kernel& kernel,
                                std::vector<Halide::Argument>& arguments) {
  std::vector<Port> ports;
  for (const Access& access : kernel.accesses()) {
    const std::string name = "buffer" + std::to_string(ports.size());
    Port& port = ports.emplace_back(
        Port{{Scalars::stored_type(access.dtype), 1, name}, Halide::Param<int>(name + "_offset")});
    port.buffer.dim(0).set_min(0).set_estimate(0, static_cast<int>(access.end - access.first));
    port.offset.set_estimate(0);
    if (!access.is_store) {
      arguments.insert(arguments.end(), {port.buffer, port.offset});
    }
  }
  arguments.emplace_back(ports[kernel.stores().front().access].offset);
  return ports;
}

void define_scatter(Algorithm& it, const gpu::Kernel& kernel, Translator& translator,
                    const Func& result) {
  const std::vector<int> axes = stored_axes(kernel);
  Halide::Region region;
  for (const int extent : it.extents) {
    region.emplace_back(0, extent);
  }
  const Halide::RDom domain(region);
  Values values(kernel.exprs().size());
  for (int i = 0; i < domain.dimensions(); ++i) {
    it.positions.push_back(domain[i]);
    if (i < axes.size()) {
      values[axes[i]] = domain[i];
    }
  }
  it.output = Func("scattered");
  it.output(Halide::Var("element")) = Halide::undef(result.value().type());
  it.output(translator.position(kernel.stores().front().access, false, values)) =
      result(std::vector<Expr>(it.positions.begin(), it.positions.end()));
  it.output.output_buffer().dim(0).set_min(0);
}

}  // namespace

Algorithm::Algorithm(const gpu::Kernel& kernel, const Schedule& schedule, const Machine& machine)
    : output("result") {
  const std::vector<Port> ports = declare_ports(kernel, arguments);
  Halide::Param<int> site("site");
  site.set_estimate(0);
  arguments.emplace_back(site);
  if (kernel.checks_data()) {
    faults = define_faults(kernel, {kernel, ports, machine.is_gpu, 1}, site);
  }

  const std::vector<int> axes = stored_axes(kernel);
  for (const int axis : axes) {
    vars.push_back(Translator::var(axis));
    extents.push_back(static_cast<int>(kernel.exprs()[axis].integer));
  }
  stores_row = axes.size() > kernel.axes(AxisRole::Parallel).size();
  // Schedules need an axis outside the first two.
  while (vars.size() < 3) {
    vars.emplace_back("unit" + std::to_string(vars.size()));
    extents.push_back(1);
  }
  const bool keeps_partials =
      !machine.is_gpu && schedule.lanes > 1 && schedule.autoscheduler.empty();
  Translator translator(kernel, ports, machine.is_gpu, keeps_partials ? machine.vector : 1);
  const gpu::Store& store = kernel.stores().front();
  const Access& access = kernel.accesses()[store.access];
  Values values = translator.at_vars();
  output(vars) =
      strict_float(Scalars::to_memory(access.dtype, translator.value(store.value, values)));
  reductions = translator.reductions();

  std::optional<std::vector<int>> strides = strides_of(access, axes);
  if (machine.is_gpu || !strides) {
    define_scatter(*this, kernel, translator, Func(output));
    return;
  }
  strides->resize(vars.size());
  for (int i = 0; i < vars.size(); ++i) {
    output.output_buffer().dim(i).set_bounds(0, extents[i]).set_stride((*strides)[i]);
    output.bound(vars[i], 0, extents[i]).set_estimate(vars[i], 0, extents[i]);
  }
}

}  // namespace offramp::halide
