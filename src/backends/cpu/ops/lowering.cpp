#include "backends/cpu/ops/lowering.hpp"

#include <array>

#include "backends/cpu/engine/wide_scalars.hpp"
#include "backends/cpu/ops/fused.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/forest.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/overlap_add.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/recurrent.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/rotary.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// The LayoutPlanner does these by itself.
PlanFunction lower_view(Lowering& /*lowering*/) {
  return nullptr;
}

struct Rule {
  std::string_view op;
  PlanFunction (*lower)(Lowering&);
};

constexpr auto rules = std::to_array<Rule>({
    {ir::Activation::name, lower_elementwise},
    {ir::ArgReduce::name, lower_arg_reduce},
    {ir::ArgTop::name, lower_arg_top},
    {ir::Attention::name, lower_attention},
    {ir::Binary::name, lower_elementwise},
    {ir::Broadcast::name, lower_view},
    {ir::CachedAttention::name, lower_cached_attention},
    {ir::CacheWrite::name, lower_cache_write},
    {ir::Cast::name, lower_elementwise},
    {ir::Concat::name, lower_view},
    {ir::Conv::name, lower_conv},
    {ir::ConvTranspose::name, lower_conv_transpose},
    {ir::Cumulative::name, lower_cumulative},
    {ir::Dequantize::name, lower_conversion},
    {ir::Elementwise::name, lower_elementwise},
    {ir::Forest::name, lower_forest},
    {ir::Fourier::name, lower_fourier},
    {ir::Gather::name, lower_gather},
    {ir::GatherElements::name, lower_gather_elements},
    {ir::GatherNd::name, lower_gather_nd},
    {ir::GridSample::name, lower_grid_sample},
    {ir::GroupNorm::name, lower_group_norm},
    {ir::IntegerProduct::name, lower_integer_product},
    {ir::Iota::name, lower_iota},
    {ir::MatMul::name, lower_matmul},
    {ir::Norm::name, lower_norm},
    {ir::OverlapAdd::name, lower_overlap_add},
    {ir::Pad::name, lower_pad},
    {ir::Pool::name, lower_pool},
    {ir::Quantize::name, lower_conversion},
    {ir::Recurrent::name, lower_recurrent},
    {ir::Reduce::name, lower_reduce},
    {ir::Reshape::name, lower_view},
    {ir::Resize::name, lower_resize},
    {ir::RoiPool::name, lower_roi_pool},
    {ir::Rotary::name, lower_rotary},
    {ir::ScatterElements::name, lower_scatter_elements},
    {ir::ScatterNd::name, lower_scatter_nd},
    {ir::Select::name, lower_elementwise},
    {ir::Slice::name, lower_view},
    {ir::Softmax::name, lower_softmax},
    {ir::Transpose::name, lower_view},
    {ir::Unary::name, lower_elementwise},
});

void require_plain(const ir::Graph& graph, const ir::ValueIds& values) {
  for (const ir::ValueId value : values) {
    if (value != ir::ValueId::None && !is_plain(graph.type(value).dtype)) {
      fail<UnsupportedError>("no kernels for {} tensors", graph.type(value).dtype);
    }
  }
}

}  // namespace

Lowering::Lowering(const ir::Graph& graph, const ir::Node& node, const Processor& target,
                   WeightStore& store)
    : graph_(&graph),
      node_(&node),
      target_(&target),
      store_(&store),
      op_(&node.op),
      inputs_(node.inputs) {
  if (const auto* fused = node.op.as<Fused>()) {
    op_ = &fused->head;
    epilogue_ = fused->epilogue;
  }
}

PlanFunction Lowering::lower() {
  for (const Rule& rule : rules) {
    if (rule.op == op_->name()) {
      if (!op_->is<ir::Dequantize>()) {
        require_plain(*graph_, node_->inputs);
      }
      require_plain(*graph_, node_->outputs);
      return rule.lower(*this);
    }
  }
  fail<UnsupportedError>("no kernel for {}", op_->name());
}

Weights Lowering::weights(int i, Arranger arranger) {
  const Tensor* tensor = constant(i);
  if (tensor == nullptr) {
    return Weights(std::move(arranger));
  }
  absorb(i);
  const Narrowing allowed{.to_halves = target_->kernels->conversions.from_float16 != nullptr,
                          .to_pairs = target_->bfloat16 != nullptr && !node_->keep_precision};
  return Weights(store_->add(*tensor, arranger, allowed));
}

void Lowering::require_float32() const {
  if (input_type(0).dtype != DType::Float32) {
    fail<UnsupportedError>("the {} kernel takes float32, not {}", op_->name(), input_type(0).dtype);
  }
}

void Lowering::require_widenable() const {
  if (!can_widen(input_type(0).dtype)) {
    fail<UnsupportedError>("no arithmetic on {}", input_type(0).dtype);
  }
}

std::span<const ir::ValueId> epilogue_operands(std::span<const ir::ValueId> inputs) {
  return inputs.subspan(std::min<std::size_t>(inputs.size(), Fused::head_inputs));
}

}  // namespace offramp::cpu
