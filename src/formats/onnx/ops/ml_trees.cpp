// Tree ensembles, as scikit-learn, XGBoost and LightGBM export them.

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/onnx/ops/ml_scores.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/forest.hpp"
#include "tensor/convert.hpp"

namespace offramp::onnx {
namespace {

using ir::ReduceKind;
using ir::TreeTest;

/// A list with one entry for each of `count` nodes or votes.
Ints column(const Node& node, Name name, std::size_t count, bool optional = false) {
  Ints values = node.integers(name);
  if (optional && values.empty()) {
    values.assign(count, 0);
  }
  require_count(values.size(), count, name);
  return values;
}

/// Floats, or in their place doubles in a tensor.
Reals precise(const Node& node, const std::string& name) {
  const std::string as_tensor = name + "_as_tensor";
  return node.has(as_tensor) ? to_doubles(node.tensor(as_tensor)) : node.reals(name);
}

TreeTest test_named(Name name) {
  constexpr auto names = std::to_array<Name>({"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT",
                                              "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail<ModelError>("'{}' is not a valid node mode", name);
  }
  return static_cast<TreeTest>(found - names.begin());
}

/// The older ops name a node by its tree and its number there.
class NodePlaces {
 public:
  NodePlaces(const Ints& trees, const Ints& numbers) {
    for (std::size_t i = 0; i < trees.size(); ++i) {
      places_.emplace(std::pair(trees[i], numbers[i]), i);
    }
  }

  std::int64_t operator()(std::int64_t tree, std::int64_t number) const {
    const auto found = places_.find({tree, number});
    if (found == places_.end()) {
      fail<ModelError>("tree {} has no node {}", tree, number);
    }
    return found->second;
  }

 private:
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> places_;
};

void add_votes(const Node& node, const std::string& prefix, const NodePlaces& place,
               ir::Forest& forest) {
  const Reals weights = precise(node, prefix + "_weights");
  const Ints trees = column(node, prefix + "_treeids", weights.size());
  const Ints numbers = column(node, prefix + "_nodeids", weights.size());
  const Ints targets = column(node, prefix + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    forest.nodes[place(trees[i], numbers[i])].votes.push_back({targets[i], weights[i]});
  }
}

/// The attributes of the votes begin with `prefix`. The first node listed of a tree is its root.
ir::Forest read_numbered_forest(const Node& node, const std::string& prefix) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});  // Hints for speed.
  const Names modes = node.texts("nodes_modes");
  const std::size_t count = modes.size();
  const Ints trees = column(node, "nodes_treeids", count);
  const Ints features = column(node, "nodes_featureids", count);
  const Ints if_true = column(node, "nodes_truenodeids", count);
  const Ints if_false = column(node, "nodes_falsenodeids", count);
  const Ints missing = column(node, "nodes_missing_value_tracks_true", count, true);
  const Reals thresholds = precise(node, "nodes_values");
  require_count(thresholds.size(), count, "nodes_values");
  const NodePlaces place(trees, column(node, "nodes_nodeids", count));
  ir::Forest forest;
  std::set<std::int64_t> begun;
  for (std::size_t i = 0; i < count; ++i) {
    ir::TreeNode entry{test_named(modes[i]), missing[i] != 0, features[i], thresholds[i]};
    if (entry.test != TreeTest::Leaf) {
      entry.if_true = place(trees[i], if_true[i]);
      entry.if_false = place(trees[i], if_false[i]);
    }
    forest.nodes.push_back(std::move(entry));
    if (begun.insert(trees[i]).second) {
      forest.roots.push_back(static_cast<std::int64_t>(i));
    }
  }
  add_votes(node, prefix, place, forest);
  return forest;
}

Wire plus_base_values(Node& node, Wire scores, const Reals& base) {
  return base.empty() ? scores : scores + node.wire(Tensor::of({std::ssize(base)}, base));
}

Outputs tree_ensemble_regressor(Node& node) {
  using enum ReduceKind;
  ir::Forest forest = read_numbered_forest(node, "target");
  forest.targets = node.integer("n_targets", 1);
  forest.aggregate = node.choice<ReduceKind>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Mean}, {"MIN", Min}, {"MAX", Max}});
  const Wire sums = feature_rows(node).apply(std::move(forest));
  const Wire scores = plus_base_values(node, sums, precise(node, "base_values"));
  return transform_scores(scores, post_transform_of(node)).cast(DType::Float32);
}

