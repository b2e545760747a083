#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "offramp/report.hpp"
#include "support/format.hpp"
#include "support/table.hpp"

namespace offramp {
namespace {

/// A long partition is summed up by op, and a short one lists its nodes.
constexpr std::size_t max_listed_nodes = 6;
constexpr std::size_t max_examples = 3;
/// Of the kinds of fusion, and of the transfers. JSON has them all.
constexpr std::size_t max_entries = 12;

std::string label(const NodeName& node) {
  return fmt::format("'{}' ({})", node.name, node.op);
}

std::string in_scope(const std::string& scope) {
  return scope.empty() ? "" : fmt::format(", in {}", scope);
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string rest_line(std::size_t entries) {
  return entries > max_entries ? fmt::format("  and {} more\n", entries - max_entries) : "";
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

/// Such as "2 Add, 1 Conv".
std::string op_counts(const std::vector<NodeName>& nodes) {
  std::map<std::string, int> counts;
  for (const NodeName& node : nodes) {
    ++counts[node.op];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, op));
  }
  return join(parts);
}

std::string contents(const std::vector<NodeName>& nodes) {
  if (nodes.size() > max_listed_nodes) {
    return fmt::format("{} to {}\n       {}", label(nodes.front()), label(nodes.back()),
                       op_counts(nodes));
  }
  std::vector<std::string> parts;
  std::ranges::transform(nodes, std::back_inserter(parts), label);
  return join(parts);
}

/// The nodes of the partitions that `matches` picks, each once.
template <class Predicate>
std::vector<NodeName> nodes_where(const Explanation& explanation, const Predicate& matches) {
  std::set<std::pair<std::string_view, std::string_view>> seen;
  std::vector<NodeName> nodes;
  for (const Explanation::Partition& part : explanation.partitions) {
    for (const NodeName& node : part.nodes) {
      if (matches(part) && seen.emplace(part.scope, node.name).second) {
        nodes.push_back(node);
      }
    }
  }
  return nodes;
}

std::string placement_line(const Explanation& explanation) {
  std::vector<std::string> shares;
  std::set<std::string> devices;
  for (const Explanation::Partition& first : explanation.partitions) {
    if (devices.insert(first.device).second) {
      const auto is_there = [&](const auto& part) { return part.device == first.device; };
      shares.push_back(fmt::format(
          "{} on {}", count_of(nodes_where(explanation, is_there).size(), "node"), first.device));
    }
  }
  if (shares.empty()) {
    return "";
  }
  return fmt::format("The model runs {}, in {}.\n", join(shares, " and "),
                     count_of(explanation.partitions.size(), "partition"));
}

/// Where the work is, and whatever may make it slow.
std::string overview_text(const Explanation& explanation) {
  const auto mention = [](std::string_view what, const std::vector<NodeName>& nodes) {
    return nodes.empty() ? "" : fmt::format("{}: {}.\n", what, op_counts(nodes));
  };
  const std::vector<NodeName> fallen =
      nodes_where(explanation, [](const auto& part) { return part.fallback; });
  const std::vector<NodeName> plain =
      nodes_where(explanation, [](const auto& part) { return part.reference; });
  std::string text = placement_line(explanation) + mention("These fell back to the CPU", fallen) +
                     mention("These run on the plain evaluators, which are slow", plain);
  if (!text.empty() && fallen.empty() && plain.empty()) {
    text += "Nothing fell back, and nothing is left to the slow, plain evaluators.\n";
  }
  if (!explanation.unplaced.empty()) {
    text += "Part of the model is placed only at its first run.\n";
  }
  if (!explanation.transfers.empty()) {
    std::optional<double> bytes = 0;
    for (const Explanation::Transfer& transfer : explanation.transfers) {
      bytes = bytes && transfer.bytes ? std::optional(*bytes + *transfer.bytes) : std::nullopt;
    }
    text += fmt::format("Data moves to or from a device in {}{}.\n",
                        count_of(explanation.transfers.size(), "transfer"),
                        bytes ? fmt::format(", {} in all", with_prefix(*bytes, "B")) : "");
  }
  return text.empty() ? "" : text + '\n';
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

/// Kernels that fuse the same ops are told once, the most frequent first.
std::string fusions_text(const std::vector<Explanation::Fusion>& fusions) {
  std::map<std::string, int> counts;
  for (const auto& [device, scope, kernel, nodes] : fusions) {
    std::vector<std::string> ops;
    std::ranges::transform(nodes, std::back_inserter(ops), &NodeName::op);
    const std::string parts =
        ops.size() > max_listed_nodes ? count_of(ops.size(), "node") : join(ops, " + ");
    ++counts[fmt::format("{}: {} as {}", device, parts, kernel)];
  }
  std::vector<std::pair<std::string, int>> kinds(counts.begin(), counts.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second; });
  std::string text = kinds.empty() ? "" : "\nFused\n";
  for (const auto& [kind, count] : std::span(kinds).first(std::min(kinds.size(), max_entries))) {
    text += fmt::format("  {:>3} x {}\n", count, kind);
  }
  return text + rest_line(kinds.size());
}

std::string transfers_text(std::span<const Explanation::Transfer> transfers) {
  std::string text = transfers.empty() ? "" : "\nTransfers\n";
  for (const auto& transfer : transfers.first(std::min(transfers.size(), max_entries))) {
    text += fmt::format("  {} -> {}: '{}', {}{}{}\n", transfer.source, transfer.destination,
                        transfer.value, transfer.type,
                        transfer.bytes ? ", " + count_of(*transfer.bytes, "byte") : "",
                        in_scope(transfer.scope));
  }
  return text + rest_line(transfers.size());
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
  std::string text = overview_text(explanation) + "Devices\n";
  for (const Explanation::Device& device : explanation.devices) {
    text += fmt::format("  {}: {}\n", device.name, device.description);
  }
  return text + partitions_text(explanation) + transfers_text(explanation.transfers) +
         refusals_text(explanation.refusals) + fusions_text(explanation.fusions);
}

}  // namespace offramp
