// Ops that make a tensor from sizes and a few numbers.

#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/scope.hpp"
#include "ir/ops/random.hpp"

namespace offramp::tflite {
namespace {

Outputs fill(Node& node) {
  return node.stored(1).item().broadcast(node.dims(0));
}

Outputs zeros_like(Node& node) {
  const Wire x = node.stored(0);
  return x.scalar(0).broadcast(x.shape());
}

Outputs range(Node& node) {
  return formats::range(node.stored(0), node.stored(1), node.stored(2));
}

/// Two seeds of zero ask for a new series at each load.
Wire noise(Node& node, const Dims& shape, bool is_normal) {
  const auto first = static_cast<std::uint32_t>(node.integer("seed"));
  const auto second = static_cast<std::uint32_t>(node.integer("seed2"));
  const bool is_seeded = node.integer("seed") != 0 || node.integer("seed2") != 0;
  const std::vector path = {std::to_string(node.scope().subgraph()), node.definition().name};
  const ir::Random op{is_normal, shape,
                      is_seeded ? std::optional((first * 0x9E37'79B9U) ^ second) : std::nullopt,
                      node.scope().session().options->random_series->counter_of(path)};
  return node.wire(node.add(op, {}));
}

template <bool is_normal>
Outputs random_numbers(Node& node) {
  const Wire numbers = noise(node, node.dims(0), is_normal);
  // Rounding to float32 must not reach 1.
  return is_normal ? numbers : numbers.apply(BinaryKind::Min, 1 - 0x1p-24);
}

Outputs multinomial(Node& node) {
  const Wire logits = node.input(0).of_rank(2);
  return formats::draw_classes(logits, noise(node, {logits.size(0), node.dim(1)}, false),
                               DType::Int64);
}

constexpr OpEntry generator_table[] = {
    {"FILL", fill},
    {"MULTINOMIAL", multinomial},
    {"RANDOM_STANDARD_NORMAL", random_numbers<true>},
    {"RANDOM_UNIFORM", random_numbers<false>},
    {"RANGE", range},
    {"ZEROS_LIKE", zeros_like},
};

}  // namespace

const OpTable generator_ops = generator_table;

}  // namespace offramp::tflite