/// With two classes, trees may all vote for one id, and then mean the second class: by its chance
/// if no weight is negative and nothing transforms them, and otherwise by its margin.
Wire binary_scores(Node& node, Wire votes) {
  const Reals base = precise(node, "base_values");
  const Wire score = votes + (base.empty() ? 0 : base.back());
  const Reals weights = precise(node, "class_weights");
  const PostTransform transform = post_transform_of(node);
  const bool is_chance = (transform == PostTransform::None || transform == PostTransform::Probit) &&
                         std::ranges::none_of(weights, [](double weight) { return weight < 0; });
  return is_chance ? concat({score.scalar(1) - score, score}, 1) : both_sides(score);
}

Outputs tree_ensemble_classifier(Node& node) {
  const Wire labels = class_labels(node);
  ir::Forest forest = read_numbered_forest(node, "class");
  forest.targets = labels.size(0).value();
  const Ints ids = node.integers("class_ids");
  const bool one_sided = forest.targets == 2 && std::set(ids.begin(), ids.end()).size() == 1;
  const Wire sums = feature_rows(node).apply(std::move(forest));
  const Wire scores = one_sided ? binary_scores(node, sums.narrow(1, ids.front(), 1))
                                : plus_base_values(node, sums, precise(node, "base_values"));
  return {best_labels(labels, scores),
          transform_scores(scores, post_transform_of(node)).cast(DType::Float32)};
}

/// The sets come one after another, each ended by NaN.
void add_members(const Node& node, ir::Forest& forest) {
  const Reals values =
      node.has("membership_values") ? to_doubles(node.tensor("membership_values")) : Reals();
  auto next = values.begin();
  for (ir::TreeNode& entry : forest.nodes) {
    if (entry.test == TreeTest::Member) {
      const auto end = std::find_if(next, values.end(), [](double x) { return std::isnan(x); });
      entry.members.assign(next, end);
      next = end == values.end() ? end : end + 1;
    }
  }
}

/// The newest op lists leaves apart; here they follow the other nodes.
ir::Forest read_indexed_forest(const Node& node) {
  node.ignore({"nodes_hitrates"});
  const Ints modes = to_ints(node.tensor("nodes_modes"));
  const auto count = static_cast<int>(modes.size());
  const Reals thresholds = to_doubles(node.tensor("nodes_splits"));
  const Reals weights = to_doubles(node.tensor("leaf_weights"));
  require_count(thresholds.size(), count, "nodes_splits");
  const auto children = [&](Name positions, Name are_leaves) {
    Ints places = column(node, positions, count);
    const Ints leaves = column(node, are_leaves, count);
    for (int i = 0; i < count; ++i) {
      places[i] = leaves[i] != 0 ? (Dim(places[i]) + count).value() : places[i];
    }
    return places;
  };
  const Ints if_true = children("nodes_truenodeids", "nodes_trueleafs");
  const Ints if_false = children("nodes_falsenodeids", "nodes_falseleafs");
  const Ints features = column(node, "nodes_featureids", count);
  const Ints missing = column(node, "nodes_missing_value_tracks_true", count, true);
  const Ints targets = column(node, "leaf_targetids", weights.size());
  ir::Forest forest{{}, node.integers("tree_roots"), node.integer("n_targets", 1)};
  for (int i = 0; i < count; ++i) {
    if (modes[i] < 0 || modes[i] >= static_cast<int>(TreeTest::Leaf)) {
      fail<ModelError>("{} is not a valid node mode", modes[i]);
    }
    forest.nodes.push_back({static_cast<TreeTest>(modes[i]), missing[i] != 0, features[i],
                            thresholds[i], if_true[i], if_false[i]});
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    forest.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  }
  add_members(node, forest);
  return forest;
}

Outputs tree_ensemble(Node& node) {
  const auto code = [&](Name name, std::int64_t fallback, std::int64_t last) {
    const std::int64_t value = node.integer(name, fallback);
    if (value < 0 || value > last) {
      fail<ModelError>("{} is not a valid {}", value, name);
    }
    return value;
  };
  constexpr std::array aggregates = {ReduceKind::Mean, ReduceKind::Sum, ReduceKind::Min,
                                     ReduceKind::Max};
  ir::Forest forest = read_indexed_forest(node);
  forest.aggregate = aggregates[code("aggregate_function", 1, 3)];
  const Wire x = feature_rows(node);
  const auto transform = static_cast<PostTransform>(code("post_transform", 0, 4));
  return transform_scores(x.apply(std::move(forest)), transform).cast(x.dtype());
}

constexpr OpEntry ml_trees_table[] = {
    {"TreeEnsemble", tree_ensemble, ml_domain},
    {"TreeEnsembleClassifier", tree_ensemble_classifier, ml_domain},
    {"TreeEnsembleRegressor", tree_ensemble_regressor, ml_domain},
};

}  // namespace

const OpTable ml_tree_ops = ml_trees_table;

}  // namespace offramp::onnx
