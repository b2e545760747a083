#include <algorithm>
#include <map>

#include "offramp/report.hpp"
#include "support/format.hpp"

namespace offramp {
namespace {

/// A long partition is summed up by op, and a short one lists its nodes.
constexpr std::size_t max_listed_nodes = 6;
constexpr std::size_t max_examples = 3;

std::string label(const NodeName& node) {
  return fmt::format("'{}' ({})", node.name, node.op);
}

std::string in_scope(const std::string& scope) {
  return scope.empty() ? "" : fmt::format(", in {}", scope);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// Examples under headings, in the order in which those first came.
class Grouped {
 public:
  void add(const std::string& heading, std::string example) {
    if (!examples_.contains(heading)) {
      headings_.push_back(heading);
    }
    examples_[heading].push_back(std::move(example));
  }

  std::string text(std::string_view title) const {
    std::string text = headings_.empty() ? "" : fmt::format("\n{}\n", title);
    for (const std::string& heading : headings_) {
      std::vector<std::string> shown = examples_.at(heading);
      if (const std::size_t count = shown.size(); count > max_examples) {
        shown.resize(max_examples);
        shown.push_back(fmt::format("and {} more", count - max_examples));
      }
      text += fmt::format("  {}\n       {}\n", heading, join(shown));
    }
    return text;
  }

 private:
  std::vector<std::string> headings_;
  std::map<std::string, std::vector<std::string>> examples_;
};

std::string contents(const std::vector<NodeName>& nodes) {
  std::vector<std::string> parts;
  if (nodes.size() <= max_listed_nodes) {
    std::transform(nodes.begin(), nodes.end(), std::back_inserter(parts), label);
    return join(parts);
  }
  std::map<std::string, int> counts;
  for (const NodeName& node : nodes) {
    ++counts[node.op];
  }
  for (const auto& [op, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, op));
  }
  return fmt::format("{} to {}\n       {}", label(nodes.front()), label(nodes.back()), join(parts));
}

std::string partitions_text(const Explanation& explanation) {
  std::string text = "\nPartitions\n";
  int number = 0;
  for (const Explanation::Partition& part : explanation.partitions) {
    text += fmt::format("  {:>3}  {}: {}{}{}{}\n       {}\n", ++number, part.device,
                        count_of(part.nodes.size(), "node"), part.fallback ? ", fallback" : "",
                        part.reference ? ", plain evaluators" : "", in_scope(part.scope),
                        contents(part.nodes));
  }
  for (const std::string& scope : explanation.unplaced) {
    text += fmt::format("       Placed at the first run, which shows the ranks: {}\n", scope);
  }
  if (number == 0 && explanation.unplaced.empty()) {
    text += "  none: the outputs need no computing\n";
  }
  return text;
}

/// Kernels that fuse the same ops are told once.
std::string fusions_text(const std::vector<Explanation::Fusion>& fusions) {
  Grouped groups;
  for (const Explanation::Fusion& fusion : fusions) {
    std::vector<std::string> ops;
    std::ranges::transform(fusion.nodes, std::back_inserter(ops), &NodeName::op);
    groups.add(fmt::format("{}: {} as {}", fusion.device, join(ops, " + "), fusion.kernel),
               fmt::format("'{}'", fusion.nodes.front().name));
  }
  return groups.text("Fused");
}

std::string transfers_text(const std::vector<Explanation::Transfer>& transfers) {
  std::string text = transfers.empty() ? "" : "\nTransfers\n";
  for (const Explanation::Transfer& transfer : transfers) {
    text += fmt::format("  {} -> {}: '{}', {}{}{}\n", transfer.source, transfer.destination,
                        transfer.value, transfer.type,
                        transfer.bytes ? ", " + count_of(*transfer.bytes, "byte") : "",
                        in_scope(transfer.scope));
  }
  return text;
}

std::string refusals_text(const std::vector<Explanation::Refusal>& refusals) {
  Grouped groups;
  for (const Explanation::Refusal& refusal : refusals) {
    groups.add(fmt::format("{}: {}", refusal.device, refusal.reason), label(refusal.node));
  }
  return groups.text("Declined");
}

}  // namespace

std::string to_string(const Explanation& explanation) {
  std::string text = "Devices\n";
  for (const Explanation::Device& device : explanation.devices) {
    text += fmt::format("  {}: {}\n", device.name, device.description);
  }
  return text + partitions_text(explanation) + fusions_text(explanation.fusions) +
         transfers_text(explanation.transfers) + refusals_text(explanation.refusals);
}

}  // namespace offramp
