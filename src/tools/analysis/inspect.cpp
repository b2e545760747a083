#include <algorithm>
#include <set>

#include "api/signature.hpp"
#include "api/source.hpp"
#include "formats/onnx/scope.hpp"
#include "ir/cost.hpp"
#include "offramp/tools.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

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

std::int64_t embedded_bytes(const onnx::NodeDef& node) {
  std::size_t bytes = 0;
  for (const onnx::Attribute& attribute : node.attributes) {
    bytes += attribute.tensor.dtype() == DType::Undefined ? 0 : attribute.tensor.byte_size();
    if (attribute.graph) {
      for (const onnx::Initializer& initializer : attribute.graph->initializers) {
        bytes += initializer.tensor.byte_size();
      }
      for (const onnx::NodeDef& inner : attribute.graph->nodes) {
        bytes += embedded_bytes(inner);
      }
    }
  }
  return static_cast<std::int64_t>(bytes);
}

class Inspector {
 public:
  Inspector(const FilePtr& file, const Options& options) : file_(file.get()) {
    onnx::ImportOptions importing = import_options(*file, options);
    importing.observer = [&](const onnx::NodeDef& node, const ir::Graph& graph, ir::NodeId first,
                             const ir::ValueIds& results) {
      translations_[&node] = observe(graph, first, results);
    };
    graph_ = onnx::import_model(file, importing);
    std::vector<onnx::PortDef> outputs;
    for (const ir::Port& output : graph_.outputs()) {
      outputs.push_back({output.name});
    }
    nodes_ = onnx::needed_nodes(file->graph, outputs);
    for (const onnx::Initializer& initializer : file->graph.initializers) {
      unread_weights_[initializer.name] = static_cast<std::int64_t>(initializer.tensor.byte_size());
    }
  }

  Inspection report() {
    Inspection result;
    result.inputs = describe_ports(graph_, graph_.inputs(), onnx::declared_inputs(*file_));
    result.outputs = describe_ports(graph_, graph_.outputs(), onnx::declared_outputs(*file_));
    result.flops = 0;
    for (const onnx::NodeDef* node : nodes_) {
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
  Translation translation_of(const onnx::NodeDef& node) const {
    const auto found = translations_.find(&node);
    Translation seen =
        found != translations_.end() ? found->second : Translation{{}, {}, std::nullopt};
    seen.outputs.resize(node.outputs.size(), ir::Type::unranked(DType::Undefined));
    seen.activation_bytes.resize(node.outputs.size(), seen.flops ? Amount(0) : Amount());
    return seen;
  }

  Inspection::Node describe_node(const onnx::NodeDef& node) {
    const Translation seen = translation_of(node);
    Inspection::Node row{{std::string(node.label()), std::string(node.op_type)},
                         {},
                         seen.flops,
                         embedded_bytes(node)};
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) {
        row.outputs.push_back(describe_value(std::string(node.outputs[i]), seen.outputs[i]));
      }
    }
    for (const onnx::Name name : node.reads) {
      if (const auto weight = unread_weights_.extract(name)) {
        row.weight_bytes += weight.mapped();
      }
    }
    return row;
  }

  Amount peak_activations() const {
    std::map<onnx::Name, const onnx::NodeDef*> last_readers;
    for (const onnx::NodeDef* node : nodes_) {
      for (const onnx::Names* names : {&node->reads, &node->outputs}) {
        for (const onnx::Name name : *names) {
          last_readers[name] = node;
        }
      }
    }
    for (const ir::Port& output : graph_.outputs()) {
      last_readers[output.name] = nullptr;
    }
    std::map<onnx::Name, double> alive;
    double total = 0;
    bool known = true;
    const auto make = [&](onnx::Name name, const Amount& bytes) {
      known = known && bytes;
      total += alive[name] = name.empty() ? 0 : bytes.value_or(0);
    };
    for (const ir::Port& input : graph_.inputs()) {
      make(input.name, ir::bytes_of(graph_.type(input.value)));
    }
    double peak = total;
    for (const onnx::NodeDef* node : nodes_) {
      const Translation seen = translation_of(*node);
      for (std::size_t i = 0; i < node->outputs.size(); ++i) {
        make(node->outputs[i], seen.activation_bytes[i]);
      }
      peak = std::max(peak, total);
      for (const onnx::Names* names : {&node->reads, &node->outputs}) {
        for (const onnx::Name name : *names) {
          total -= last_readers[name] == node ? std::exchange(alive[name], 0) : 0;
        }
      }
    }
    return known ? Amount(peak) : std::nullopt;
  }

  const onnx::ModelFile* file_;
  ir::Graph graph_;
  onnx::NodeDefs nodes_;
  std::map<const onnx::NodeDef*, Translation> translations_;
  std::map<onnx::Name, std::int64_t> unread_weights_;
};

}  // namespace

Inspection inspect(const ModelSource& source, const Options& options) {
  try {
    const FilePtr file = read_source(source, options.limits);
    return Inspector(file, options).report();
  } catch (...) {
    rethrow_with_context(describe(source));
  }
}

}  // namespace offramp
