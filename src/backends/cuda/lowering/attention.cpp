#include "backends/cuda/codegen/attention_call.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
void lower_attention(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const Settings& settings = builder.settings();
  const DType dtype = settings.factor_type(site.node(), site.input_dtype(0));
  const auto heads = [&](int i) {
    const View view = site.input(i);
    return view.dtype == dtype && AttentionProblem::can_read(view)
               ? view
               : site.copied(view, row_major(4), dtype);
  };
  const AttentionProblem attention{
      site.op<ir::Attention>(),
      heads(0),
      heads(1),
      heads(2),
      site.has_input(3) ? std::optional(site.input(3)) : std::nullopt,
      site.has_input(4) ? std::optional(site.input(4)) : std::nullopt,
      site.result(gpu::order_for_readers(site), device::LayoutPlanner::Gaps::Forbidden).view};

  std::vector<Route> routes;
  for (const int warps : {4, 8, 2}) {
    const KernelCall call = attention_call(attention, warps);
    if (call.shared_bytes <= settings.architecture.shared_bytes) {
      routes.push_back({fmt::format("{} warps", warps), [=] { return Calls{call}; }});
    }
  }
  builder.add_step("attention", std::move(routes), attention.q.shape[2] > 32);
}

}  // namespace offramp::cuda
