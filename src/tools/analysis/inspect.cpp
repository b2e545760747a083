#include <algorithm>

#include "api/signature.hpp"
#include "api/source.hpp"
#include "formats/needed_nodes.hpp"
#include "ir/cost.hpp"
#include "offramp/tools.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

using formats::SourceNode;
using Amount = std::optional<double>;

Amount operator+(const Amount& a, const Amount& b) {
  return a && b ? Amount(*a + *b) : std::nullopt;
}

/// What importing one node showed.
struct Translation {
  ir::Types outputs;
  /// Beside the outputs. Constants take none.
  std::vector<Amount> activation_bytes;
  Amount flops = 0;
};

Translation observe(const ir::Graph& graph, ir::NodeId first_added, const ir::ValueIds& results) {
  Translation seen;
  for (const ir::ValueId result : results) {
    const bool absent = result == ir::ValueId::None;
    seen.outputs.push_back(absent ? ir::Type::unranked(DType::Undefined) : graph.type(result));
    seen.activation_bytes.push_back(
        absent || graph.constant(result) != nullptr ? 0 : ir::bytes_of(graph.type(result)));
  }
  for (std::size_t i = index(first_added); i < graph.node_count(); ++i) {
    if (const auto id = static_cast<ir::NodeId>(i); !graph.is_removed(id)) {
      seen.flops = seen.flops + ir::flops_of(graph, graph.node(id));
    }
  }
  return seen;
}

class Inspector {
 public:
  Inspector(const formats::Document& document, const Options& options)
      : document_(&document), all_nodes_(document.nodes()) {
    formats::ImportOptions importing = import_options(document, options);
    importing.observer = [&](std::size_t node, const ir::Graph& graph, ir::NodeId first,
                             const ir::ValueIds& results) {
      translations_[&all_nodes_[node]] = observe(graph, first, results);
    };
    graph_ = document.import(importing);
    std::unordered_set<std::string_view> outputs;
    for (const ir::Port& output : graph_.outputs()) {
      outputs.insert(output.name);
    }
    nodes_ = formats::needed_nodes(all_nodes_, std::move(outputs));
    for (const formats::Weight& weight : document.weights()) {
      if (!weight.is_embedded) {
        unread_weights_[weight.name] = static_cast<std::int64_t>(weight.tensor->byte_size());
      }
    }
  }

  Inspection report() {
    Inspection result;
    result.inputs = describe_ports(graph_, graph_.inputs(), document_->inputs());
    result.outputs = describe_ports(graph_, graph_.outputs(), document_->outputs());
    result.flops = 0;
    for (const SourceNode* node : nodes_) {
      const Inspection::Node& row = result.nodes.emplace_back(describe_node(*node));
      ++result.op_counts[row.node.op];
      result.flops = result.flops + row.flops;
      result.weight_bytes += row.weight_bytes;
    }
    result.peak_activation_bytes = peak_activations();
    return result;
  }

 private:
  /// A node that waits for run time has nothing known.
  Translation translation_of(const SourceNode& node) const {
    const auto found = translations_.find(&node);
    Translation seen =
        found != translations_.end() ? found->second : Translation{{}, {}, std::nullopt};
    seen.outputs.resize(node.outputs.size(), ir::Type::unranked(DType::Undefined));
    seen.activation_bytes.resize(node.outputs.size(), seen.flops ? Amount(0) : Amount());
    return seen;
  }

  Inspection::Node describe_node(const SourceNode& node) {
    const Translation seen = translation_of(node);
    Inspection::Node row{node.label(), {}, seen.flops, node.embedded_bytes};
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) {
        row.outputs.push_back(describe_value(std::string(node.outputs[i]), seen.outputs[i]));
      }
    }
    for (const std::string_view name : node.reads) {
      if (const auto weight = unread_weights_.extract(name)) {
        row.weight_bytes += weight.mapped();
      }
    }
    return row;
  }

  Amount peak_activations() const {
    std::map<std::string_view, const SourceNode*> last_readers;
    for (const SourceNode* node : nodes_) {
      for (const std::vector<std::string_view>* names : {&node->reads, &node->outputs}) {
        for (const std::string_view name : *names) {
          last_readers[name] = node;
        }
      }
    }
    for (const ir::Port& output : graph_.outputs()) {
      last_readers[output.name] = nullptr;
    }
    std::map<std::string_view, double> alive;
    double total = 0;
    bool known = true;
    const auto make = [&](std::string_view name, const Amount& bytes) {
      known = known && bytes;
      total += alive[name] = name.empty() ? 0 : bytes.value_or(0);
    };
    for (const ir::Port& input : graph_.inputs()) {
      make(input.name, ir::bytes_of(graph_.type(input.value)));
    }
    double peak = total;
    for (const SourceNode* node : nodes_) {
      const Translation seen = translation_of(*node);
      for (std::size_t i = 0; i < node->outputs.size(); ++i) {
        make(node->outputs[i], seen.activation_bytes[i]);
      }
      peak = std::max(peak, total);
      for (const std::vector<std::string_view>* names : {&node->reads, &node->outputs}) {
        for (const std::string_view name : *names) {
          total -= last_readers[name] == node ? std::exchange(alive[name], 0) : 0;
        }
      }
    }
    return known ? Amount(peak) : std::nullopt;
  }

  const formats::Document* document_;
  std::vector<SourceNode> all_nodes_;
  ir::Graph graph_;
  std::vector<const SourceNode*> nodes_;
  std::map<const SourceNode*, Translation> translations_;
  std::map<std::string_view, std::int64_t> unread_weights_;
};

}  // namespace

Inspection inspect(const ModelSource& source, const Options& options) {
  try {
    const formats::DocumentPtr document = formats::open(source, options);
    return Inspector(*document, options).report();
  } catch (...) {
    rethrow_with_context(describe(source));
  }
}

}  // namespace offramp
