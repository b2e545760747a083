#include "backends/cuda/codegen/attention_call.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "ir/ops/views.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// Models go on to put the heads side by side, which is free in the order that they transpose to.
AxisOrder result_order(const kernelgen::Site& site) {
  for (const ir::NodeId user : site.graph().uses(site.node().output())) {
    const auto* transpose = site.graph().node(user).op.as<ir::Transpose>();
    if (transpose != nullptr && transpose->order.back() == 3) {
      return transpose->order;
    }
  }
  return row_major(4);
}

}  // namespace

void lower_attention(kernelgen::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const Settings& settings = builder.settings();
  const DType dtype = settings.factor_type(site.node(), site.input_dtype(0));
  const auto heads = [&](int i) {
    const View view = site.input(i);
    return view.dtype == dtype && Attention::can_read(view)
               ? view
               : site.copied(view, row_major(4), dtype);
  };
  const Attention attention{
      site.op<ir::Attention>(),
      heads(0),
      heads(1),
      heads(2),
      site.has_input(3) ? std::optional(site.input(3)) : std::nullopt,
      site.result(result_order(site), runtime::LayoutPlanner::Gaps::Forbidden).view};

  std::vector<Route> routes;
  for (const int warps : {4, 8, 2}) {
    const KernelCall call = attention_call(attention, warps);
    if (call.shared_bytes <= settings.architecture.shared_bytes) {
      routes.push_back({fmt::format("{} warps", warps), [=] { return std::vector<Call>{call}; }});
    }
  }
  builder.add_step("attention", std::move(routes), attention.q.shape[2] > 32);
}

}  // namespace offramp::cuda
