#include "ir/ops/random.hpp"

#include <cmath>

#include "formats/formulas.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/scope.hpp"
#include "ir/rewrite.hpp"

namespace offramp::onnx {
namespace {

Wire noise(Node& node, const Dims& shape, bool normal = false) {
  std::optional<std::uint32_t> seed;
  if (node.has("seed")) {
    const double given = std::fmod(node.real("seed"), 0x1p32);
    seed = static_cast<std::uint32_t>(std::isnan(given) ? 0 : static_cast<std::int64_t>(given));
  }
  std::vector<std::string> path = node.scope().frame()->callers;
  path.emplace_back(node.definition().outputs.front());
  const ir::Random op{normal, shape, seed, node.scope().session().random_series->counter_of(path)};
  return node.wire(node.add(op, {}));
}

template <bool normal, bool like>
Outputs random(Node& node) {
  const Dims shape = like ? node.input(0).shape() : to_dims(node.integers("shape"));
  const double offset = node.real(normal ? "mean" : "low", 0);
  const double scale = normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  return ((noise(node, shape, normal) * scale) + offset)
      .cast(node.element_type("dtype", like ? node.input(0).dtype() : DType::Float32));
}

Outputs bernoulli(Node& node) {
  const Wire chance = node.input(0);
  return (noise(node, chance.shape()) < chance.cast(DType::Float64))
      .cast(node.element_type("dtype", chance.dtype()));
}

Outputs multinomial(Node& node) {
  const Wire logits = node.input(0).of_rank(2);
  return formats::draw_classes(logits,
                               noise(node, {logits.size(0), node.integer("sample_size", 1)}),
                               node.element_type("dtype", DType::Int32));
}

Outputs dropout(Node& node) {
  const Wire x = node.input(0);
  if (!node.has_input(2) || ir::scalar_constant(node.graph(), node.input(2).id()) == 0) {
    // Before opset 12 the op is only ever run for inference.
    node.ignore({"is_test", "ratio", "seed"});
    node.ignore_inputs({1});
    const Wire one = node.wire(node.scalar(1, node.opset() < 10 ? x.dtype() : DType::Bool));
    return {x, one.broadcast(x.shape())};
  }
  const Wire draws = noise(node, x.shape());
  const Wire stated =
      node.has_input(1) ? node.input(1).item().cast(DType::Float64) : draws.scalar(0.5);
  const Wire ratio = where(node.input(2).item(), stated, draws.scalar(0));
  const Wire kept = ratio <= draws;
  const Wire wide = x.widened();
  const Wire scaled = wide / (draws.scalar(1) - ratio).cast(wide.dtype());
  return {where(kept, scaled, wide.scalar(0)).cast(x.dtype()), kept};
}

constexpr OpEntry random_table[] = {
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", random<true, false>},
    {"RandomNormalLike", random<true, true>},
    {"RandomUniform", random<false, false>},
    {"RandomUniformLike", random<false, true>},
};

}  // namespace

const OpTable random_ops = random_table;

}  // namespace offramp::onnx
