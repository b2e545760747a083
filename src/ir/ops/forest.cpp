#include "ir/ops/forest.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/support.hpp"
#include "support/checked.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

bool passes(const TreeNode& node, double value) {
  if (std::isnan(value) && node.missing_is_true) {
    return true;
  }
  switch (node.test) {
    case TreeTest::LessEqual: return value <= node.threshold;
    case TreeTest::Less: return value < node.threshold;
    case TreeTest::GreaterEqual: return value >= node.threshold;
    case TreeTest::Greater: return value > node.threshold;
    case TreeTest::Equal: return value == node.threshold;
    case TreeTest::NotEqual: return value != node.threshold;
    default: return contains(node.members, value);
  }
}

void require_below(std::int64_t index, std::int64_t count, std::string_view subject) {
  if (index < 0 || index >= count) {
    fail<ModelError>("{} {} is out of range; there are {}", subject, index, count);
  }
}

/// Peels off the nodes that nothing points to; only a cycle is left standing.
void require_acyclic(const std::vector<TreeNode>& nodes) {
  std::vector<std::int64_t> parents(nodes.size(), 0);
  for (const TreeNode& node : nodes) {
    for (const std::int64_t child : {node.if_true, node.if_false}) {
      if (node.test != TreeTest::Leaf) {
        require_below(child, std::ssize(nodes), "tree node");
        ++parents[child];
      }
    }
  }
  std::vector<std::int64_t> peeled;
  for (std::int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (parents[i] == 0) {
      peeled.push_back(i);
    }
  }
  for (std::size_t next = 0; next < peeled.size(); ++next) {
    const TreeNode& node = nodes[peeled[next]];
    for (const std::int64_t child : {node.if_true, node.if_false}) {
      if (node.test != TreeTest::Leaf && --parents[child] == 0) {
        peeled.push_back(child);
      }
    }
  }
  if (peeled.size() != nodes.size()) {
    fail<ModelError>("a tree has a cycle");
  }
}

const TreeNode& find_leaf(const Forest& forest, std::int64_t root, const double* features) {
  const TreeNode* node = &forest.nodes[root];
  while (node->test != TreeTest::Leaf) {
    node = &forest.nodes[passes(*node, features[node->feature]) ? node->if_true : node->if_false];
  }
  return *node;
}

void score_row(const Forest& forest, const double* features, std::span<double> scores) {
  const bool extreme = forest.aggregate == ReduceKind::Min || forest.aggregate == ReduceKind::Max;
  std::vector<bool> voted(extreme ? scores.size() : 0, false);
  for (const std::int64_t root : forest.roots) {
    for (const auto& [target, weight] : find_leaf(forest, root, features).votes) {
      if (!extreme) {
        scores[target] += weight;
      } else if (!voted[target] ||
                 (weight > scores[target]) == (forest.aggregate == ReduceKind::Max)) {
        scores[target] = weight;
        voted[target] = true;
      }
    }
  }
  for (double& score : scores) {
    score /= forest.aggregate == ReduceKind::Mean ? static_cast<double>(forest.roots.size()) : 1;
  }
}

}  // namespace

void Forest::fields(Fields& fields) const {
  std::string bytes;
  for (const TreeNode& node : nodes) {
    for (const std::int64_t number :
         Shape{static_cast<std::int64_t>(node.test), node.missing_is_true, node.feature,
               node.if_true, node.if_false, std::ssize(node.members), std::ssize(node.votes)}) {
      append_bytes(bytes, number);
    }
    append_bytes(bytes, node.threshold);
    for (const double member : node.members) {
      append_bytes(bytes, member);
    }
    for (const Vote& vote : node.votes) {
      append_bytes(bytes, vote);
    }
  }
  fields("nodes", fingerprint(bytes).low)("roots", Tensor::of({std::ssize(roots)}, roots));
  fields("targets", targets)("aggregate", aggregate);
}

Types Forest::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_number(x, "the features");
  require_rank(x, 2, "the features");
  require_acyclic(nodes);
  for (const std::int64_t root : roots) {
    require_below(root, std::ssize(nodes), "tree node");
  }
  std::int64_t features = 0;
  for (const TreeNode& node : nodes) {
    if (node.test != TreeTest::Leaf) {
      features = std::max(features, checked_add(node.feature, 1));
      require_below(node.feature, features, "feature");
    }
    for (const Vote& vote : node.votes) {
      require_below(vote.target, targets, "target");
    }
  }
  inference.require_at_least(x.shape[1], features, "the number of features");
  return {{DType::Float64, {x.shape[0], targets}}};
}

void Forest::evaluate(Evaluation& evaluation) const {
  const std::vector<double> features = doubles_of(evaluation, 0);
  const std::int64_t width = strided_input(evaluation, 0).shape()[1];
  const std::span<double> scores = evaluation.allocate_output().data<double>();
  for (std::int64_t row = 0; row * targets < std::ssize(scores); ++row) {
    score_row(*this, features.data() + (row * width), scores.subspan(row * targets, targets));
  }
}

}  // namespace offramp::ir
