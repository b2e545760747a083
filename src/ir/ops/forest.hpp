#pragma once

#include <cstdint>
#include <vector>

#include "ir/ops/reduce.hpp"

namespace offramp::ir {

/// Numbered as in ONNX's TreeEnsemble, with leaves added.
enum class TreeTest : std::uint8_t {
  LessEqual,
  Less,
  GreaterEqual,
  Greater,
  Equal,
  NotEqual,
  Member,
  Leaf
};

struct Vote {
  std::int64_t target;
  double weight;
};

struct TreeNode {
  TreeTest test = TreeTest::Leaf;
  bool missing_is_true = false;
  std::int64_t feature = 0;
  double threshold = 0;
  /// Positions in the forest's list of nodes.
  std::int64_t if_true = 0;
  std::int64_t if_false = 0;
  std::vector<double> members = {};
  std::vector<Vote> votes = {};
};

/// Decision trees over [N, features], giving Float64 [N, targets]. A target without a vote gets
/// zero.
struct Forest {
  static constexpr std::string_view name = "Forest";
  std::vector<TreeNode> nodes;
  std::vector<std::int64_t> roots;
  std::int64_t targets = 1;
  /// Sum, Mean (over all trees), Min or Max.
  ReduceKind aggregate = ReduceKind::Sum;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
