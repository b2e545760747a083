#include "backends/cuda/codegen/attention_call.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/codegen/dialect.hpp"
#include "backends/cuda/codegen/warpgroup.hpp"
#include "backends/cuda/device/parameters.cuh"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cuda {
namespace {

using Products = AttentionTiling::Products;

constexpr int queries_per_warp = 16;
/// The kernel pads heads to a multiple of this.
constexpr int head_step = 16;
/// These have registers for the sums of so wide a head.
constexpr int widest_head = 256;
constexpr int widest_head_of_warpgroups = 160;

constexpr const char* attention_source = R"({prelude}#include "attention.cuh"
using Products = {products}Products<HeadTiles<{type}, {key_size}, {value_size}, {keys}>>;
extern "C" __global__ void __launch_bounds__({warps} * 32, {resident})
kernel(const AttentionShape shape, const {type}* q, const {type}* k, const {type}* v,
       const {mask}* mask, const {keep}* keep, const {ends}* ends, {out}* out) {{
  attention<Products, {warps}, {aligned}, {mask_width}>(shape, q, k, v, mask, keep, ends, out);
}}
)";

constexpr const char* decoding_source = R"(#include "decoding_attention.cuh"
extern "C" __global__ void __launch_bounds__({warps} * 32)
kernel(const AttentionShape shape, const {query}* q, const {type}* k, const {type}* v,
       const {mask}* mask, const {keep}* keep, const long long* ends, {out}* out) {{
  decoding_attention<{warps}, {lanes}>(shape, q, k, v, mask, keep, ends, out);
}}
)";

int shared_bytes_of(const AttentionTiling& tiling, DType dtype, std::int64_t key_size,
                    std::int64_t value_size) {
  const std::int64_t step = dtype == DType::Float32 ? head_step : 4 * head_step;
  const std::int64_t key_bytes = round_up(key_size, step) * element_size(dtype);
  const std::int64_t value_bytes = round_up(value_size, step) * element_size(dtype);
  return static_cast<int>((2 * tiling.keys * (key_bytes + value_bytes)) +
                          (tiling.warps * queries_per_warp * key_bytes));
}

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

std::vector<Argument> arguments_of(const AttentionProblem& attention) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  return {Argument::of(shape_of(attention)),
          Argument::pointer(q.location),
          Argument::pointer(k.location),
          Argument::pointer(v.location),
          mask ? Argument::pointer(mask->location) : Argument::of(std::uint64_t{0}),
          keep ? Argument::pointer(keep->location) : Argument::of(std::uint64_t{0}),
          ends ? Argument::pointer(ends->location) : Argument::of(std::uint64_t{0}),
          Argument::pointer(out.location)};
}

/// The threads that share a key in the kernel for decoding.
int lanes_per_key(const View& k) {
  const auto bytes = static_cast<std::uint64_t>(k.shape[3] * element_size(k.dtype));
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(bytes / gpu::vector_bytes), 64));
}

}  // namespace

bool AttentionProblem::is_aligned(const View& view) {
  const HeadStrides strides = strides_of(view);
  const std::int64_t steps = view.shape[3] | strides.batch | strides.head | strides.position;
  return strides.element == 1 && gpu::is_aligned(view) &&
         steps * element_size(view.dtype) % gpu::vector_bytes == 0;
}

std::vector<AttentionTiling> propose_attention(DType dtype, bool tf32, std::int64_t key_size,
                                               std::int64_t value_size,
                                               const Architecture& architecture) {
  const bool is_float32 = dtype == DType::Float32;
  const bool on_tensor_cores = dtype == DType::Float16
                                   ? architecture.multiplies_halves()
                                   : architecture.has_tensor_cores() && (tf32 || !is_float32);
  const std::int64_t widest = std::max(key_size, value_size);
  if (gpu::arithmetic_type(dtype) != DType::Float32 || (!is_float32 && !on_tensor_cores) ||
      std::min(key_size, value_size) == 0 || widest > widest_head) {
    return {};
  }
  std::vector<AttentionTiling> tilings;
  const auto add = [&](AttentionTiling tiling) {
    const auto fits = [&] {
      return shared_bytes_of(tiling, dtype, key_size, value_size) <= architecture.shared_bytes;
    };
    while (tiling.keys > 16 && !fits()) {
      tiling.keys /= 2;
    }
    if (fits()) {
      tilings.push_back(tiling);
    }
  };
  if (architecture.has_warpgroups() && !is_float32 && widest <= widest_head_of_warpgroups) {
    add({Products::Warpgroup, 4, 64});
    add({Products::Warpgroup, 8, 64});
    add({Products::Warpgroup, 8, 128});
    add({Products::Warpgroup, 4, 128});
    add({Products::Warpgroup, 12, 128});
  }
  const int keys = is_float32 || widest > 128 ? 32 : 64;
  for (const int warps : {4, 8, 2}) {
    add({on_tensor_cores ? Products::Warp : Products::Float, warps, keys});
  }
  return tilings;
}

