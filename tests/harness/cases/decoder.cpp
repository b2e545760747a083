#include "harness/cases.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/rotary.hpp"
#include "ir/ops/views.hpp"
#include "support/checked.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

ValueId row_numbers(TestGraph& g, const std::vector<std::int64_t>& numbers) {
  return g.input(Tensor::of<std::int64_t>({std::ssize(numbers)}, numbers));
}

void rotary(TestGraph& g) {
  const Dim tokens = g.symbol("tokens", {1, 5});
  const ValueId x = g.add(Transpose{{0, 2, 1, 3}}, {g.input({2, tokens, 3, 16})});
  g.output(g.add(Rotary{false}, {x, g.input({2, tokens, 8}), g.input({2, tokens, 8})}));
  g.output(g.add(Rotary{true}, {x, g.input({1, tokens, 5}), g.input({1, tokens, 5})}));
}

void cache_write(TestGraph& g) {
  const ValueId rows = g.input({3, 2, g.symbol("tokens", {1, 4, 0}), 8});
  g.output(g.add(CacheWrite{}, {rows, row_numbers(g, {-2, 5, 99}), g.input({3, 2, 12, 8})}));
  // Neither the cache nor the result is a port.
  const ValueId inner = g.add(Unary{UnaryKind::Neg}, {g.input({3, 2, 6, 8})});
  g.output(g.add(Unary{UnaryKind::Abs}, {g.add(CacheWrite{}, {rows, row_numbers(g, {1}), inner})}));
}

/// The rows from each end on are NaN, which must not show.
ValueId cache_up_to(TestGraph& g, const std::vector<std::int64_t>& ends, std::int64_t size,
                    DType dtype) {
  constexpr std::int64_t capacity = 160;
  const Tensor cache = random_tensor(dtype, {std::ssize(ends), 2, capacity, size}, {}, g.random());
  for (std::int64_t sample = 0; sample < std::ssize(ends); ++sample) {
    const std::int64_t end = std::min(ends[sample], capacity);
    const Tensor rest = narrowed_view(narrowed_view(cache, 0, sample, 1), 2, end, capacity - end);
    copy_elements(broadcast_view(cast(Tensor::of<float>({}, {nan}), dtype), rest.shape()), rest);
  }
  return g.input(cache);
}

void attend_to_cache(TestGraph& g, const CachedAttention& op, std::int64_t group, std::int64_t size,
                     DType dtype = DType::Float32, bool has_masks = false, bool has_sinks = false) {
  const std::vector<std::int64_t> ends = {150, 3, 999};
  const Dim tokens = g.symbol("tokens", {1, 3, 70});
  ValueIds inputs = {g.input({3, 2 * group, tokens, size}),
                     cache_up_to(g, ends, size, dtype),
                     cache_up_to(g, ends, size, dtype),
                     ValueId::None,
                     ValueId::None,
                     row_numbers(g, ends)};
  if (has_masks) {
    inputs[3] = g.input({3, 1, tokens, 160});
    inputs[4] = g.input({1, 2 * group, 1, 160}, DType::Bool, {0, 1});
  }
  if (has_sinks) {
    inputs.push_back(g.input({2 * group}));
  }
  g.output(g.add(op, inputs));
}

/// As a decoder's layer has it: the queries, keys and values are parts of one projection.
void rotate_and_attend(TestGraph& g, bool interleaved, std::int64_t key_heads, DType cache_type) {
  constexpr std::int64_t heads = 4;
  const Dim tokens = g.symbol("tokens", {1, 5, 0});
  // Products of these are exact, so a fused multiply-add cannot round a key another way.
  const auto short_floats = [&](const Dims& shape) {
    return g.builder().cast(g.input(shape, DType::Float16), DType::Float32);
  };
  const ValueId all =
      g.add(Transpose{{0, 2, 1, 3}}, {short_floats({2, tokens, heads + (2 * key_heads), 16})});
  const ValueId cosines = short_floats({2, tokens, 8});
  const ValueId sines = short_floats({2, tokens, 8});
  const ValueId starts = row_numbers(g, {3, 99});
  const auto rotated = [&](std::int64_t first, std::int64_t count) {
    return g.add(Rotary{interleaved}, {g.builder().narrow(all, 1, first, count), cosines, sines});
  };
  const auto written = [&](ValueId rows) {
    const ValueId cache = g.add(CacheWrite{}, {g.builder().cast(rows, cache_type), starts,
                                               g.input({2, key_heads, 12, 16}, cache_type)});
    g.output(cache);
    return cache;
  };
  g.output(g.add(CachedAttention{{0.25, ZeroRows::Masked}, true},
                 {rotated(0, heads), written(rotated(heads, key_heads)),
                  written(g.builder().narrow(all, 1, heads + key_heads, key_heads)), ValueId::None,
                  ValueId::None, row_numbers(g, {8, 12})}));
}

