#include "toolkits/gpu/shader/lower.hpp"

#include <algorithm>

#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "passes/quantized/group.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"
#include "toolkits/gpu/passes/composites.hpp"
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
              const Capabilities& capabilities)
      : gpu::PlanBuilder(partition, constants), capabilities_(&capabilities) {}

  int cores() const override { return capabilities_->hardware.cores; }

 private:
  static PlanBuilder& of(Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  static DType factor_type(Site& site) {
    return gpu::factor_type(site.node(), site.input_dtype(0), of(site).partition().precision);
  }

  static bool can_tile(Site& site) {
    return gpu::arithmetic_type(site.input_dtype(0)) == DType::Float32 &&
           element_count(site.input_shape(0)) > 0;
  }

  static void lower_conv(Site& site) {
    if (!can_tile(site) || is_depthwise(site)) {
      gpu::lower_conv(site);
      return;
    }
    const DType dtype = factor_type(site);
    View x = site.input(0);
    const AxisOrder order = channels_last(x.rank());
    if (x.shape[1] >= channels_worth_packing && x.strides[1] != 1) {
      x = site.input(0, order, dtype);
    }
    View weights = site.input(1, order, dtype);
    const auto it = gpu::Convolution::of(site, std::move(x), std::move(weights));
    of(site).add_product(it.name(it.window.kernel), Gemm::of(it), dtype, direct_kernel(it));
  }

  static void lower_matmul(Site& site) {
    if (!can_tile(site)) {
      gpu::lower_matmul(site);
      return;
    }
    const DType dtype = factor_type(site);
    const int b_rank = static_cast<int>(site.input_shape(1).size());
    const gpu::GemmProblem product{
        site.input(0),
        site.is_constant(1) ? site.input(1, gpu::column_major(b_rank), dtype) : site.input(1),
        site.result(order_for_readers(site))};
    of(site).add_product("matmul", Gemm::of(product), dtype, direct_kernel(product));
  }

  std::variant<gpu::Lowering, std::string> lowering_of(const ir::Node& node) const override {
    const ir::Op& op = gpu::anchor_of(node);
    if (op.is<ir::Conv>()) {
      return lower_conv;
    }
    if (op.is<ir::MatMul>()) {
      return lower_matmul;
    }
    if (op.is<gpu::BlockMatMul>()) {
      return +[](Site& site) { gpu::lower_block_matmul(site, factor_type(site), lower_matmul); };
    }
    return gpu::find_lowering(partition().graph, node);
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

  void add_product(std::string name, std::optional<Gemm> gemm, DType dtype, gpu::Kernel direct) {
    // A single row reuses no weight, so a tile has nothing to offer it.
    if (!gemm || (gemm->rows == 1 && !direct.axes(gpu::AxisRole::Row).empty())) {
      add_step(std::move(name), loop_routes("", std::move(direct)));
      return;
    }
    const auto shared = std::make_shared<const Gemm>(*std::move(gemm));
    std::vector<Route> routes;
    for (const Tiling& tiling : propose_tilings(*shared, dtype, *capabilities_)) {
      routes.push_back({to_string(tiling), [=, capabilities = capabilities_] {
                          return gemm_launch(*shared, tiling, *capabilities);
                        }});
    }
    const bool is_thin = std::min(shared->rows, shared->columns) < thin;
    if (routes.empty() || is_thin || shared->flops() < direct_is_hopeless_above) {
      const std::vector<Route> plain = loop_routes("direct", std::move(direct));
      routes.insert(is_thin ? routes.begin() : routes.end(), plain.begin(), plain.end());
    }
    add_step(std::move(name), std::move(routes));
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
  gpu::expand_composites(accepted, precision);
  return {std::move(accepted), precision, gpu::is_composite};
}

gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Capabilities& capabilities) {
  return PlanBuilder(partition, constants, capabilities)
      .build(bindings, block_alignment, capabilities.max_buffer_bytes);
}

}  // namespace offramp::shader
