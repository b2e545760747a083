// Inspections and verifications as tables.

#include <algorithm>
#include <cmath>

#include "offramp/tools.hpp"
#include "support/format.hpp"
#include "support/table.hpp"
#include "tools/analysis/names.hpp"

namespace offramp {
namespace {

std::string type_text(const ValueInfo& info) {
  std::vector<std::string> sizes;
  for (const Dimension& size : info.shape.value_or(std::vector<Dimension>())) {
    sizes.push_back(std::visit([](const auto& it) { return fmt::format("{}", it); }, size));
  }
  std::string text = info.dtype == DType::Undefined ? "" : std::string(to_string(info.dtype));
  text += info.shape ? bracketed(sizes) : "[?]";
  if (info.quantization) {
    text += fmt::format(", scale {:.6g}, zero point {}", info.quantization->scale,
                        info.quantization->zero_point);
  }
  return info.kind == Value::Kind::Tensor ? text : fmt::format("{} of {}", info.kind, text);
}

/// Blank for nothing.
std::string amount_text(const std::optional<double>& amount, std::string_view unit) {
  if (!amount) {
    return "?";
  }
  return *amount == 0 ? "" : with_prefix(*amount, unit);
}

std::string nodes_table(const Inspection& inspection) {
  std::vector<Row> rows = {{"node", "op", "outputs", "arithmetic", "weights"}};
  for (const Inspection::Node& node : inspection.nodes) {
    std::vector<std::string> types;
    std::ranges::transform(node.outputs, std::back_inserter(types), type_text);
    rows.push_back({analysis::shortened(node.node.name), node.node.op, join(types),
                    amount_text(node.flops, "FLOP"),
                    amount_text(static_cast<double>(node.weight_bytes), "B")});
  }
  return format_table(rows, "lllrr");
}

std::string op_counts_text(const Inspection& inspection) {
  std::vector<std::pair<std::string, std::int64_t>> counts(inspection.op_counts.begin(),
                                                           inspection.op_counts.end());
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, op));
  }
  return fmt::format("{}: {}", inspection.nodes.size(), join(parts));
}

std::string difference_text(const Verification::Comparison& result) {
  if (result.non_finite) {
    return "NaN or infinity where the reference has a number";
  }
  return std::isinf(result.error) ? "a different shape, integer, string or non-finite value"
                                  : fmt::format("error {:.2e}", result.error);
}

}  // namespace

std::string to_string(const Inspection& inspection) {
  std::vector<Row> summary;
  summary.reserve(inspection.inputs.size() + inspection.outputs.size());
  for (const ValueInfo& input : inspection.inputs) {
    summary.push_back({"input", fmt::format("'{}': {}", input.name, type_text(input))});
  }
  for (const ValueInfo& output : inspection.outputs) {
    summary.push_back({"output", fmt::format("'{}': {}", output.name, type_text(output))});
  }
  const auto total = [](const std::optional<double>& amount, std::string_view unit) {
    return amount ? with_prefix(*amount, unit)
                  : "depends on the data, or on shapes that were not given";
  };
  summary.insert(summary.end(),
                 {{"nodes", op_counts_text(inspection)},
                  {"arithmetic", total(inspection.flops, "FLOP")},
                  {"weights", total(static_cast<double>(inspection.weight_bytes), "B")},
                  {"peak activations", total(inspection.peak_activation_bytes, "B")}});
  return nodes_table(inspection) + '\n' + format_table(summary, "ll");
}

std::string to_string(const Verification& verification) {
  std::vector<Row> rows;
  rows.reserve(verification.outputs.size());
  for (const Verification::Comparison& output : verification.outputs) {
    rows.push_back({output.error > verification.tolerance ? "DIFFERS" : "ok",
                    fmt::format("'{}'", output.value), difference_text(output)});
  }
  std::string text = format_table(rows, "lll");
  text += fmt::format("\n{} the reference, within {:g} of each value's largest magnitude.\n",
                      verification.passed ? "It agrees with" : "It does not agree with",
                      verification.tolerance);
  if (const auto& fault = verification.fault) {
    text += fmt::format("The first node that differs is '{}' ({}), on {}: '{}' has {}.\n",
                        fault->node.name, fault->node.op, fault->device, fault->result.value,
                        difference_text(fault->result));
  }
  return text;
}

}  // namespace offramp
