// Mixtures of experts. The rows are sorted by expert, so that each expert is an ordinary layer on
// its own rows, with weights that are packed once.

#include <cmath>

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/block_quantization.hpp"
#include "formats/onnx/ops/packing.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::onnx {
namespace {

constexpr std::int64_t most_experts = 4096;

using Expert = std::function<Wire(Wire rows, std::int64_t number)>;

/// [M, S, N]: for each row of `x`, the results of the S experts that `chosen` names for it.
Wire consult_experts(Node& node, Wire x, Wire chosen, std::int64_t count, const Expert& expert) {
  if (count < 1 || count > most_experts) {
    fail<UnsupportedError>("expected 1 to {} experts, found {}", most_experts, count);
  }
  const Wire flat = chosen.of_rank(2).cast(DType::Int64).flatten();
  const auto ascending = [&](Wire keys) { return keys.apply(ir::ArgTop{0, keys.size(0), false}); };
  const Wire order = ascending(flat);
  const Wire sorted = x.gather(0, order / order.scalar_of(max(chosen.size(1), 1)));
  const Dims counts =
      dims_of(sum(equal(flat.unsqueeze(0), flat.iota(count).unsqueeze(1)).cast(DType::Int64), {1})
                  .squeeze(1));
  node.require_equal(sum(counts), flat.size(0), "the number of choices that name an expert");
  Wires results;
  Dim start = 0;
  for (std::int64_t number = 0; number < count; ++number) {
    results.push_back(expert(sorted.narrow(0, start, counts[number]), number));
    start = start + counts[number];
  }
  const Wire all = concat(results, 0).gather(0, ascending(order));
  return all.reshape(joined(chosen.shape(), {all.size(1)}));
}

Wire plus_bias_of(Wire y, Wire biases, std::int64_t expert) {
  return biases ? y + biases.at(0, expert) : y;
}

Outputs grouped_mat_mul(Node& node) {
  const Wire given = node.input(1).of_rank(3);
  const Wire weights = node.flag("transB") ? given.transposed() : given;
  const Wire biases = node.optional_input(3);
  return consult_experts(node, node.input(0).of_rank(2), node.input(2),
                         Node::fixed(weights.size(0)), [&](Wire rows, std::int64_t number) {
                           return plus_bias_of(matmul(rows, weights.at(0, number)), biases, number);
                         });
}

/// Applies layer 1, 2 or 3 of one expert; absent if the node has no such layer.
using ExpertLayer = std::function<Wire(Wire rows, int layer, std::int64_t expert)>;

/// `first` and `third` are the results of those layers.
Wire expert_activation(const Node& node, Wire first, Wire third) {
  using enum ir::ActivationKind;
  const std::int64_t fusion = node.integer("swiglu_fusion", 0);
  const double alpha = node.real("activation_alpha", 1);
  const double beta = node.real("activation_beta", 0);
  const double limit = node.real("swiglu_limit", HUGE_VAL);
  const bool limits_late = node.flag("swiglu_limit_after_activation");
  const Name name = node.text("activation_type", "");
  if (name == "relu2") {
    const Wire positive = first.apply(ir::Activation{Relu});
    return third ? positive * positive * third : positive * positive;
  }
  if (name != "swiglu" && name != "geglu") {
    const auto kind = node.choice<std::optional<ir::ActivationKind>>(
        "activation_type",
        {{"relu", Relu}, {"gelu", GeluTanh}, {"silu", Silu}, {"identity", std::nullopt}});
    const Wire y = kind ? first.apply(ir::Activation{*kind}) : first;
    return third ? y * third : y;
  }
  const Dim half = floor_div(first.size(1), 2);
  const auto part = [&](int i) {
    return fusion == 2 ? first.narrow(1, half * i, half) : first.stride(1, i, 2, half);
  };
  if (name == "geglu") {
    return part(0).apply(ir::Activation{GeluTanh}) * part(1);
  }
  const auto limited = [&](Wire x) { return clip(x, -HUGE_VAL, limit); };
  const auto swish = [&](Wire x) { return x * (x * alpha).apply(UnaryKind::Sigmoid); };
  const Wire gate = third ? first : part(0);
  const Wire linear = clip(third ? third : part(1), -limit, limit);
  return (limits_late ? limited(swish(gate)) : swish(limited(gate))) * (linear + beta);
}

/// The weights [M, 2] of SparseMixer, the router of Phi-3.5-MoE. Each of the two best experts gets
/// its softmax among the experts not yet chosen whose logits are within 2% of its own.
Wire sparse_mixer_weights(Wire logits, Wire chosen) {
  constexpr double reach = 0.02;
  const Wire best = logits.apply(ir::GatherElements{1}, {chosen}).unsqueeze(2);
  const Wire all = logits.unsqueeze(1);
  const Wire gaps = best - all;
  const Wire is_far =
      all.scalar(reach) < gaps / all.apply(UnaryKind::Abs).apply(BinaryKind::Max, best);
  const Wire is_taken = equal(chosen.narrow(1, 0, 1).unsqueeze(2), chosen.iota(logits.size(1))) &
                        equal(chosen.iota(2).unsqueeze(1), chosen.scalar(1));
  const Wire terms = where(is_far.apply(BinaryKind::Or, is_taken), all.scalar(0),
                           gaps.apply(UnaryKind::Neg).apply(UnaryKind::Exp));
  return sum(terms, {2}).squeeze(2).apply(UnaryKind::Reciprocal);
}

/// `stated` may be absent, and otherwise takes the place of the router's softmax.
Wire routing_weights(Node& node, Wire logits, Wire chosen, Wire stated, bool normalizes) {
  if (node.flag("use_sparse_mixer")) {
    node.require_equal(chosen.size(1), 2, "k, for the sparse mixer,");
    return sparse_mixer_weights(logits, chosen);
  }
  const Wire weights = (stated ? stated.widened() : logits.apply(ir::Softmax{1}))
                           .apply(ir::GatherElements{1}, {chosen});
  return normalizes ? weights / sum(weights, {1}) : weights;
}

Wire mix_experts(Node& node, Wire stated_weights, bool normalizes, const ExpertLayer& layer) {
  const Wire input = node.input(0);
  const Wire x = input.reshape({product(input.sizes(0, input.rank() - 1)), input.size(-1)});
  const Wire logits = node.input(1).of_rank(2).widened();
  const Wire chosen = logits.apply(ir::ArgTop{1, node.integer("k", 1)});
  const Wire weights = routing_weights(node, logits, chosen, stated_weights, normalizes);
  const Wire results = consult_experts(
      node, x, chosen, Node::fixed(node.input(2).size(0)), [&](Wire rows, std::int64_t expert) {
        return layer(expert_activation(node, layer(rows, 1, expert), layer(rows, 3, expert)), 2,
                     expert);
      });
  return sum(results.widened() * weights.unsqueeze(2), {1})
      .reshape(input.shape())
      .cast(input.dtype());
}

Outputs mixture_of_experts(Node& node) {
  const auto apply_layer = [&](Wire rows, int layer, std::int64_t expert) {
    const Wire weights = node.optional_input(2 * layer);
    return weights ? plus_bias_of(matmul(rows, weights.of_rank(3).at(0, expert).transposed()),
                                  node.optional_input((2 * layer) + 1), expert)
                   : weights;
  };
  return mix_experts(node, {}, node.flag("normalize_routing_weights"), apply_layer);
}

/// Where one expert's layer has its parts among the inputs of a QMoE.
struct StoredLayer {
  Node* node;
  int layer;
  std::int64_t expert;
  std::int64_t depth;

