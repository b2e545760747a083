#include <algorithm>
#include <map>

#include "offramp/report.hpp"
#include "support/format.hpp"

namespace offramp {
namespace {

/// A long partition is summed up by op, and a short one lists its nodes.
constexpr std::size_t max_listed_nodes = 6;
constexpr std::size_t max_examples = 5;

std::string label(const NodeName& node) {
  return fmt::format("'{}' ({})", node.name, node.op);
}

std::string in_scope(const std::string& scope) {
  return scope.empty() ? "" : fmt::format(", in {}", scope);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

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
  std::vector<std::string> headings;
  std::map<std::string, std::vector<std::string>> nodes;
  for (const Explanation::Refusal& refusal : refusals) {
    const std::string heading = fmt::format("{}: {}", refusal.device, refusal.reason);
    if (!nodes.contains(heading)) {
      headings.push_back(heading);
    }
    nodes[heading].push_back(label(refusal.node));
  }
  std::string text = refusals.empty() ? "" : "\nDeclined\n";
  for (const std::string& heading : headings) {
    std::vector<std::string>& examples = nodes[heading];
    if (const std::size_t count = examples.size(); count > max_examples) {
      examples.resize(max_examples);
      examples.push_back(fmt::format("and {} more", count - max_examples));
    }
    text += fmt::format("  {}\n       {}\n", heading, join(examples));
  }
  return text;
}

}  // namespace

std::string to_string(const Explanation& explanation) {
  std::string text = "Devices\n";
  for (const Explanation::Device& device : explanation.devices) {
    text += fmt::format("  {}: {}\n", device.name, device.description);
  }
  return text + partitions_text(explanation) + transfers_text(explanation.transfers) +
         refusals_text(explanation.refusals);
}

}  // namespace offramp
