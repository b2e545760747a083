#include "ir/ops/attention.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// (keep ? scale * product : fill) + mask
struct Scores {
  ValueId product;
  double scale = 1;
  ValueId mask = ValueId::None;
  ValueId keep = ValueId::None;
  double fill = 0;

  bool is_unmasked() const { return mask == ValueId::None && keep == ValueId::None; }
};

void add_to_mask(Builder& builder, Scores& scores, ValueId term) {
  scores.mask =
      scores.mask == ValueId::None ? term : builder.binary(BinaryKind::Add, scores.mask, term);
}

/// Windowed attention splits the batch into images and windows to add each window's mask. Gives the
/// scores before that, and the mask in their shape.
std::optional<Operands> match_window_mask(Builder& builder, ValueId value) {
  const Graph& graph = builder.graph();
  const ValueId split = source_of(graph, value);
  const std::optional<Operands> sum = match_binary(graph, split, BinaryKind::Add);
  const Dims whole = builder.shape(value);
  Dims shape = builder.shape(split);
  if (!sum || !graph.has_single_use(split) || !graph.has_single_use(sum->left) ||
      graph.produced_by<Reshape>(sum->left) == nullptr || whole.size() != 4 || shape.size() != 5 ||
      builder.shape(sum->left) != shape || builder.rank(sum->right) != 5 ||
      builder.shape(source_of(graph, sum->left)) != whole ||
      !std::equal(whole.begin() + 1, whole.end(), shape.begin() + 2)) {
    return std::nullopt;
  }
  std::copy_n(builder.shape(sum->right).begin() + 2, 3, shape.begin() + 2);
  const ValueId mask = builder.broadcast(sum->right, shape);
  return Operands{source_of(graph, sum->left),
                  builder.reshape(mask, {whole[0], shape[2], shape[3], shape[4]})};
}

/// Looks up through scales, added masks and filled masks for the product. Anything it builds on a
/// path that leads nowhere is discarded with the rewrite.
std::optional<Scores> match_scores(Builder& builder, ValueId value, int depth) {
  const Graph& graph = builder.graph();
  if (depth == 0 || !graph.has_single_use(value)) {
    return std::nullopt;
  }
  if (graph.produced_by<MatMul>(value) != nullptr) {
    return Scores{value};
  }
  if (const std::optional<WithScalar> scaled = match_scale(graph, value)) {
    std::optional<Scores> scores = match_scores(builder, scaled->value, depth - 1);
    if (scores && scores->is_unmasked() && is_moderate(scaled->scalar)) {
      return Scores{scores->product, scores->scale * scaled->scalar};
    }
  } else if (const std::optional<Operands> sum = match_binary(graph, value, BinaryKind::Add)) {
    for (const Operands order : {*sum, sum->swapped()}) {
      if (std::optional<Scores> scores = match_scores(builder, order.left, depth - 1)) {
        add_to_mask(builder, *scores, order.right);
        return scores;
      }
    }
  } else if (graph.produced_by<Reshape>(value) != nullptr) {
    const std::optional<Operands> masked = match_window_mask(builder, value);
    if (auto scores = masked ? match_scores(builder, masked->left, depth - 1) : std::nullopt) {
      add_to_mask(builder, *scores, masked->right);
      return scores;
    }
  } else if (graph.produced_by<Select>(value) != nullptr) {
    for (const std::size_t kept : {1, 2}) {
      const std::optional<double> fill = scalar_constant(graph, source_of(graph, value, 3 - kept));
      std::optional<Scores> scores =
          fill ? match_scores(builder, source_of(graph, value, kept), depth - 1) : std::nullopt;
      if (scores && scores->is_unmasked()) {
        const ValueId condition = source_of(graph, value);
        scores->keep = kept == 1 ? condition : builder.unary(UnaryKind::Not, condition);
        scores->fill = *fill;
        return scores;
      }
    }
  }
  return std::nullopt;
}

