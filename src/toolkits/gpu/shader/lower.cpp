#include "toolkits/gpu/shader/lower.hpp"

#include <algorithm>

#include "ir/ops/conv.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/rewrite.hpp"
#include "passes/quantized/group.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"
#include "toolkits/gpu/shader/lower_attention.hpp"
#include "toolkits/gpu/shader/tiling.hpp"

namespace offramp::shader {
namespace {

using gpu::Route;
using gpu::Site;

constexpr std::size_t block_alignment = 256;
/// A product with fewer rows or columns than this wastes most of a tile.
constexpr std::int64_t thin = 4;
/// Above this many operations, computing each output by itself is not worth timing.
constexpr double direct_is_hopeless_above = 3e7;
/// An image with fewer channels fills no vector in any layout, so it is read as it lies.
constexpr std::int64_t channels_worth_packing = 8;

class PlanBuilder final : public gpu::PlanBuilder {
 public:
  PlanBuilder(const gpu::FusedGraph& partition, gpu::Constants& constants,
              const Capabilities& capabilities, ThreadPool* pool)
      : gpu::PlanBuilder(partition, constants, pool), capabilities_(&capabilities) {}

  int cores() const override { return capabilities_->hardware.cores; }

 private:
  static PlanBuilder& of(Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  static DType factor_type(Site& site) {
    return gpu::factor_type(site.node(), site.input_dtype(0), of(site).partition().precision);
  }

  static bool can_tile(Site& site) {
    const DType dtype = gpu::arithmetic_type(site.input_dtype(0));
    return (dtype == DType::Float32 || dtype == DType::Int32) &&
           element_count(site.input_shape(0)) > 0;
  }

  static View image(Site& site) {
    const View x = site.input(0);
    return x.shape[1] >= channels_worth_packing && x.strides[1] != 1
               ? site.input(0, channels_last(x.rank()), factor_type(site))
               : x;
  }

  static void lower_conv(Site& site) {
    if (!can_tile(site) || is_depthwise(site)) {
      gpu::lower_conv(site);
      return;
    }
    const DType dtype = factor_type(site);
    View x = image(site);
    View weights = site.input(1, channels_last(x.rank()), dtype);
    auto it = gpu::Convolution::of(site, std::move(x), std::move(weights));
    std::string name = it.name(it.window.kernel);
    of(site).add_product(std::move(name), std::move(it), dtype);
  }

  static void lower_transposed_conv(Site& site) {
    const Shape shape = site.input_shape(0);
    const std::int64_t depth = shape[1] / site.op<ir::ConvTranspose>().groups;
    if (!can_tile(site) || site.input_dtype(0) == DType::Int32 || depth < channels_worth_packing) {
      gpu::lower_conv(site);
      return;
    }
    const DType dtype = factor_type(site);
    View x = image(site);
    View weights = weights_for_shares(site, dtype);
    const auto it = gpu::Convolution::of(site, std::move(x), std::move(weights));
    const std::string name = it.name(it.window.kernel);
    const Shape all = shares_shape(it);
    const std::int64_t count = element_count(all);
    if (count <= gpu::most_shares &&
        count * sizeof(float) <= of(site).capabilities_->max_buffer_bytes) {
      const View shares =
          site.temporary(DType::Float32, all, row_major(static_cast<int>(all.size())));
      if (auto routes = of(site).tiled_routes(Gemm::of_shares(it, shares), dtype);
          !routes.empty()) {
        of(site).add_step(name, std::move(routes));
        site.target().launch("sum shares", sum_of_shares_kernel(it, shares));
        return;
      }
    }
    site.target().launch(name, direct_kernel(it));
  }

  static void lower_attention(Site& site) {
    const DType dtype = factor_type(site);
    shader::lower_attention(site, dtype, *of(site).capabilities_, [&](const gpu::GemmProblem& it) {
      return of(site).product_routes(it.a.size() > 0 ? Gemm::of(it) : std::nullopt, dtype,
                                     direct_kernel(it));
    });
  }

  static void lower_matmul(Site& site) {
    if (!can_tile(site)) {
      gpu::lower_matmul(site);
      return;
    }
    const DType dtype = factor_type(site);
    const int b_rank = static_cast<int>(site.input_shape(1).size());
    gpu::GemmProblem product{
        site.input(0),
        site.is_constant(1) ? site.input(1, gpu::column_major(b_rank), dtype) : site.input(1),
        site.result(order_for_readers(site))};
    of(site).add_product("matmul", std::move(product), dtype);
  }

  static void lower_cached_attention(Site& site) {
    shader::lower_cached_attention(site, factor_type(site), *of(site).capabilities_);
  }

  static void lower_block_matmul(Site& site) {
    gpu::lower_block_matmul(site, factor_type(site), lower_matmul);
  }

  std::variant<gpu::Lowering, std::string> lowering_of(const ir::Node& node) const override {
    return gpu::find_lowering(partition().graph, node,
                              {{ir::Conv::name, lower_conv},
                               {ir::ConvTranspose::name, lower_transposed_conv},
                               {ir::MatMul::name, lower_matmul},
                               {gpu::BlockMatMul::name, lower_block_matmul},
                               {ir::Attention::name, lower_attention},
                               {ir::CachedAttention::name, lower_cached_attention}});
  }

  std::vector<Route> loop_routes(const std::string& name, gpu::Kernel kernel) const override {
    std::vector<gpu::Schedule> schedules = propose_schedules(kernel, capabilities_->hardware);
    schedules.resize(is_large(kernel) ? schedules.size() : 1);
    return scheduled_routes(
        name, std::move(kernel), schedules,
        [device = capabilities_](const gpu::Kernel& it, const gpu::Schedule& schedule, bool bake) {
          return loop_launch(it, schedule, *device, bake && device->is_hardware);
        });
  }

  std::vector<Route> tiled_routes(std::optional<Gemm> gemm, DType dtype) const {
    std::vector<Route> routes;
    if (!gemm) {
      return routes;
    }
    const auto shared = std::make_shared<const Gemm>(*std::move(gemm));
    const auto add = [&](const Tiling& tiling, Route::Use use) {
      routes.push_back(
          {to_string(tiling),
           [=, device = capabilities_] { return gemm_launch(*shared, tiling, *device); }, use});
    };
    for (const Tiling& tiling : propose_tilings(*shared, dtype, *capabilities_)) {
      add(tiling, Route::Use::Any);
    }
    if (const std::optional<Tiling> reserve = reserve_tiling(*shared, dtype, *capabilities_)) {
      add(*reserve, Route::Use::Reserve);
    }
    return routes;
  }

  template <class Problem>
  void add_product(std::string name, Problem problem, DType dtype) {
    add_step(std::move(name), [this, it = std::move(problem), dtype] {
      return product_routes(Gemm::of(it), dtype, direct_kernel(it));
    });
  }

  std::vector<Route> product_routes(std::optional<Gemm> gemm, DType dtype,
                                    gpu::Kernel direct) const {
    // A single row reuses no weight, so a tile has nothing to offer it.
    if (!gemm || (gemm->rows == 1 && !direct.axes(gpu::AxisRole::Row).empty())) {
      return loop_routes("", std::move(direct));
    }
    const bool is_thin = std::min(gemm->rows, gemm->columns) < thin;
    const bool is_small = gemm->flops() < direct_is_hopeless_above;
    std::vector<Route> routes = tiled_routes(std::move(gemm), dtype);
    if (routes.empty() || is_thin || is_small) {
      const std::vector<Route> plain = loop_routes("direct", std::move(direct));
      routes.insert(is_thin ? routes.begin() : routes.end(), plain.begin(), plain.end());
    }
    return routes;
  }

  const Capabilities* capabilities_;
};

}  // namespace

gpu::FusedGraph prepare(ir::Graph accepted, Precision precision, const Capabilities& capabilities) {
  precision = capabilities.shorts ? precision : Precision::Fp32;
  if (passes::has_quantization(accepted)) {
    gpu::raise_block_matmuls(accepted, capabilities.shorts);
    ir::rewrite_graph(accepted, [](ir::Builder& builder, const ir::Node& node) {
      return unpacks_weights(builder.graph(), node) ? passes::fold_dequantize(builder, node)
                                                    : std::nullopt;
    });
  }
  return {std::move(accepted), precision, [](const ir::Graph& graph, const ir::Node& node) {
            return node.op.is<ir::Attention>() && graph.type(node.output()).dtype == DType::Float64;
          }};
}

gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Capabilities& capabilities, ThreadPool* pool) {
  return PlanBuilder(partition, constants, capabilities, pool)
      .build(bindings, block_alignment, capabilities.max_buffer_bytes);
}

}  // namespace offramp::shader
