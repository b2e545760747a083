#include "toolkits/gpu/lower/lower.hpp"

#include <map>

#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/rotary.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/passes/recurrence.hpp"
#include "toolkits/gpu/passes/rotary_cache_write.hpp"

namespace offramp::gpu {
namespace {

const std::map<std::string_view, Lowering>& lowerings() {
  static const std::map<std::string_view, Lowering> table = {
      {ir::Reshape::name, nullptr},
      {ir::Transpose::name, nullptr},
      {ir::Slice::name, nullptr},
      {ir::Broadcast::name, nullptr},
      {ir::Concat::name, nullptr},
      {ir::Recurrent::name, nullptr},
      {ir::Unary::name, lower_elementwise},
      {ir::Binary::name, lower_elementwise},
      {ir::Select::name, lower_elementwise},
      {ir::Cast::name, lower_elementwise},
      {ir::Activation::name, lower_elementwise},
      {ir::Elementwise::name, lower_elementwise},
      {ir::Iota::name, lower_iota},
      {ir::Pad::name, lower_pad},
      {ir::Quantize::name, lower_quantize},
      {ir::Dequantize::name, lower_dequantize},
      {ir::Resize::name, lower_resize},
      {ir::GridSample::name, lower_grid_sample},
      {ir::RoiPool::name, lower_roi_align},
      {ir::Fourier::name, lower_fourier},
      {ir::Gather::name, lower_gather},
      {ir::GatherElements::name, lower_gather_elements},
      {ir::GatherNd::name, lower_gather_nd},
      {ir::ScatterElements::name, lower_scatter_elements},
      {ir::ScatterNd::name, lower_scatter_nd},
      {ir::ArgTop::name, lower_arg_top},
      {ir::CountNonZero::name, lower_count_non_zero},
      {ir::ListNonZero::name, lower_list_non_zero},
      {ir::KeptBoxes::name, lower_kept_boxes},
      {ir::Reduce::name, lower_reduce},
      {ir::ArgReduce::name, lower_arg_reduce},
      {ir::Cumulative::name, lower_cumulative},
      {ir::Norm::name, lower_norm},
      {ir::GroupNorm::name, lower_group_norm},
      {ir::Softmax::name, lower_softmax},
      {ir::Pool::name, lower_pool},
      {ir::Conv::name, lower_conv},
      {ir::ConvTranspose::name, lower_conv},
      {ir::MatMul::name, lower_matmul},
      {Recurrence::name, lower_recurrence},
      {ir::Rotary::name, lower_rotary},
      {ir::CacheWrite::name, lower_cache_write},
      {RotaryCacheWrite::name, lower_rotary_cache_write},
      {ir::CachedAttention::name, lower_cached_attention},
  };
  return table;
}

bool has_arithmetic(DType dtype) {
  if (is_float(dtype)) {
    return bit_width(dtype) >= 16;
  }
  return dtype == DType::Bool || (is_integer(dtype) && is_plain(dtype));
}

/// Whether the op weighs its inputs by fractions, which integers cannot hold.
bool averages(const ir::Op& op) {
  const auto* resize = op.as<ir::Resize>();
  const auto* pool = op.as<ir::Pool>();
  return (resize != nullptr && resize->mode != ir::ResizeMode::Nearest) ||
         op.is<ir::GridSample>() || (pool != nullptr && pool->kind == ir::PoolKind::Average);
}

bool combines_updates(const ir::Op& op) {
  const auto* elements = op.as<ir::ScatterElements>();
  const auto* slices = op.as<ir::ScatterNd>();
  return (elements != nullptr && elements->combine) || (slices != nullptr && slices->combine);
}

}  // namespace

std::variant<Lowering, std::string> find_lowering(
    const ir::Graph& graph, const ir::Node& node,
    std::initializer_list<std::pair<std::string_view, Lowering>> own) {
  const ir::Op& op = anchor_of(node);
  for (const auto& [name, lowering] : own) {
    if (name == op.name()) {
      return lowering;
    }
  }
  const auto entry = lowerings().find(op.name());
  if (entry == lowerings().end()) {
    return fmt::format("it has no kernel for {}", op.name());
  }
  for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ir::ValueId value : *values) {
      if (value != ir::ValueId::None && !has_arithmetic(graph.type(value).dtype)) {
        return fmt::format("it has no kernels for {} tensors", graph.type(value).dtype);
      }
    }
  }
  if (averages(op) && !is_float(graph.type(node.inputs[0]).dtype)) {
    return fmt::format("its {} kernel averages only floats, not {}", op.name(),
                       graph.type(node.inputs[0]).dtype);
  }
  if (const auto* quantize = op.as<ir::Quantize>();
      quantize != nullptr && !is_integer(quantize->to)) {
    return fmt::format("it quantizes only to integers, not to {}", quantize->to);
  }
  if (combines_updates(op) && graph.type(node.output()).dtype == DType::Bool) {
    return "it combines only numbers in a scatter";
  }
  if (const auto* roi = op.as<ir::RoiPool>(); roi != nullptr && roi->mode == ir::RoiMode::PoolMax) {
    return "its kernel for regions interpolates, and does not pool whole pixels";
  }
  if (auto reason = op.is<ir::Recurrent>() ? refuse_recurrent(graph, node) : std::nullopt) {
    return *std::move(reason);
  }
  return entry->second;
}

}  // namespace offramp::gpu