/// The p of `isnan(p) ? 0 : p`, which is how PyTorch clears rows that are wholly masked.
std::optional<ValueId> match_nan_to_zero(const Graph& graph, ValueId value) {
  if (graph.produced_by<Select>(value) == nullptr || !graph.has_single_use(value) ||
      scalar_constant(graph, source_of(graph, value, 1)) != 0) {
    return std::nullopt;
  }
  const ValueId kept = source_of(graph, value, 2);
  const bool tests_it = match_unary(graph, source_of(graph, value), UnaryKind::IsNan) == kept;
  return tests_it && graph.uses(kept).size() == 2 && !graph.is_output(kept) ? std::optional(kept)
                                                                            : std::nullopt;
}

/// Also from before the views that split off the heads.
ValueId strip_scale(Builder& builder, ValueId value, double& scale, int views = 3) {
  const Graph& graph = builder.graph();
  if (const std::optional<WithScalar> scaled = match_scale(graph, value);
      scaled && is_moderate(scaled->scalar)) {
    scale *= scaled->scalar;
    return scaled->value;
  }
  if (views == 0 || !graph.has_single_use(value) ||
      (graph.produced_by<Reshape>(value) == nullptr &&
       graph.produced_by<Transpose>(value) == nullptr)) {
    return value;
  }
  const Op view = graph.producing_node(value).op;
  const ValueId source = source_of(graph, value);
  const ValueId stripped =
      graph.has_single_use(source) ? strip_scale(builder, source, scale, views - 1) : source;
  return stripped == source ? value : builder.add(view, {stripped});
}

bool same_leading_axes(const Type& a, const Type& b, int ignored_axes) {
  return a.rank() == b.rank() &&
         std::equal(a.shape.begin(), a.shape.end() - ignored_axes, b.shape.begin());
}

/// Leading axes of size 1 keep broadcasting as it was, and make rank 3 a single sample's heads.
ValueId to_rank_4(Builder& builder, ValueId value) {
  Dims shape = builder.shape(value);
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return builder.reshape(value, std::move(shape));
}

}  // namespace

Patch raise_attention(Builder& builder, const Node& node) {
  constexpr int max_depth = 5;
  const Graph& graph = builder.graph();
  if (!node.op.is<MatMul>() || !is_float(builder.dtype(node.output())) ||
      builder.rank(node.output()) > 4) {
    return std::nullopt;
  }
  const std::optional<ValueId> uncleared = match_nan_to_zero(graph, node.input(0));
  const ValueId weights = uncleared.value_or(node.input(0));
  const auto* softmax = graph.produced_by<Softmax>(weights);
  if (softmax == nullptr || softmax->log || softmax->axis != builder.rank(weights) - 1 ||
      !(uncleared || graph.has_single_use(weights))) {
    return std::nullopt;
  }
  std::optional<Scores> scores = match_scores(builder, source_of(graph, weights), max_depth);
  if (!scores) {
    return std::nullopt;
  }
  const ValueId q = strip_scale(builder, source_of(graph, scores->product, 0), scores->scale);
  const ValueId k = strip_scale(builder, source_of(graph, scores->product, 1), scores->scale);
  const ValueId v = node.input(1);
  // Constant operands make these ordinary layers, which run faster on packed weights.
  if (graph.constant(k) != nullptr || graph.constant(v) != nullptr ||
      !same_leading_axes(builder.type(q), builder.type(k), 2) ||
      !same_leading_axes(builder.type(q), builder.type(v), 2) ||
      !same_leading_axes(builder.type(q), builder.type(node.input(0)), 1) ||
      builder.shape(k).back() != builder.shape(v)[builder.rank(v) - 2]) {
    return std::nullopt;
  }
  ValueIds inputs = {to_rank_4(builder, q), builder.transpose(to_rank_4(builder, k), {0, 1, 3, 2}),
                     to_rank_4(builder, v)};
  for (const ValueId mask : {scores->mask, scores->keep}) {
    inputs.push_back(mask == ValueId::None ? mask : to_rank_4(builder, mask));
  }
  while (inputs.back() == ValueId::None) {
    inputs.pop_back();
  }
  const Attention op{scores->scale, uncleared ? ZeroRows::NotFinite : ZeroRows::None, scores->fill};
  const ValueId result = builder.add(op, std::move(inputs));
  return ValueIds{builder.reshape(result, builder.shape(node.output()))};
}

}  // namespace offramp::passes
