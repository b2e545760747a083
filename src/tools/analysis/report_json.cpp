// Every report as JSON. Bytes of a name that are not UTF-8 become U+FFFD, and a figure that is
// unknown or infinite becomes null.

#include "tools/analysis/report_json.hpp"

#include <nlohmann/json.hpp>

#include "offramp/tools.hpp"

namespace offramp {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Item, class Convert>
Json list_of(const std::vector<Item>& items, const Convert& convert) {
  Json list = Json::array();
  for (const Item& item : items) {
    list.push_back(convert(item));
  }
  return list;
}

Json node_json(const NodeName& node) {
  return {{"name", node.name}, {"op", node.op}};
}

Json value_json(const ValueInfo& info) {
  const auto size_json = [](const Dimension& size) {
    return std::visit([](const auto& it) { return Json(it); }, size);
  };
  const std::optional<Quantization>& steps = info.quantization;
  return {{"name", info.name},
          {"dtype", to_string(info.dtype)},
          {"shape", info.shape ? list_of(*info.shape, size_json) : Json()},
          {"kind", to_string(info.kind)},
          {"optional", info.optional},
          {"quantization",
           steps ? Json{{"scale", steps->scale}, {"zero_point", steps->zero_point}} : Json()}};
}

Json comparison_json(const Verification::Comparison& it) {
  return {{"value", it.value}, {"error", it.error}, {"non_finite", it.non_finite}};
}

Json step_json(const StepTime& step) {
  return {{"device", step.device},
          {"kernel", step.kernel},
          {"nodes", list_of(step.nodes, node_json)},
          {"ms", step.seconds * 1e3},
          {"flops", step.flops},
          {"bytes", step.bytes}};
}

}  // namespace

std::string analysis::valid_utf8(const std::string& text) {
  return Json::parse(dump(text)).get<std::string>();
}

std::string analysis::to_json(const std::vector<ValueInfo>& values) {
  return dump(list_of(values, value_json));
}

std::string to_json(const Explanation& explanation) {
  const auto device = [](const Explanation::Device& it) -> Json {
    return {{"name", it.name}, {"description", it.description}};
  };
  const auto partition = [](const Explanation::Partition& it) -> Json {
    return {{"device", it.device},
            {"scope", it.scope},
            {"reference", it.reference},
            {"fallback", it.fallback},
            {"nodes", list_of(it.nodes, node_json)}};
  };
  const auto transfer = [](const Explanation::Transfer& it) -> Json {
    return {{"value", it.value},
            {"scope", it.scope},
            {"type", it.type},
            {"source", it.source},
            {"destination", it.destination},
            {"bytes", or_null(it.bytes)}};
  };
  const auto refusal = [](const Explanation::Refusal& it) -> Json {
    return {{"node", node_json(it.node)},
            {"scope", it.scope},
            {"device", it.device},
            {"reason", it.reason}};
  };
  const auto fusion = [](const Explanation::Fusion& it) -> Json {
    return {{"device", it.device},
            {"scope", it.scope},
            {"kernel", it.kernel},
            {"nodes", list_of(it.nodes, node_json)}};
  };
  const auto node = [](const Explanation::Node& it) -> Json {
    return {{"node", node_json(it.node)},
            {"inputs", it.inputs},
            {"outputs", it.outputs},
            {"types", it.types}};
  };
  return dump({{"devices", list_of(explanation.devices, device)},
               {"partitions", list_of(explanation.partitions, partition)},
               {"transfers", list_of(explanation.transfers, transfer)},
               {"refusals", list_of(explanation.refusals, refusal)},
               {"unplaced", explanation.unplaced},
               {"fusions", list_of(explanation.fusions, fusion)},
               {"graph", list_of(explanation.graph, node)},
               {"on_host", list_of(explanation.on_host, node_json)}});
}

std::string to_json(const Profile& profile) {
  double total = 0;
  for (const StepTime& step : profile.steps) {
    total += step.seconds;
  }
  return dump({{"steps", list_of(profile.steps, step_json)},
               {"total_ms", total * 1e3},
               {"run_ms", profile.run_seconds * 1e3}});
}

/// Chrome's trace events, which Perfetto opens: a track per device, with the steps end to end.
std::string to_trace(const Profile& profile) {
  Json events = Json::array();
  std::map<std::string, std::size_t> tracks;
  // In whole nanoseconds, as Perfetto counts: rounding must not make two steps overlap.
  std::int64_t now = 0;
  for (const StepTime& step : profile.steps) {
    const auto [track, is_new] = tracks.emplace(step.device, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"ph", "M"},
                        {"name", "thread_name"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", step.device}}}});
    }
    const std::int64_t duration = std::llround(step.seconds * 1e9);
    events.push_back({{"ph", "X"},
                      {"name", step.nodes.empty() ? step.kernel : step.nodes.front().name},
                      {"cat", step.kernel},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", static_cast<double>(now) / 1e3},
                      {"dur", static_cast<double>(duration) / 1e3},
                      {"args", step_json(step)}});
    now += duration + 1;
  }
  return dump({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

std::string to_json(const Inspection& inspection) {
  const auto node = [](const Inspection::Node& it) -> Json {
    return {{"node", node_json(it.node)},
            {"outputs", list_of(it.outputs, value_json)},
            {"flops", or_null(it.flops)},
            {"weight_bytes", it.weight_bytes}};
  };
  return dump({{"inputs", list_of(inspection.inputs, value_json)},
               {"outputs", list_of(inspection.outputs, value_json)},
               {"nodes", list_of(inspection.nodes, node)},
               {"op_counts", inspection.op_counts},
               {"flops", or_null(inspection.flops)},
               {"weight_bytes", inspection.weight_bytes},
               {"peak_activation_bytes", or_null(inspection.peak_activation_bytes)}});
}

std::string to_json(const Verification& verification) {
  const std::optional<Verification::Fault>& fault = verification.fault;
  return dump({{"passed", verification.passed},
               {"tolerance", verification.tolerance},
               {"outputs", list_of(verification.outputs, comparison_json)},
               {"fault", fault ? Json{{"node", node_json(fault->node)},
                                      {"device", fault->device},
                                      {"result", comparison_json(fault->result)}}
                               : Json()}});
}

}  // namespace offramp
