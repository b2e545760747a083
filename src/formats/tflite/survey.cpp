#include "formats/tflite/survey.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/tflite/ops/table.hpp"
#include "formats/unsupported.hpp"

namespace offramp::tflite {
namespace {

/// Roughly what one operator takes between import and its compiled form.
constexpr std::int64_t bytes_per_operator = 2048;
constexpr std::int64_t being_counted = -1;

bool changes_resource(const Operator& op) {
  return !op.is_custom && (op.type == "ASSIGN_VARIABLE" || op.type == "HASHTABLE_IMPORT");
}

class Surveyor {
 public:
  Surveyor(const Model& model, const std::vector<bool>& has_effects,
           const formats::ImportOptions& options)
      : model_(&model), has_effects_(&has_effects), options_(&options) {}

  struct Extent {
    std::int64_t operators = 0;
    int depth = 0;
  };

  Extent visit(const Operators& operators, int depth) {
    Extent extent;
    for (const Operator* op : operators) {
      ++extent.operators;
      if (find_custom_op(options_->custom_ops, *op) != nullptr) {
        continue;
      }
      if (find_translator(*op) == nullptr) {
        unsupported_.push_back(describe(source_of(*op)) + remark_on(*op));
      }
      for (const int subgraph : op->subgraphs) {
        const Extent inner = visit_subgraph(subgraph, depth + 1);
        extent = {extent.operators + inner.operators, std::max(extent.depth, inner.depth + 1)};
        require_shallow(depth + extent.depth);
        ir::check_allocation(storage_size(DType::UInt8, extent.operators * bytes_per_operator),
                             options_->limits.max_allocation);
      }
    }
    return extent;
  }

  const std::vector<std::string>& unsupported() const { return unsupported_; }

 private:
  static std::string remark_on(const Operator& op) {
    if (!op.is_custom) {
      return {};
    }
    if (op.type == "edgetpu-custom-op" || op.type == "ethos-u") {
      return ", which is compiled for one accelerator; use the model that it was compiled from";
    }
    return op.type.starts_with("Flex") ? ", an op of TensorFlow itself; custom_ops can supply it"
                                       : ", a custom op; custom_ops can supply it";
  }

  void require_shallow(int depth) const {
    if (depth > options_->limits.max_nesting) {
      fail<ModelError>("subgraphs nest more than {} deep; max_nesting sets the limit",
                       options_->limits.max_nesting);
    }
  }

  Extent visit_subgraph(int index, int depth) {
    require_shallow(depth);
    const auto [entry, is_new] = extents_.emplace(index, Extent{being_counted});
    if (is_new) {
      const Subgraph& graph = *model_->subgraphs[index];
      const auto outputs = transformed<std::vector<int>>(graph.outputs, &Port::tensor);
      entry->second = visit(needed_operators(graph, outputs, *has_effects_), depth);
    } else if (entry->second.operators == being_counted) {
      fail<ModelError>("subgraph {} runs itself, which is a cycle", index);
    }
    return entry->second;
  }

  const Model* model_;
  const std::vector<bool>* has_effects_;
  const formats::ImportOptions* options_;
  std::map<int, Extent> extents_;
  std::vector<std::string> unsupported_;
};

}  // namespace

std::vector<bool> subgraphs_with_effects(const Model& model) {
  std::vector<std::vector<int>> callers(model.subgraphs.size());
  std::vector<int> pending;
  for (int i = 0; i < std::ssize(model.subgraphs); ++i) {
    for (const Operator& op : model.subgraphs[i]->operators) {
      for (const int callee : op.subgraphs) {
        callers[callee].push_back(i);
      }
      if (changes_resource(op)) {
        pending.push_back(i);
      }
    }
  }
  std::vector<bool> has_effects(model.subgraphs.size(), false);
  while (!pending.empty()) {
    const int subgraph = pending.back();
    pending.pop_back();
    if (!has_effects[subgraph]) {
      has_effects[subgraph] = true;
      pending.insert(pending.end(), callers[subgraph].begin(), callers[subgraph].end());
    }
  }
  return has_effects;
}

Operators needed_operators(const Subgraph& graph, std::span<const int> outputs,
                           const std::vector<bool>& has_effects) {
  std::unordered_set<int> needed(outputs.begin(), outputs.end());
  const auto is_needed = [&](int tensor) { return needed.contains(tensor); };
  const auto is_needed_state = [&](int tensor) {
    return tensor != absent && graph.tensors[tensor].is_variable && is_needed(tensor);
  };
  Operators found;
  for (std::size_t left = graph.operators.size(); left > 0; --left) {
    const Operator& op = graph.operators[left - 1];
    if (changes_resource(op) || std::ranges::any_of(op.outputs, is_needed) ||
        std::ranges::any_of(op.inputs, is_needed_state) ||
        std::ranges::any_of(op.subgraphs, [&](int callee) { return has_effects[callee]; })) {
      needed.insert(op.inputs.begin(), op.inputs.end());
      found.push_back(&op);
    }
  }
  std::ranges::reverse(found);
  return found;
}

std::int64_t survey(const Model& model, const Operators& operators,
                    const std::vector<bool>& has_effects, const formats::ImportOptions& options) {
  Surveyor surveyor(model, has_effects, options);
  const std::int64_t count = surveyor.visit(operators, 0).operators;
  formats::refuse_unsupported(surveyor.unsupported());
  return count;
}

}  // namespace offramp::tflite