std::string to_string(const AttentionTiling& tiling) {
  return fmt::format("{}x{}{}", tiling.warps * queries_per_warp, tiling.keys,
                     tiling.products == Products::Warpgroup ? " by warpgroups" : "");
}

KernelCall attention_call(const AttentionProblem& attention, const AttentionTiling& tiling) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  const auto value_size = static_cast<int>(round_up(v.shape[3], head_step));
  const int warps = tiling.warps;
  std::string prelude;
  if (tiling.products == Products::Warpgroup) {
    prelude = print_warpgroup_product(q.dtype, tiling.keys, Factors::LeftInRegisters) +
              print_warpgroup_product(q.dtype, value_size, Factors::RightTransposed);
  }
  // While one warpgroup takes exponentials, others can multiply.
  const int sums = tiling.keys + value_size;
  const int resident_warps = prelude.empty() || mask || sums > 192 ? 1 : sums > 128 ? 12 : 16;
  constexpr std::array names = {"Warp", "Warpgroup", "Float"};
  KernelCall call;
  call.source = fmt::format(
      fmt::runtime(attention_source), fmt::arg("prelude", prelude),
      fmt::arg("products", names[static_cast<int>(tiling.products)]), fmt::arg("warps", warps),
      fmt::arg("resident", std::max(resident_warps / warps, 1)), fmt::arg("keys", tiling.keys),
      fmt::arg("type", type_name(q.dtype)),
      fmt::arg("aligned", std::ranges::all_of(std::array{q, k, v}, AttentionProblem::is_aligned)),
      fmt::arg("mask", mask ? type_name(mask->dtype) : "NoMask"),
      fmt::arg("keep", keep ? "bool" : "NoMask"), fmt::arg("ends", ends ? "long long" : "NoMask"),
      fmt::arg("mask_width", tiling.pairs_mask && mask && has_aligned_pairs(*mask) ? 2 : 1),
      fmt::arg("out", type_name(out.dtype)), fmt::arg("key_size", round_up(k.shape[3], head_step)),
      fmt::arg("value_size", value_size));
  call.arguments = arguments_of(attention);
  call.blocks = q.shape[0] * q.shape[1] * divide_up(q.shape[2], warps * queries_per_warp);
  call.threads = warps * 32;
  call.shared_bytes = shared_bytes_of(tiling, q.dtype, k.shape[3], v.shape[3]);
  return call;
}

bool has_decoding_kernel(const AttentionProblem& attention) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  const auto is_float32_or_narrower = [](const View& view) {
    return gpu::arithmetic_type(view.dtype) == DType::Float32;
  };
  return ends && is_float32_or_narrower(q) && is_float32_or_narrower(k) && k.dtype == v.dtype &&
         k.shape[3] == v.shape[3] && AttentionProblem::is_aligned(k) &&
         AttentionProblem::is_aligned(v) && lanes_per_key(k) <= 32;
}

KernelCall decoding_call(const AttentionProblem& attention, int warps) {
  const auto& [op, q, k, v, mask, keep, out, ends] = attention;
  return {fmt::format(fmt::runtime(decoding_source), fmt::arg("warps", warps),
                      fmt::arg("lanes", lanes_per_key(k)), fmt::arg("query", type_name(q.dtype)),
                      fmt::arg("type", type_name(k.dtype)),
                      fmt::arg("mask", mask ? type_name(mask->dtype) : "NoMask"),
                      fmt::arg("keep", keep ? "bool" : "NoMask"),
                      fmt::arg("out", type_name(out.dtype))),
          arguments_of(attention), q.shape[0] * q.shape[1] * q.shape[2], warps * 32};
}

}  // namespace offramp::cuda