void masked_cache(TestGraph& g) {
  const Dim tokens = g.symbol("tokens", {1, 20});
  const ValueId hides = g.input({2, 1, tokens, 160}, DType::Bool, {0, 1});
  const ValueId mask = g.builder().select(hides, g.scalar(-infinity), g.scalar(0));
  g.output(g.add(
      CachedAttention{{0.2, ZeroRows::NotFinite}},
      {g.input({2, 2, tokens, 24}), cache_up_to(g, {2, 2}, 24, DType::Float32),
       cache_up_to(g, {2, 2}, 24, DType::Float32), mask, ValueId::None, row_numbers(g, {2})}));
}

void block_weights(TestGraph& g, DType dtype, const Shape& shape, std::int64_t block_size,
                   bool has_zeros, DType scale_type = DType::Float32) {
  const double count = 1 << bit_width(dtype);
  const double low = is_signed_integer(dtype) ? -count / 2 : 0;
  const Shape blocks = {divide_up(shape[0], block_size), shape[1]};
  const Tensor scales = random_tensor(scale_type, blocks, {-1 / count, 1 / count}, g.random());
  const ValueId weights =
      g.add(Dequantize{DType::Float32, 0, block_size},
            {g.weight(shape, dtype, {low, low + count - 1}),
             g.builder().constant(cast(scales, DType::Float32)),
             has_zeros ? g.weight(blocks, dtype, {low, low + count - 1}) : ValueId::None});
  const ValueId product =
      g.add(MatMul{}, {g.input({g.symbol("rows", {1, 3, 21}), shape[0]}), weights});
  g.output(g.add(Binary{BinaryKind::Add}, {product, g.weight({shape[1]})}));
}

/// At `fp16` the rows are stored as halves, for which CUDA reads the levels as denormals.
void blocks_by_large_and_small_rows(TestGraph& g) {
  for (const DType dtype : {DType::UInt4, DType::UInt8}) {
    for (const double size : {1e-2, 6e4}) {
      const double largest = (1 << bit_width(dtype)) - 1;
      const ValueId weights = g.add(Dequantize{DType::Float32, 0, 32},
                                    {g.weight({64, 8}, dtype, {0, largest}), g.weight({2, 8})});
      const ValueId x =
          g.add(Unary{UnaryKind::Abs}, {g.input({1, 64}, DType::Float32, {-size, size})});
      g.output(g.add(MatMul{}, {x, weights}));
    }
  }
}

}  // namespace

Cases decoder_cases() {
  constexpr Attention plain = {0.125, ZeroRows::Masked};
  return {
      {"rotary", rotary},
      {"cache_write", cache_write},
      {"rotary_and_cache_writes",
       [](TestGraph& g) { rotate_and_attend(g, false, 2, DType::Float32); }},
      {"interleaved_rotary_and_half_caches",
       [](TestGraph& g) { rotate_and_attend(g, true, 1, DType::Float16); }},
      {"causal_cache", [=](TestGraph& g) { attend_to_cache(g, {plain, true}, 4, 64); }},
      {"half_cache_with_window",
       [=](TestGraph& g) { attend_to_cache(g, {plain, true, 40}, 3, 32, DType::Float16); }},
      {"cache_with_cap_masks_and_sinks",
       [](TestGraph& g) {
         attend_to_cache(g, {{1.5, ZeroRows::Masked, -3}, false, 0, 2}, 1, 11, DType::Float32, true,
                         true);
       }},
      {"cache_with_masks",
       [](TestGraph& g) {
         attend_to_cache(g, {{1.5, ZeroRows::Masked, -3}}, 2, 40, DType::Float16, true);
       }},
      {"masked_cache", masked_cache},
      {"int4_blocks",
       [](TestGraph& g) { block_weights(g, DType::Int4, {256, 72}, 32, false, DType::BFloat16); }},
      {"uint4_blocks_with_zeros",
       [](TestGraph& g) { block_weights(g, DType::UInt4, {192, 38}, 128, true); }},
      {"blocks_by_large_and_small_rows", blocks_by_large_and_small_rows},
      {"uint2_blocks_cut_short",
       [](TestGraph& g) { block_weights(g, DType::UInt2, {45, 7}, 16, true); }},
      {"int8_blocks", [](TestGraph& g) { block_weights(g, DType::Int8, {96, 20}, 16, true); }}};
}

}  // namespace offramp::testing
