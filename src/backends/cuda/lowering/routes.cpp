#include "backends/cuda/lowering/routes.hpp"

#include <algorithm>

#include "support/ranges.hpp"

namespace offramp::cuda {
namespace {

using Expr = ir::ScalarExpr;
using Kind = Expr::Step::Kind;

// Where each kind of route is ahead, in floating-point operations, as the tuner found on an H100.
// They only order the routes, and keep hopeless ones from being timed.
constexpr double direct_is_best_below = 1e6;
constexpr double direct_is_hopeless_above = 3e8;
constexpr double libraries_are_best_above = 2e9;
constexpr double worth_planning_above = 2e10;

constexpr std::size_t usual_routes = 24;

/// Lists the inputs that `step` is the sum of; false if it is anything else, or of more than three.
bool collect_addends(const Expr& expr, Expr::Ref step, std::vector<int>& inputs) {
  const Expr::Step& it = expr.steps()[step];
  if (it.kind == Kind::Input) {
    inputs.push_back(it.input);
    return inputs.size() <= 3;
  }
  return it.kind == Kind::Binary && it.binary == ir::BinaryKind::Add &&
         collect_addends(expr, it.operands[0], inputs) &&
         collect_addends(expr, it.operands[1], inputs);
}

bool is_dense_and_aligned(const View& view, const AxisOrder& order) {
  return view.is_dense(order) && gpu::is_aligned(view);
}

void append(std::vector<Route>& to, std::vector<Route>& more) {
  std::ranges::move(more, std::back_inserter(to));
}

/// Makes the route begin with this call, if there is one.
void precede(Route& route, const std::function<Call()>& first) {
  if (first) {
    route.generate = [first, rest = std::exchange(route.generate, {})] {
      auto calls = std::any_cast<Calls>(rest());
      calls.insert(calls.begin(), first());
      return calls;
    };
  }
}

}  // namespace

Routes::Routes(gpu::Site& site, const gpu::Result& result, AxisOrder order, DType factor_type,
               std::int64_t depth)
    : site_(&site),
      builder_(&PlanBuilder::of(site)),
      result_(&result),
      order_(std::move(order)),
      factor_type_(factor_type),
      flops_(2 * static_cast<double>(result.view.size()) * static_cast<double>(depth)),
      is_tiny_(flops_ < direct_is_best_below) {}

std::optional<LibraryEpilogue> Routes::library_epilogue() {
  const View& out = result_->view;
  const Expr& expr = result_->epilogue;
  std::vector<int> addends;
  if (!is_dense_and_aligned(out, order_) || !collect_addends(expr, expr.result(), addends) ||
      std::erase(addends, 0) != 1) {
    return std::nullopt;
  }
  LibraryEpilogue epilogue;
  for (const int input : addends) {
    const View& operand = result_->operands[input - 1];
    const ir::ValueId value = result_->operand_values[input - 1];
    const View spread = operand.broadcast_to(out.shape);
    const std::int64_t channels = out.shape[order_.back()];
    const Tensor* constant = site_->graph().constant(value);
    if (!epilogue.bias && constant != nullptr && operand.size() == channels &&
        spread.strides[order_.back()] != 0) {
      epilogue.bias = builder_->constant(value, row_major(constant->rank()), out.dtype).location;
    } else if (!epilogue.residual && operand.dtype == out.dtype &&
               is_dense_and_aligned(spread, order_)) {
      epilogue.residual = operand.location;
    } else {
      return std::nullopt;
    }
  }
  return epilogue;
}

/// Where a library leaves what a generated kernel then finishes.
const View& Routes::raw_result() {
  if (!raw_) {
    const View& out = result_->view;
    raw_ = out.dtype == factor_type_ && is_dense_and_aligned(out, order_)
               ? out
               : site_->temporary(factor_type_, out.shape, order_);
  }
  return *raw_;
}

template <class LibraryCall>
void Routes::add_library(const std::string& name, LibraryCall call, bool can_fuse) {
  if (const auto epilogue = can_fuse ? library_epilogue() : std::nullopt) {
    LibraryCall fused = call;
    fused.out = result_->view;
    fused.epilogue = *epilogue;
    library_.push_back({name, [fused = std::move(fused)] { return Calls{fused}; }});
    if (!epilogue->bias && !epilogue->residual && result_->view.dtype == factor_type_) {
      return;
    }
  }
  call.out = raw_result();
  auto finish = builder_->deferred_call([result = *result_, raw = call.out] {
    return elementwise_kernel(result.after(raw), result.view);
  });
  library_.push_back(
      {name + " + elementwise",
       [call = std::move(call), finish = std::move(finish)] { return Calls{call, finish()}; }});
}

void Routes::add(const BlasCall& call) {
  const DType stored = result_->view.dtype;
  add_library("cuBLASLt", call, stored == factor_type_ || stored == DType::Float32);
}

void Routes::add(const DnnCall& call, const std::function<Call()>& first) {
  const bool is_bare = result_->epilogue.steps().size() == 1;
  const std::size_t others = library_.size();
  add_library("cuDNN", call, result_->view.dtype == factor_type_ && (is_bare || !call.transposed));
  for (Route& route : std::span(library_).subspan(others)) {
    precede(route, first);
  }
}

std::vector<Route> Routes::tiled_routes(const std::string& name, Gemm gemm) const {
  const auto shared = std::make_shared<const Gemm>(std::move(gemm));
  std::vector<Route> routes;
  routes.reserve(usual_routes);
  for (const Tiling& tiling :
       propose_tilings(shared->shape, shared->dtype, builder_->settings().architecture)) {
    routes.push_back(
        {name + " " + to_string(tiling), [=] { return Calls{gemm_call(*shared, tiling)}; }});
  }
  routes.back().use = Route::Use::Reserve;
  return routes;
}

void Routes::add(std::optional<Gemm> gemm, std::function<Call()> last) {
  const Architecture& gpu = builder_->settings().architecture;
  if (gemm && (gemm->dtype == DType::Float16 ? gpu.multiplies_halves() : gpu.has_tensor_cores())) {
    gemm_ = std::move(gemm);
    after_gemm_ = std::move(last);
  }
}

std::vector<Route> Routes::take_tiled() {
  if (integer_gemm_) {
    return {
        {"int32 tiled", [it = *std::move(integer_gemm_)] { return Calls{integer_gemm_call(it)}; }}};
  }
  if (!gemm_) {
    return {};
  }
  std::vector<Route> routes = tiled_routes("tiled", *std::move(gemm_));
  // With twice the bytes and a copy to make, the same kernel in floats needs only a token trial.
  routes.resize(byte_gemm_ ? 1 : routes.size());
  for (Route& route : after_gemm_ ? std::span(routes) : std::span<Route>()) {
    route.generate = [last = after_gemm_, product = route] {
      return joined(product.code<Calls>(), {last()});
    };
  }
  return routes;
}

std::vector<Route> Routes::take_ranked(std::function<gpu::Kernel()> direct) {
  std::vector<Route> tiled = take_tiled();
  const bool is_hopeless = flops_ > direct_is_hopeless_above;
  std::vector<Route> plain;
  // Most of the time that planning takes would go into schedules that never win.
  if (is_hopeless || (!is_tiny_ && !tiled.empty())) {
    plain.push_back({"direct",
                     [call = builder_->deferred_call(std::move(direct))] { return Calls{call()}; },
                     is_hopeless ? Route::Use::LastResort : Route::Use::IfTimed});
  } else {
    plain = builder_->loop_routes("direct", direct());
  }
  const bool is_large = flops_ > libraries_are_best_above;
  // A library takes up to milliseconds to plan a call.
  for (Route& route :
       tiled.empty() || flops_ > worth_planning_above ? std::span<Route>() : library_) {
    route.use = Route::Use::IfTimed;
  }
  std::vector<Route> routes =
      byte_gemm_ ? tiled_routes("int8 tiled", *std::move(byte_gemm_)) : std::vector<Route>();
  routes.reserve(usual_routes);
  const std::size_t on_bytes = routes.size();
  if (is_tiny_) {
    append(routes, plain);
  }
  append(routes, is_large ? library_ : tiled);
  append(routes, is_large ? tiled : library_);
  if (!is_tiny_) {
    append(routes, plain);
  }
  for (Route& route : std::span(routes).subspan(on_bytes)) {
    precede(route, prelude_);
  }
  return routes;
}

void Routes::finish(std::string name, std::function<gpu::Kernel()> direct) && {
  PlanBuilder& builder = *builder_;
  const bool is_worth_timing = !is_tiny_;
  builder.add_step(
      std::move(name),
      [all = std::move(*this), direct = std::move(direct)]() mutable {
        return all.take_ranked(std::move(direct));
      },
      is_worth_timing);
}

std::optional<Matrices> as_matrices(const View& view) {
  const std::int64_t batch_stride = view.shape[0] == 1 ? 0 : view.strides[0];
  for (const int inner : {2, 1}) {
    const int outer = 3 - inner;
    const std::int64_t line_stride =
        view.shape[outer] == 1 ? view.shape[inner] : view.strides[outer];
    if ((view.shape[inner] == 1 || view.strides[inner] == 1) && line_stride >= view.shape[inner] &&
        batch_stride >= 0) {
      return Matrices{view.location, inner == 2, line_stride, batch_stride};
    }
  }
  return std::nullopt;
}

bool is_accelerated(DType dtype) {
  return gpu::arithmetic_type(dtype) == DType::Float32 || dtype == DType::Int32;
}

}  // namespace offramp::cuda
