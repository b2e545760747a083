#include "backends/cuda/codegen/attention_call.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/cached_attention.hpp"

namespace offramp::cuda {
namespace {

/// With more queries, a kernel for each pass cannot keep up with the tensor cores.
constexpr std::int64_t max_decoding_queries = 4;

DType factor_type_of(gpu::Site& site) {
  return PlanBuilder::of(site).settings().factor_type(site.node(), site.input_dtype(0));
}

bool is_readable(gpu::Site& site, const View& heads) {
  // No copy would align heads of such a size.
  const bool is_ragged = heads.shape[3] * element_size(heads.dtype) % gpu::vector_bytes != 0;
  return heads.dtype == factor_type_of(site) &&
         (is_ragged ? heads.strides[3] == 1 : AttentionProblem::is_aligned(heads));
}

View readable(gpu::Site& site, const View& heads) {
  return is_readable(site, heads) ? heads : site.copied(heads, row_major(4), factor_type_of(site));
}

std::vector<AttentionTiling> tilings_of(const ir::Graph& graph, const ir::Node& node,
                                        const Settings& settings) {
  const ir::Type& queries = graph.type(node.inputs[0]);
  const std::optional<Shape> sizes =
      constants_of(Dims{queries.shape[3], graph.type(node.inputs[2]).shape[3]});
  if (!sizes) {
    return {};
  }
  return propose_attention(settings.factor_type(node, queries.dtype), settings.allows_tf32(node),
                           (*sizes)[0], (*sizes)[1], settings.architecture);
}

std::vector<Route> attention_routes(gpu::Site& site, AttentionProblem attention) {
  const PlanBuilder& builder = PlanBuilder::of(site);
  const auto shared = std::make_shared<const AttentionProblem>(std::move(attention));
  const auto route_of = [&](const AttentionTiling& tiling) {
    return Route{to_string(tiling), [=] { return Calls{attention_call(*shared, tiling)}; }};
  };
  std::vector<AttentionTiling> tilings = tilings_of(site.graph(), site.node(), builder.settings());
  auto routes = transformed<std::vector<Route>>(tilings, route_of);
  tilings.front().pairs_mask = false;
  routes.emplace_back(route_of(tilings.front())).use = Route::Use::Reserve;
  return routes;
}

}  // namespace

bool has_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  return !tilings_of(graph, node, settings).empty();
}

void lower_attention(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const AttentionProblem attention{
      {site.op<ir::Attention>()},
      readable(site, site.input(0)),
      readable(site, site.input(1)),
      readable(site, site.input(2)),
      site.optional_input(3),
      site.optional_input(4),
      site.result(gpu::order_for_readers(site), device::LayoutPlanner::Gaps::Forbidden).view};
  builder.add_step("attention", attention_routes(site, attention), attention.q.shape[2] > 32);
}

void lower_cached_attention(gpu::Site& site) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const auto it = gpu::CachedAttentionProblem::of(site);
  const bool is_decoding = it.q.shape[2] <= max_decoding_queries;
  const bool has_plain_softmax = !it.sinks && it.op.softcap <= 0;
  std::vector<Route> routes;
  // A token cannot afford a copy of the cache.
  if (has_attention_kernel(site.graph(), site.node(), builder.settings()) && has_plain_softmax &&
      (!is_decoding || (is_readable(site, it.k) && is_readable(site, it.v)))) {
    routes =
        attention_routes(site, {it.op, readable(site, it.q), readable(site, it.k),
                                readable(site, it.v), it.mask, it.keep, it.result.view, it.ends});
  }
  if (const AttentionProblem as_given{it.op, it.q, it.k, it.v, it.mask, it.keep, it.result.view,
                                      it.ends};
      is_decoding && has_plain_softmax && has_decoding_kernel(as_given)) {
    for (const int warps : {8, 16}) {
      routes.insert(routes.begin(), {fmt::format("a query to {} warps", warps),
                                     [=] { return Calls{decoding_call(as_given, warps)}; }});
    }
  }
  if (is_decoding || routes.empty()) {
    const View scores = it.scores_in(site);
    routes.push_back(
        {"two passes", [first = builder.deferred_call([=] { return it.score_kernel(scores); }),
                        second = builder.deferred_call([=] { return it.mix_kernel(scores); })] {
           return Calls{first(), second()};
         }});
  }
  builder.add_step("cached attention", std::move(routes));
}

}  // namespace offramp::cuda
