#include "backends/cuda/codegen/attention_call.hpp"

#include "backends/cuda/codegen/dialect.hpp"
#include "backends/cuda/device/parameters.cuh"
#include "support/checked.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// These mirror device/attention.cuh.
constexpr int keys_per_tile = 64;
constexpr int queries_per_warp = 16;
constexpr int head_chunk_elements = 8;

constexpr const char* attention_source = R"(#include "attention.cuh"
extern "C" __global__ void __launch_bounds__({warps} * 32)
kernel(const AttentionShape shape, const {type}* q, const {type}* k, const {type}* v,
       const {mask}* mask, const {keep}* keep, const {ends}* ends, {out}* out) {{
  attention<{type}, {key_size}, {value_size}, {warps}, {mask_width}>(shape, q, k, v, mask, keep,
                                                                    ends, out);
}}
)";

HeadStrides strides_of(const View& view) {
  const auto stride = [&](int axis) { return view.shape[axis] == 1 ? 0 : view.strides[axis]; };
  return {stride(0), stride(1), stride(2), stride(3)};
}

bool has_aligned_pairs(const View& mask) {
  const HeadStrides strides = strides_of(mask);
  return strides.element == 1 && gpu::is_aligned(mask) &&
         (mask.shape[3] | strides.batch | strides.head | strides.position) % 2 == 0;
}

AttentionShape shape_of(const AttentionProblem& attention) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  return {.heads = static_cast<int>(q.shape[1]),
          .heads_per_key_head = static_cast<int>(q.shape[1] / k.shape[1]),
          .queries = static_cast<int>(q.shape[2]),
          .keys = static_cast<int>(k.shape[2]),
          .key_size = static_cast<int>(k.shape[3]),
          .value_size = static_cast<int>(v.shape[3]),
          .scale = static_cast<float>(op.plain.scale),
          .fill = static_cast<float>(op.plain.fill),
          .zero_masked_rows = op.plain.zero_rows != ir::ZeroRows::None || k.shape[2] == 0 ? 1 : 0,
          .zero_nan_rows = op.plain.zero_rows == ir::ZeroRows::NotFinite ? 1 : 0,
          .is_causal = op.is_causal ? 1 : 0,
          .window = op.window > 0 ? static_cast<int>(std::min<std::int64_t>(op.window, INT32_MAX))
                                  : INT32_MAX,
          .end_stride = ends && ends->shape[0] > 1 ? ends->strides[0] : 0,
          .q = strides_of(q),
          .k = strides_of(k),
          .v = strides_of(v),
          .mask = mask ? strides_of(*mask) : HeadStrides{},
          .keep = keep ? strides_of(*keep) : HeadStrides{},
          .out = strides_of(out)};
}

}  // namespace

bool AttentionProblem::takes_head_size(const Dim& size) {
  return size.is_constant() && size.value() > 0 && size.value() <= 128 &&
         size.value() % head_chunk_elements == 0;
}

bool AttentionProblem::can_read(const View& view) {
  const HeadStrides strides = strides_of(view);
  return strides.element == 1 && gpu::is_aligned(view) &&
         (strides.batch | strides.head | strides.position) % head_chunk_elements == 0;
}

KernelCall attention_call(const AttentionProblem& attention, int warps) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  const std::int64_t key_size = round_up(k.shape[3], 16);
  const std::int64_t value_size = round_up(v.shape[3], 16);
  const auto row_bytes = [](std::int64_t size) {
    return static_cast<int>(size + head_chunk_elements) * 2;
  };
  KernelCall call;
  call.source = fmt::format(fmt::runtime(attention_source), fmt::arg("warps", warps),
                            fmt::arg("type", type_name(q.dtype)),
                            fmt::arg("mask", mask ? type_name(mask->dtype) : "NoMask"),
                            fmt::arg("keep", keep ? "bool" : "NoMask"),
                            fmt::arg("ends", ends ? "long long" : "NoMask"),
                            fmt::arg("mask_width", mask && has_aligned_pairs(*mask) ? 2 : 1),
                            fmt::arg("out", type_name(out.dtype)), fmt::arg("key_size", key_size),
                            fmt::arg("value_size", value_size));
  call.arguments = {Argument::of(shape_of(attention)),
                    Argument::pointer(q.location),
                    Argument::pointer(k.location),
                    Argument::pointer(v.location),
                    mask ? Argument::pointer(mask->location) : Argument::of(std::uint64_t{0}),
                    keep ? Argument::pointer(keep->location) : Argument::of(std::uint64_t{0}),
                    ends ? Argument::pointer(ends->location) : Argument::of(std::uint64_t{0}),
                    Argument::pointer(out.location)};
  call.blocks = q.shape[0] * q.shape[1] * divide_up(q.shape[2], warps * queries_per_warp);
  call.threads = warps * 32;
  call.shared_bytes = (2 * keys_per_tile * (row_bytes(key_size) + row_bytes(value_size))) +
                      (warps * queries_per_warp * row_bytes(key_size));
  return call;
}

}  // namespace offramp::cuda
