#include "formats/onnx/survey.hpp"

#include "formats/onnx/custom_ops.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/unsupported.hpp"
#include "ir/evaluation.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

/// Roughly what one node takes between import and its compiled form.
constexpr std::size_t bytes_per_node = 2048;
constexpr std::int64_t in_progress = -1;

Name shown(Name domain) {
  return domain.empty() ? "ai.onnx" : domain;
}

class Surveyor {
 public:
  Surveyor(const ModelFile& model, const formats::ImportOptions& options)
      : model_(&model), limits_(&options.limits), custom_ops_(options.custom_ops) {}

  std::int64_t visit(const NodeDefs& nodes, const Opsets& opsets, int depth) {
    if (depth > limits_->max_nesting) {
      fail<ModelError>("graphs and functions nest more than {} deep; max_nesting sets the limit",
                       limits_->max_nesting);
    }
    std::int64_t count = 0;
    for (const NodeDef* node : nodes) {
      count += 1 + visit_op(*node, opsets, depth);
      for (const Attribute& attribute : node->attributes) {
        count += attribute.graph ? visit_graph(*attribute.graph, opsets, depth + 1) : 0;
      }
      if (depth > 0) {
        ir::check_allocation(storage_size(DType::UInt8, count * bytes_per_node),
                             limits_->max_allocation);
      }
    }
    return count;
  }

  const std::vector<std::string>& unsupported() const { return unsupported_; }

 private:
  std::int64_t visit_graph(const GraphDef& graph, const Opsets& opsets, int depth) {
    return visit(needed_nodes(graph, graph.outputs), opsets, depth);
  }

  std::int64_t visit_op(const NodeDef& node, const Opsets& opsets, int depth) {
    if (find_custom_op(custom_ops_, node) != nullptr) {
      return 0;
    }
    if (const FunctionDef* function = model_->function_for(node)) {
      const auto [entry, is_new] = sizes_.emplace(function, in_progress);
      if (is_new) {
        entry->second = visit_graph(function->body, function->opsets, depth + 1);
      } else if (entry->second == in_progress) {
        fail<ModelError>("the function '{}' calls itself, which is a cycle", node.op_type);
      }
      return entry->second;
    }
    const auto imported = opsets.find(node.domain);
    const std::int64_t version = imported == opsets.end() ? 1 : imported->second;
    if (find_translator(node.domain, node.op_type) == nullptr) {
      unsupported_.push_back(fmt::format("{}, of {} opset {}", describe(source_of(node)),
                                         shown(node.domain), version));
    } else if (version > newest_opset(node.domain)) {
      fail<UnsupportedError>(
          "the model uses {} opset {}, which is newer than the newest supported, {}; export it "
          "with an older opset",
          shown(node.domain), version, newest_opset(node.domain));
    }
    return 0;
  }

  const ModelFile* model_;
  const Limits* limits_;
  std::span<const CustomOp> custom_ops_;
  std::map<const FunctionDef*, std::int64_t> sizes_;
  std::vector<std::string> unsupported_;
};

}  // namespace

std::int64_t survey(const ModelFile& model, const NodeDefs& nodes,
                    const formats::ImportOptions& options) {
  Surveyor surveyor(model, options);
  const std::int64_t count = surveyor.visit(nodes, model.opsets, 0);
  formats::refuse_unsupported(surveyor.unsupported());
  return count;
}

}  // namespace offramp::onnx
