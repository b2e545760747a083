#include "toolkits/gpu/shader/lower_attention.hpp"

#include <algorithm>
#include <cmath>

#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/shader/attention.hpp"

namespace offramp::shader {
namespace {

using Routes = std::vector<gpu::Route>;

/// Fewer would leave most of a tile empty, and most cores idle.
constexpr std::int64_t least_tiled_queries = 8;
/// Up to this many, scores in memory cost little, and may be the faster way.
constexpr std::int64_t few_scores = 1 << 22;

gpu::PlanBuilder& builder_of(gpu::Site& site) {
  return static_cast<gpu::PlanBuilder&>(site.target());
}

Routes fused_routes(const Attention& it, DType factor_type, const Capabilities& capabilities) {
  const auto shared = std::make_shared<const Attention>(it);
  return transformed<Routes>(
      propose_tilings(it, factor_type, capabilities), [&](const Tiling& tiling) {
        return gpu::Route{"one kernel, " + to_string(tiling), [=, device = &capabilities] {
                            return attention_launch(*shared, tiling, *device);
                          }};
      });
}

/// Takes route number `choice` of each part, or its last.
gpu::Route in_turn(std::string name, const std::vector<Routes>& parts, std::size_t choice) {
  const auto chosen = transformed<Routes>(
      parts, [&](const Routes& part) { return part[std::min(choice, part.size() - 1)]; });
  return {std::move(name), [chosen] {
            auto last = chosen.back().code<Launch>();
            for (const gpu::Route& route : std::span(chosen).first(chosen.size() - 1)) {
              last.earlier.push_back(route.code<Launch>());
            }
            return last;
          }};
}

/// [B, H, ...] as [B, key heads, the heads of each, ...].
View by_key_head(View view, std::int64_t key_heads) {
  view.shape[1] /= key_heads;
  view.shape.insert(view.shape.begin() + 1, key_heads);
  view.strides.insert(view.strides.begin() + 1, view.strides[1] * view.shape[2]);
  return view;
}

gpu::Kernel scaling_kernel(const View& from, double scale, const View& to) {
  gpu::Kernel kernel;
  const gpu::Index at = kernel.parallel_axes(to.shape, row_major(4));
  kernel.store(to, at, kernel.load(from, at) * kernel.constant(scale, DType::Float32));
  return kernel;
}

gpu::Kernel weights_kernel(const Attention& it, const View& products, double scale,
                           const View& to) {
  using ir::BinaryKind;
  gpu::Kernel kernel;
  gpu::Index at = kernel.parallel_axes({to.shape.begin(), to.shape.end() - 1}, row_major(3));
  const gpu::Scalar key = at.emplace_back(kernel.axis(to.shape[3], gpu::AxisRole::Row));
  const auto number = [&](double value) { return kernel.constant(value, DType::Float32); };
  gpu::Scalar score = kernel.load(products, at) * number(scale);
  if (it.keep) {
    score = kernel.select(kernel.load(*it.keep, at), score, number(it.op.plain.fill));
  }
  if (it.mask) {
    score = score + kernel.load(*it.mask, at);
  }
  const gpu::Scalar largest = kernel.reduce(ir::ReduceKind::Max, score, {key});
  const gpu::Scalar power = kernel.unary(ir::UnaryKind::Exp, score - largest);
  const gpu::Scalar total = kernel.reduce(ir::ReduceKind::Sum, power, {key});
  gpu::Scalar weight = power * kernel.unary(ir::UnaryKind::Reciprocal, total);
  if (const ir::ZeroRows rows = it.op.plain.zero_rows; rows != ir::ZeroRows::None) {
    const gpu::Scalar is_zero = rows == ir::ZeroRows::NotFinite
                                    ? kernel.unary(ir::UnaryKind::IsNan, total)
                                    : kernel.binary(BinaryKind::Equal, largest, number(-HUGE_VAL));
    weight = kernel.select(is_zero, number(0), weight);
  }
  kernel.store(to, at, weight);
  return kernel;
}

/// A product, a softmax and a product, with the scores in memory.
std::vector<Routes> separate_passes(gpu::Site& site, const Attention& it, DType factor_type,
                                    const ProductRoutes& product_routes) {
  const Shape shape = {it.q.shape[0], it.q.shape[1], it.q.shape[2], it.k.shape[2]};
  const View products = site.temporary(DType::Float32, shape, row_major(4));
  const View weights = site.temporary(factor_type, shape, row_major(4));
  const auto grouped = [&](const View& view) { return by_key_head(view, it.k.shape[1]); };
  std::vector<Routes> passes;
  View q = it.q;
  double scale = it.op.plain.scale;
  // Shrinking comes first, unless the factors are too narrow for their products to overflow.
  if (factor_type != DType::Float16 && std::abs(scale) < 1 && it.k.size() > 0) {
    q = site.temporary(DType::Float32, q.shape, row_major(4));
    passes.push_back(
        builder_of(site).loop_routes("", scaling_kernel(it.q, std::exchange(scale, 1), q)));
  }
  if (products.size() > 0) {
    passes.push_back(product_routes(
        {grouped(q), grouped(it.k.transposed({0, 1, 3, 2})), gpu::Result::of(grouped(products))}));
    passes.push_back(
        builder_of(site).loop_routes("", weights_kernel(it, products, scale, weights)));
  }
  passes.push_back(
      product_routes({grouped(weights), grouped(it.v), gpu::Result::of(grouped(it.result.view))}));
  return passes;
}

}  // namespace

void lower_attention(gpu::Site& site, DType factor_type, const Capabilities& capabilities,
                     const ProductRoutes& product_routes) {
  const auto it = Attention::of(site);
  const Shape& shape = it.q.shape;
  // If their number may change, few queries take the kernel that more have had compiled.
  const bool are_always_few =
      shape[2] < least_tiled_queries && site.graph().type(site.node().output()).shape[2].constant();
  Routes routes = are_always_few ? Routes() : fused_routes(it, factor_type, capabilities);
  if (routes.empty()) {
    for (Routes& pass : separate_passes(site, it, factor_type, product_routes)) {
      builder_of(site).add_step("attention pass", std::move(pass));
    }
    return;
  }
  if (shape[0] * shape[1] * shape[2] * it.k.shape[2] <= few_scores) {
    const std::vector<Routes> passes = separate_passes(site, it, factor_type, product_routes);
    for (const std::size_t choice : {0, 1, 2}) {
      routes.push_back(in_turn(fmt::format("separate passes {}", choice + 1), passes, choice));
    }
  }
  builder_of(site).add_step("attention", std::move(routes));
}

void lower_cached_attention(gpu::Site& site, DType factor_type, const Capabilities& capabilities) {
  const auto it = Attention::of(site);
  gpu::PlanBuilder& builder = builder_of(site);
  Routes routes = fused_routes(it, factor_type, capabilities);
  if (routes.empty()) {
    it.launch_passes(site);
    return;
  }
  if (it.q.shape[2] < least_tiled_queries) {
    const View scores = it.scores_in(site);
    const std::vector passes = {builder.loop_routes("", it.score_kernel(scores)),
                                builder.loop_routes("", it.mix_kernel(scores))};
    routes.insert(routes.begin(), in_turn("two passes", passes, 0));
  }
  builder.add_step("cached attention", std::move(routes));
}

}  // namespace offramp::shader
