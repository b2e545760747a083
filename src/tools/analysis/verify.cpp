#include <algorithm>
#include <cmath>
#include <set>

#include "api/source.hpp"
#include "formats/needed_nodes.hpp"
#include "support/fail.hpp"
#include "tools/analysis/compare.hpp"
#include "tools/analysis/convert.hpp"

namespace offramp {
namespace {

using Comparison = Verification::Comparison;
using formats::SourceNode;
using SourceNodes = std::vector<const SourceNode*>;
using Strings = std::vector<std::string>;

Options as_reference(const Options& subject) {
  return {.devices = {"reference"},
          .outputs = subject.outputs,
          .shapes = subject.shapes,
          .limits = subject.limits,
          .preprocess = subject.preprocess,
          .custom_ops = subject.custom_ops};
}

std::string device_of(const NodeName& node, const Explanation& explanation) {
  for (const Explanation::Partition& part : explanation.partitions) {
    if (std::ranges::count(part.nodes, node.name, &NodeName::name) > 0) {
      return part.device;
    }
  }
  return "host";
}

/// Finds where a model that gives a wrong output first goes wrong.
class Locator {
 public:
  Locator(formats::DocumentPtr document, const NamedValues& inputs, Options subject,
          double tolerance)
      : document_(std::move(document)),
        nodes_(document_->nodes()),
        inputs_(&inputs),
        subject_(std::move(subject)),
        tolerance_(tolerance) {
    subject_.fallback = Fallback::Allow;
  }

  std::optional<Verification::Fault> locate(const Comparison& wrong_output) {
    const SourceNodes nodes = nodes_behind(wrong_output.value);
    if (nodes.empty()) {
      return std::nullopt;
    }
    const Strings inner = list_values(nodes, wrong_output.value);
    Strings all = inner;
    for (const formats::DeclaredPort& input : document_->inputs()) {
      if (needed_.contains(input.name) && inputs_->find(input.name) != nullptr) {
        all.emplace_back(input.name);
      }
    }
    expected_ = run(as_reference(subject_), all);

    const std::optional<Comparison> first = first_difference(inner);
    const Comparison result = first ? *first : bisect(wrong_output);
    const SourceNode& node = *nodes_behind(result.value).back();
    Verification::Fault fault{node.label(), {}, result, {}, {}};
    add_reproducer(fault);
    return fault;
  }

 private:
  SourceNodes nodes_behind(std::string_view value) const {
    return formats::needed_nodes(nodes_, {value});
  }

  Strings list_values(const SourceNodes& nodes, std::string_view last) {
    needed_ = {last};
    for (const SourceNode* node : nodes) {
      needed_.insert(node->reads.begin(), node->reads.end());
    }
    return outputs_of(nodes);
  }

  Strings outputs_of(const SourceNodes& nodes) const {
    Strings names;
    for (const SourceNode* node : nodes) {
      for (const std::string_view name : node->outputs) {
        if (needed_.contains(name)) {
          names.emplace_back(name);
        }
      }
    }
    return names;
  }

  NamedValues run(Options options, const Strings& outputs) const {
    options.outputs = outputs;
    return load_document(document_, options).run(*inputs_);
  }

  std::optional<Comparison> first_difference(const NamedValues& found) const {
    for (const auto& [name, value] : found) {
      if (Comparison result = analysis::compare(name, value, expected_.at(name));
          result.error > tolerance_) {
        return result;
      }
    }
    return std::nullopt;
  }

  std::optional<Comparison> first_difference(const Strings& values) const {
    return first_difference(run(subject_, values));
  }

  /// Asking for every value stops all fusion, which hides a fault in a fused kernel. Asking for one
  /// node's results leaves what comes before it as it was.
  Comparison bisect(Comparison wrong) const {
    std::set<const SourceNode*> sound;
    for (;;) {
      SourceNodes suspects = nodes_behind(wrong.value);
      suspects.pop_back();
      std::erase_if(suspects, [&](const SourceNode* node) { return sound.contains(node); });
      if (suspects.empty()) {
        return wrong;
      }
      const Strings probed = outputs_of({suspects[suspects.size() / 2]});
      if (const std::optional<Comparison> difference = first_difference(probed)) {
        wrong = *difference;
      } else {
        const SourceNodes cleared = nodes_behind(probed.front());
        sound.insert(cleared.begin(), cleared.end());
      }
    }
  }

  bool reproduces(const formats::Excerpt& excerpt) const {
    const std::set<std::string_view> names = excerpt.document->node_names();
    const auto is_absent = [&](const std::string& name) { return !names.contains(name); };
    Options options = subject_;
    options.outputs.clear();
    options.shapes.clear();
    options.preprocess.clear();
    std::erase_if(options.keep_fp32, is_absent);
    std::erase_if(options.keep_on_cpu, is_absent);
    return first_difference(load_document(excerpt.document, options).run(excerpt.inputs))
        .has_value();
  }

  void add_reproducer(Verification::Fault& fault) const {
    const int most = static_cast<int>(nodes_.size());
    for (int depth = 0; depth <= 2 * most; depth = std::max(2 * depth, 1)) {
      const auto excerpt = document_->excerpt(fault.result.value, depth, expected_);
      if (excerpt && reproduces(*excerpt)) {
        const std::string bytes =
            excerpt->encode ? excerpt->encode() : analysis::encode_as_onnx(*excerpt->document);
        const auto content = std::as_bytes(std::span(bytes));
        fault.reproducer.assign(content.begin(), content.end());
        fault.reproducer_inputs = excerpt->inputs;
        return;
      }
      if (excerpt && excerpt->is_complete) {
        return;
      }
    }
  }

  formats::DocumentPtr document_;
  std::vector<SourceNode> nodes_;
  const NamedValues* inputs_;
  Options subject_;
  double tolerance_;
  /// The values that the wrong output depends on, and what the reference makes of them.
  std::set<std::string_view> needed_;
  NamedValues expected_;
};

Verification verify_document(const formats::DocumentPtr& document, const NamedValues& inputs,
                             const Options& options, double tolerance) {
  const Model model = load_document(document, options);
  const NamedValues found = model.run(inputs);
  const NamedValues expected = load_document(document, as_reference(options)).run(inputs);
  Verification result;
  result.tolerance = tolerance;
  for (const auto& [name, value] : found) {
    result.outputs.push_back(analysis::compare(name, value, expected.at(name)));
  }
  const auto wrong = std::ranges::find_if(
      result.outputs, [&](const Comparison& output) { return output.error > tolerance; });
  result.passed = wrong == result.outputs.end();
  if (!result.passed) {
    result.fault = Locator(document, inputs, options, tolerance).locate(*wrong);
  }
  if (result.fault) {
    result.fault->device = device_of(result.fault->node, model.explain());
  }
  return result;
}

}  // namespace

Verification verify(const ModelSource& source, const NamedValues& inputs, const Options& options,
                    std::optional<double> tolerance) {
  if (tolerance && (!std::isfinite(*tolerance) || *tolerance < 0)) {
    fail<InputError>("tolerance: expected a number from 0 up, found {}", *tolerance);
  }
  try {
    return verify_document(formats::open(source, options), inputs, options,
                           tolerance.value_or(analysis::default_tolerance(options.precision)));
  } catch (...) {
    rethrow_with_context(describe(source));
  }
}

}  // namespace offramp
