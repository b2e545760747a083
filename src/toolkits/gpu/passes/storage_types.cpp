#include "toolkits/gpu/passes/storage_types.hpp"

#include <algorithm>
#include <cmath>

#include "ir/ops/attention.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::gpu {
namespace {

using ir::ValueId;
using Step = ir::ScalarExpr::Step;

/// Masks are filled with -1e4 or beyond, and float16 ends at 65504.
constexpr double largest_ordinary_constant = 9999;

bool is_huge(double value) {
  return std::isfinite(value) && std::abs(value) > largest_ordinary_constant;
}

bool starts_narrowing(const ir::Op& op) {
  return op.traits().multiplies_matrices || op.is<ir::Norm>() || op.is<ir::GroupNorm>() ||
         op.is<ir::Softmax>();
}

/// Whether a formula may leave the range of its inputs by far.
bool may_overflow(const ir::ScalarExpr& formula) {
  const Step& last = formula.steps().back();
  const bool is_power =
      last.kind == Step::Kind::Binary &&
      (last.binary == ir::BinaryKind::Pow ||
       (last.binary == ir::BinaryKind::Mul && last.operands[0] == last.operands[1]));
  const bool is_exponential = last.kind == Step::Kind::Unary && last.unary == ir::UnaryKind::Exp;
  return is_power || is_exponential || std::ranges::any_of(formula.steps(), [&](const Step& step) {
           return (step.kind == Step::Kind::Constant && is_huge(step.constant)) ||
                  (step.kind == Step::Kind::Cast && is_float(step.dtype) &&
                   is_integer(formula.steps()[step.operands[0]].dtype));
         });
}

bool may_overflow(const ir::Op& op) {
  if (const auto* fused = op.as<Fused>()) {
    return (fused->epilogue && may_overflow(*fused->epilogue)) ||
           (!starts_narrowing(fused->anchor) &&
            (may_overflow(fused->anchor) || (fused->prologue && may_overflow(*fused->prologue))));
  }
  if (const auto* reduce = op.as<ir::Reduce>()) {
    return reduce->kind == ir::ReduceKind::Sum || reduce->kind == ir::ReduceKind::Product;
  }
  const auto* elementwise = op.as<ir::Elementwise>();
  return elementwise != nullptr ? may_overflow(elementwise->expr)
                                : !op.traits().keeps_range && !starts_narrowing(op);
}

class Chooser {
 public:
  Chooser(const ir::Graph& graph, DType narrow)
      : graph_(&graph), narrow_(narrow), is_ordinary_constant_(graph.value_count(), -1) {
    for (std::size_t i = 0; i < graph.value_count(); ++i) {
      types_.push_back(graph.type(static_cast<ValueId>(i)).dtype);
    }
  }

  std::vector<DType> choose() && {
    if (narrow_ == DType::Float32) {
      return std::move(types_);
    }
    for (const ir::NodeId id : graph_->nodes()) {
      const ir::Node& node = graph_->node(id);
      const ValueId value = node.output();
      if (types_[index(value)] == DType::Float32 && !node.keep_precision &&
          !graph_->is_output(value) && !is_score(value) &&
          (only_multiplied(value) || computes_narrow(node))) {
        types_[index(value)] = narrow_;
      }
    }
    return std::move(types_);
  }

 private:
  /// What a softmax reads may be far beyond float16's range, and its small differences count.
  bool is_score(ValueId value) const {
    return std::ranges::any_of(graph_->uses(value), [&](ir::NodeId id) {
      return anchor_of(graph_->node(id)).is<ir::Softmax>();
    });
  }

  /// Whether every reader would narrow the value anyway.
  bool only_multiplied(ValueId value) const {
    return std::ranges::all_of(graph_->uses(value), [&](ir::NodeId id) {
      const ir::Node& user = graph_->node(id);
      const std::ptrdiff_t factors = user.op.is<ir::Attention>() ? 3 : 2;
      return anchor_of(user).traits().multiplies_matrices && !user.keep_precision &&
             std::count(user.inputs.begin() + factors, user.inputs.end(), value) == 0;
    });
  }

  bool computes_narrow(const ir::Node& node) {
    if (may_overflow(node.op)) {
      return false;
    }
    bool has_narrow_source = starts_narrowing(anchor_of(node));
    std::size_t first = 0;
    if (has_narrow_source) {
      const auto* fused = node.op.as<Fused>();
      first = fused != nullptr ? fused->anchor_inputs + fused->prologue_extras : node.inputs.size();
    }
    for (std::size_t i = first; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (input == ValueId::None || graph_->type(input).dtype != DType::Float32) {
        continue;
      }
      if (types_[index(input)] == narrow_) {
        has_narrow_source = true;
      } else if (!is_ordinary_constant(input)) {
        return false;
      }
    }
    return has_narrow_source;
  }

  /// A constant, or a view of one, that is no mask.
  bool is_ordinary_constant(ValueId value) {
    while (graph_->producer(value) != ir::NodeId::None &&
           graph_->producing_node(value).op.traits().is_view) {
      value = graph_->producing_node(value).inputs[0];
    }
    int& known = is_ordinary_constant_[index(value)];
    if (known < 0) {
      const Tensor* constant = graph_->constant(value);
      known = constant != nullptr && std::ranges::none_of(to_doubles(*constant), is_huge) ? 1 : 0;
    }
    return known == 1;
  }

  const ir::Graph* graph_;
  DType narrow_;
  std::vector<DType> types_;
  /// Per value: 1, 0, or -1 if not yet looked at.
  std::vector<int> is_ordinary_constant_;
};

}  // namespace

std::vector<DType> choose_storage_types(const ir::Graph& graph, DType narrow) {
  return Chooser(graph, narrow).choose();
}

}  // namespace offramp::gpu
