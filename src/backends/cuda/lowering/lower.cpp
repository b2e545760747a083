#include "backends/cuda/lowering/lower.hpp"

#include "backends/cuda/codegen/loop_call.hpp"
#include "backends/cuda/lowering/pad_channels.hpp"
#include "backends/cuda/lowering/quantized_graph.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"
#include "toolkits/gpu/passes/recurrence.hpp"

namespace offramp::cuda {
namespace {

using gpu::Lowering;

/// What the driver aligns allocations to, and what its libraries are fastest with.
constexpr std::size_t block_alignment = 256;

/// Whether the node runs as the simpler ops that it expands to, all of which have kernels.
bool is_expanded(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  return node.op.is<ir::Attention>() && !has_attention_kernel(graph, node, settings);
}

/// As `gpu::find_lowering`, with the routes that only CUDA has.
std::variant<Lowering, std::string> find_lowering(const ir::Graph& graph, const ir::Node& node) {
  const ir::Op& op = gpu::anchor_of(node);
  if (op.is<ir::Attention>()) {
    return lower_attention;
  }
  if (op.is<gpu::BlockMatMul>()) {
    return +[](gpu::Site& site) {
      const Settings& settings = PlanBuilder::of(site).settings();
      gpu::lower_block_matmul(site, settings.factor_type(site.node(), site.input_dtype(0)),
                              lower_matmul);
    };
  }
  auto found = gpu::find_lowering(graph, node);
  if (std::holds_alternative<Lowering>(found)) {
    if (op.is<ir::CachedAttention>()) {
      return lower_cached_attention;
    }
    if (op.is<ir::Conv>() || op.is<ir::ConvTranspose>()) {
      return lower_conv;
    }
    if (op.is<gpu::Recurrence>()) {
      return cuda::lower_recurrence;
    }
    if (op.is<ir::MatMul>()) {
      return lower_matmul;
    }
  }
  return found;
}

}  // namespace

std::variant<Lowering, std::string> PlanBuilder::lowering_of(const ir::Node& node) const {
  return cuda::find_lowering(partition().graph, node);
}

std::vector<Route> PlanBuilder::loop_routes(const std::string& name, gpu::Kernel kernel) const {
  const auto schedules = propose_schedules(kernel, settings().architecture.hardware());
  return scheduled_routes(name, std::move(kernel), schedules,
                          [](const gpu::Kernel& it, const gpu::Schedule& schedule, bool bake) {
                            return Calls{loop_call(it, schedule, bake)};
                          });
}

std::function<Call()> PlanBuilder::deferred_call(std::function<gpu::Kernel()> make) const {
  return [make = std::move(make), hardware = settings().architecture.hardware()] {
    const gpu::Kernel kernel = make();
    return loop_call(kernel, propose_schedules(kernel, hardware).front(), false);
  };
}

DType Settings::factor_type(const ir::Node& node, DType dtype) const {
  return gpu::factor_type(node, dtype, precision);
}

bool Settings::allows_tf32(const ir::Node& node) const {
  return precision == Precision::Tf32 && !node.keep_precision;
}

std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Settings& settings) {
  if (is_expanded(graph, node, settings) || passes::dequantizes_weights(graph, node)) {
    return std::nullopt;
  }
  const auto found = cuda::find_lowering(graph, node);
  const auto* reason = std::get_if<std::string>(&found);
  return reason != nullptr ? std::optional(*reason) : std::nullopt;
}

gpu::FusedGraph prepare(ir::Graph accepted, const Settings& settings) {
  lower_quantization(accepted, settings.architecture.has_tensor_cores());
  pad_channels(accepted, settings);
  return {std::move(accepted), settings.precision,
          [&](const ir::Graph& graph, const ir::Node& node) {
            return is_expanded(graph, node, settings);
          }};
}

gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Settings& settings, ThreadPool* pool) {
  return PlanBuilder(partition, constants, settings, pool).build(bindings, block_alignment);
}

}  // namespace offramp::cuda