  Wire part(int input) const {
    return node->has_input(input) ? node->input(input).at(0, expert) : Wire();
  }
  Wire weights() const { return part((3 * layer) - 1).of_rank(2); }
  Wire scales() const { return part(3 * layer); }
  Wire zeros() const { return part(10 + layer); }
  Wire global_scale() const { return layer < 3 ? part(14 + layer) : Wire(); }
};

/// [N, K], as are those below.
Wire integer_weights(Node& node, const StoredLayer& stored, std::int64_t bits) {
  const Wire bytes = stored.weights();
  const Wire scales = stored.scales();
  const std::int64_t stated = node.integer("block_size", 0);
  const std::int64_t block_size = scales.rank() == 2 && stated > 0 ? stated : stored.depth;
  Wire zeros = stored.zeros();
  if (bits == 3) {
    // Each code becomes four bits with the same distance from the middle, which is the only zero.
    const Wire stream = to_digits(node, bytes.cast(DType::Int32), 2, 8);
    const Wire digits = stream.narrow(1, 0, 3 * stored.depth);
    const auto code = [&](int first) {
      const auto bit = [&](int i) { return digits.stride(1, first + i, 6, stored.depth / 2); };
      return bit(0) + (bit(1) * 2) + (bit(2) * 4) + 4;
    };
    return block_weights(node, (code(0) + (code(3) * 16)).cast(DType::UInt8), 4,
                         {bytes.size(0), stored.depth}, block_size, scales, {});
  }
  if (zeros && zeros.rank() == 1 && (bits == 2 || bits == 4)) {
    node.require_equal(zeros.size(0), ceil_div(bytes.size(0), 8 / bits),
                       "the bytes of zero points");
    // Those of neighbouring rows share a byte.
    zeros = to_digits(node, zeros.cast(DType::Int32), 1 << bits, 8 / bits)
                .narrow(0, 0, bytes.size(0))
                .cast(DType::UInt8)
                .unsqueeze(1);
  }
  return block_weights(node, bytes, bits, {bytes.size(0), stored.depth}, block_size, scales, zeros);
}

/// The two 4-bit floats of a byte are neighbours along N, or with `is_by_rows` along K.
Wire four_bit_float_weights(const StoredLayer& stored, std::int64_t block_size, bool is_by_rows) {
  const Wire bytes = stored.weights();
  const Dim rows = 2 * bytes.size(1);
  const Wire all = bytes.apply(ir::BitCast{DType::Float4E2M1}).cast(DType::Float32);
  const Wire values = is_by_rows ? all.reshape({rows, stored.depth})
                                 : all.reshape({stored.depth, rows}).transposed();
  return times_block_scales(values, stored.scales(), 1, block_size) * stored.global_scale();
}

Wire eight_bit_float_weights(const StoredLayer& stored, std::int64_t block_size) {
  const Wire values = stored.weights().cast(DType::Float32);
  return block_size > 0 ? times_block_scales(values, stored.scales(), block_size, block_size)
                        : values * stored.global_scale();
}

Outputs quantized_mixture_of_experts(Node& node) {
  const Name format = node.text("quant_type", "int");
  const bool is_prepacked = node.integer("weights_prepacked", 0) > 0;
  const std::int64_t block_size = node.integer("block_size", 0);
  if (format == "int" && is_prepacked) {
    fail<UnsupportedError>("integer weights that are prepacked for CUDA are not supported");
  }
  if (format != "int" && format != "fp4" && format != "nvfp4" && format != "fp8") {
    fail<UnsupportedError>("the quant_type '{}' is not supported", format);
  }
  node.ignore({"accuracy_level"});  // It allows less accuracy, and does not demand it.
  const auto apply_layer = [&](Wire rows, int layer, std::int64_t expert) {
    const std::int64_t bits = node.integer(fmt::format("fc{}_expert_weight_bits", layer),
                                           node.integer("expert_weight_bits", 4));
    if (!node.has_input((3 * layer) - 1)) {
      return Wire();
    }
    const StoredLayer stored{&node, layer, expert, Node::fixed(rows.size(1))};
    const Wire weights = format == "int"   ? integer_weights(node, stored, bits)
                         : format == "fp8" ? eight_bit_float_weights(stored, block_size)
                         : format == "fp4" ? four_bit_float_weights(stored, 32, false)
                                           : four_bit_float_weights(stored, 16, is_prepacked);
    return plus_optional(matmul(rows, weights.cast(rows.dtype()).transposed()),
                         stored.part((3 * layer) + 1));
  };
  // ONNX Runtime takes the softmax over the chosen experts alone, whatever the attribute says.
  const bool normalizes = node.flag("normalize_routing_weights") || !node.has_input(14);
  return mix_experts(node, node.optional_input(14), normalizes, apply_layer);
}

constexpr OpEntry experts_table[] = {
    {"GroupedMatMul", grouped_mat_mul},
    {"MoE", mixture_of_experts, microsoft_domain},
    {"QMoE", quantized_mixture_of_experts, microsoft_domain},
};

}  // namespace

const OpTable experts_ops = experts_table;

}  // namespace offramp::onnx
