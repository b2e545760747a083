#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/kv_cache.hpp"
#include "support/ranges.hpp"

namespace offramp::testing {
namespace {

using namespace ir;

void attention_with_wide_heads(TestGraph& g) {
  const Dim keys = g.symbol("keys", {67, 0, 1});
  g.output(g.add(Attention{0.1}, {g.input({1, 2, 35, 256}), g.input({1, 1, keys, 256}),
                                  g.input({1, 1, keys, 256})}));
}

/// The first tile of keys is hidden from the first queries, and all keys from the last.
void attention_with_hidden_tiles(TestGraph& g) {
  const Tensor keep(DType::Bool, {1, 1, 11, 150});
  for (std::int64_t i = 0; i < 10 * 150; ++i) {
    keep.data<bool>()[i] = i % 150 >= 100 - (10 * (i / 150));
  }
  const ValueId k = g.builder().transpose(g.input({2, 2, 13, 150}), {0, 1, 3, 2});
  g.output(
      g.add(Attention{2, ZeroRows::Masked, -infinity},
            {g.input({2, 2, 11, 13}), k, g.input({2, 2, 150, 7}), ValueId::None, g.input(keep)}));
}

void attention_with_rows_that_are_not_finite(TestGraph& g) {
  g.plant({nan, infinity});
  for (const ZeroRows rows : {ZeroRows::None, ZeroRows::NotFinite}) {
    g.output(g.add(Attention{0.25, rows}, {g.input({1, 2, 12, 16}), g.weight({1, 2, 70, 16}),
                                           g.weight({1, 2, 70, 16}), g.input({1, 2, 12, 70})}));
  }
  // Only `keep` hides a key that is NaN, and no weight hides such a value.
  g.output(g.add(Attention{0.25, ZeroRows::NotFinite, -infinity},
                 {g.weight({1, 4, 12, 16}), g.input({1, 4, 70, 16}), g.input({1, 4, 70, 16}),
                  ValueId::None, g.input({1, 1, 12, 70}, DType::Bool, {0, 1})}));
}

void prompt_through_a_cache(TestGraph& g) {
  const ValueIds inputs = {g.input({2, 4, 70, 16}),
                           g.input({2, 2, 160, 16}),
                           g.input({2, 2, 160, 16}),
                           ValueId::None,
                           ValueId::None,
                           g.input(Tensor::of<std::int64_t>({2}, {151, 70}))};
  g.output(g.add(CachedAttention{{0.25}, true}, inputs));
  g.output(g.add(CachedAttention{{0.25}, true, 9, 1.5}, joined(inputs, {g.weight({4})})));
}

void deep_transposed_convs(TestGraph& g) {
  const ValueId image = g.input({2, 16, g.symbol("height", {5, 1}), 7});
  const ValueId y =
      g.add(ConvTranspose{square(4, 2, 1)},
            {image, g.weight({16, 12, 4, 4}, DType::Float32, weight_range(64)), g.weight({12})});
  g.output(g.add(Activation{ActivationKind::Relu}, {y}));
  g.output(g.add(ConvTranspose{{{5}, {3}, {2}, {1}, {2}}, 2},
                 {g.input({1, 18, 23}), g.input({18, 3, 5})}));
}

void integer_products(TestGraph& g) {
  const auto bytes = [&](const Dims& shape) { return g.input(shape, DType::UInt8, {0, 255}); };
  const auto weights = [&](const Shape& shape) {
    return g.weight(shape, DType::Int8, {-128, 127});
  };
  g.output(g.add(IntegerProduct{}, {bytes({g.symbol("rows", {37, 0}), 600}), weights({600, 19}),
                                    bytes({}), weights({19})}));
  g.output(g.add(IntegerProduct{Conv{square(3, 1, 1)}},
                 {bytes({1, 9, 6, 7}), weights({10, 9, 3, 3}), bytes({})}));
}

void computed_integer_factors(TestGraph& g) {
  const auto bytes = [&](const Dims& shape) { return g.input(shape, DType::UInt8, {0, 255}); };
  g.output(g.add(IntegerProduct{}, {bytes({2, 3, 70, 33}), bytes({2, 3, 33, 65}), bytes({})}));
  const ValueId sums = g.add(IntegerProduct{Conv{square(3, 2, 1), 2}},
                             {bytes({2, 6, 13, 15}), bytes({140, 3, 3, 3}), bytes({}), bytes({})});
  g.output(g.add(Binary{BinaryKind::Add}, {sums, g.weight({140, 1, 1}, DType::Int32, {-9, 9})}));
}

}  // namespace

Cases tiled_cases() {
  return {{"attention_with_wide_heads", attention_with_wide_heads},
          {"attention_with_hidden_tiles", attention_with_hidden_tiles},
          {"attention_with_rows_that_are_not_finite", attention_with_rows_that_are_not_finite},
          {"prompt_through_a_cache", prompt_through_a_cache},
          {"deep_transposed_convs", deep_transposed_convs},
          {"integer_products", integer_products},
          {"computed_integer_factors", computed_integer_factors}};
}

}  // namespace offramp::testing
