#pragma once

#include "toolkits/gpu/host/plan_builder.hpp"
#include "toolkits/gpu/lower/gemm_problem.hpp"
#include "toolkits/gpu/shader/launch.hpp"

namespace offramp::shader {

using ProductRoutes = std::function<std::vector<gpu::Route>(const gpu::GemmProblem&)>;

/// For an Attention whose arithmetic is in float32. The site's target is a `gpu::PlanBuilder`.
void lower_attention(gpu::Site& site, DType factor_type, const Capabilities& capabilities,
                     const ProductRoutes& product_routes);
/// The same for a CachedAttention.
void lower_cached_attention(gpu::Site& site, DType factor_type, const Capabilities& capabilities);

}  // namespace offramp::shader
