#pragma once

#include <string>
#include <variant>

#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// Appends the steps of one node whose result is not empty.
using Lowering = void (*)(Site& site);

/// How generated kernels compute a node at any shape, or why they cannot, in words for the user.
/// Views and Concat have a null lowering: they are the LayoutPlanner's. So has a Recurrent, which
/// is split beforehand.
///
/// A back end's `own` lowerings, by their ops' names, come first.
std::variant<Lowering, std::string> find_lowering(
    const ir::Graph& graph, const ir::Node& node,
    std::initializer_list<std::pair<std::string_view, Lowering>> own = {});

void lower_elementwise(Site& site);
void lower_iota(Site& site);
void lower_pad(Site& site);
void lower_quantize(Site& site);
void lower_dequantize(Site& site);
void lower_resize(Site& site);
void lower_grid_sample(Site& site);
void lower_roi_align(Site& site);
void lower_fourier(Site& site);

void lower_gather(Site& site);
void lower_gather_elements(Site& site);
void lower_gather_nd(Site& site);
void lower_scatter_elements(Site& site);
void lower_scatter_nd(Site& site);
void lower_arg_top(Site& site);
void lower_count_non_zero(Site& site);
void lower_list_non_zero(Site& site);
void lower_kept_boxes(Site& site);

void lower_reduce(Site& site);
void lower_arg_reduce(Site& site);
void lower_cumulative(Site& site);
void lower_norm(Site& site);
void lower_group_norm(Site& site);
void lower_softmax(Site& site);

void lower_pool(Site& site);
/// ConvTranspose too.
void lower_conv(Site& site);
void lower_matmul(Site& site);
/// For a `BlockMatMul`. With many rows, it unpacks the weights to `factor_type` for `lower_dense`.
void lower_block_matmul(Site& site, DType factor_type, Lowering lower_dense);

void lower_recurrence(Site& site);
void lower_rotary(Site& site);
void lower_cache_write(Site& site);
void lower_rotary_cache_write(Site& site);
void lower_cached_attention(Site& site);

}  // namespace offramp::gpu
