#include <nlohmann/json.hpp>

#include "offramp/quantize.hpp"
#include "support/format.hpp"
#include "support/table.hpp"

namespace offramp {
namespace {

std::string percent(double share) {
  return fmt::format("{:.3g}%", 100 * share);
}

std::string summary(const QuantizeReport& report) {
  const auto bytes = [](std::int64_t count) { return with_prefix(count, "B"); };
  std::vector<Row> rows = {{"", "float", "int8", ""},
                           {"size", bytes(report.float_bytes), bytes(report.quantized_bytes)}};
  rows.back().push_back(
      report.float_bytes == 0 ? "" : percent(1.0 * report.quantized_bytes / report.float_bytes));
  if (report.float_seconds && report.quantized_seconds) {
    rows.push_back({"time", fmt::format("{:.3f} ms", 1e3 * *report.float_seconds),
                    fmt::format("{:.3f} ms", 1e3 * *report.quantized_seconds),
                    percent(*report.quantized_seconds / *report.float_seconds)});
  }
  if (report.error) {
    rows.push_back({"output error", "", percent(*report.error), ""});
  }
  return format_table(rows, "lrrr");
}

/// Those that stayed in float, and the worst few of the rest.
std::string worst_layers(const QuantizeReport& report) {
  constexpr int shown = 5;
  std::vector<Row> rows = {
      {"layers that lose most", "op", report.samples > 0 ? "own error" : "weights' error", ""}};
  int quantized = 0;
  for (const QuantizeReport::Layer& layer : report.layers) {
    quantized += layer.quantized ? 1 : 0;
    if (quantized <= shown) {
      rows.push_back({layer.node.name, layer.node.op, percent(layer.error),
                      layer.quantized ? "" : "left in float"});
    }
  }
  return fmt::format("{}\nQuantised {} of {} layers, with {} sample{}.\n",
                     format_table(rows, "llrl"), quantized, report.layers.size(), report.samples,
                     report.samples == 1 ? "" : "s");
}

std::string skipped_files(const QuantizeReport& report) {
  constexpr std::size_t shown = 5;
  const std::size_t count = report.skipped.size();
  if (count == 0) {
    return "";
  }
  const std::vector<std::string> first(
      report.skipped.begin(),
      report.skipped.begin() + static_cast<std::ptrdiff_t>(std::min(count, shown)));
  return fmt::format("Skipped what is neither an image nor a .npz or .npy file: {}{}\n",
                     join(first), count > shown ? fmt::format(", and {} more", count - shown) : "");
}

}  // namespace

std::string to_string(const QuantizeReport& report) {
  return summary(report) + '\n' + worst_layers(report) + skipped_files(report);
}

std::string to_json(const QuantizeReport& report) {
  using Json = nlohmann::ordered_json;
  const auto or_null = [](const std::optional<double>& value) {
    return value ? Json(*value) : Json();
  };
  Json layers = Json::array();
  for (const QuantizeReport::Layer& layer : report.layers) {
    layers.push_back({{"node", {{"name", layer.node.name}, {"op", layer.node.op}}},
                      {"error", layer.error},
                      {"quantized", layer.quantized}});
  }
  const Json json = {{"samples", report.samples},
                     {"float_bytes", report.float_bytes},
                     {"quantized_bytes", report.quantized_bytes},
                     {"float_seconds", or_null(report.float_seconds)},
                     {"quantized_seconds", or_null(report.quantized_seconds)},
                     {"error", or_null(report.error)},
                     {"layers", layers},
                     {"skipped", report.skipped}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace offramp
