#include "backends/cuda/codegen/attention_call.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/lower/cached_attention.hpp"

namespace offramp::cuda {
namespace {

/// With more queries, a kernel for each pass cannot keep up with the tensor cores.
constexpr std::int64_t max_decoding_queries = 4;

DType factor_type_of(gpu::Site& site) {
  return PlanBuilder::of(site).settings().factor_type(site.node(), site.input_dtype(0));
}

bool is_readable(gpu::Site& site, const View& heads) {
  return heads.dtype == factor_type_of(site) && AttentionProblem::can_read(heads);
}

View readable(gpu::Site& site, const View& heads) {
  return is_readable(site, heads) ? heads : site.copied(heads, row_major(4), factor_type_of(site));
}

std::vector<Route> attention_routes(const AttentionProblem& attention, const Settings& settings) {
  std::vector<Route> routes;
  for (const int warps : {4, 8, 2}) {
    const KernelCall call = attention_call(attention, warps);
    if (call.shared_bytes <= settings.architecture.shared_bytes) {
      routes.push_back({fmt::format("{} warps", warps), [=] { return Calls{call}; }});
    }
  }
  return routes;
}

}  // namespace

bool has_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  const DType dtype = settings.factor_type(node, graph.type(node.inputs[0]).dtype);
  return settings.architecture.has_tensor_cores() && gpu::arithmetic_type(dtype) != dtype &&
         AttentionProblem::takes_head_size(graph.type(node.inputs[0]).shape[3]) &&
         AttentionProblem::takes_head_size(graph.type(node.inputs[2]).shape[3]);
}

void lower_attention(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const AttentionProblem attention{
      {site.op<ir::Attention>()},
      readable(site, site.input(0)),
      readable(site, site.input(1)),
      readable(site, site.input(2)),
      site.has_input(3) ? std::optional(site.input(3)) : std::nullopt,
      site.has_input(4) ? std::optional(site.input(4)) : std::nullopt,
      site.result(gpu::order_for_readers(site), device::LayoutPlanner::Gaps::Forbidden).view};
  builder.add_step("attention", attention_routes(attention, builder.settings()),
                   attention.q.shape[2] > 32);
}

void lower_cached_attention(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const auto it = gpu::CachedAttentionProblem::of(site);
  const bool is_decoding = it.q.shape[2] <= max_decoding_queries;
  std::vector<Route> routes;
  // A token cannot afford a copy of the cache.
  if (has_attention_kernel(site.graph(), site.node(), builder.settings()) && !it.sinks &&
      it.op.softcap <= 0 &&
      (!is_decoding || (is_readable(site, it.k) && is_readable(site, it.v)))) {
    routes = attention_routes({it.op, readable(site, it.q), readable(site, it.k),
                               readable(site, it.v), it.mask, it.keep, it.result.view, it.ends},
                              builder.settings());
  }
  if (is_decoding || routes.empty()) {
    const View scores = it.scores_in(site);
    routes.push_back({"two passes", [first = builder.deferred_call(it.score_kernel(scores)),
                                     second = builder.deferred_call(it.mix_kernel(scores))] {
                        return Calls{first(), second()};
                      }});
  }
  builder.add_step("cached attention", std::move(routes));
}

}  // namespace offramp::cuda
