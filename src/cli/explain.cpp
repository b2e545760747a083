#include "cli/commands.hpp"
#include "cli/print.hpp"
#include "offramp/model.hpp"

namespace offramp::cli {
namespace {

Json explanation_json(const Explanation& explanation) {
  Json json = {{"devices", Json::array()},
               {"partitions", Json::array()},
               {"transfers", Json::array()},
               {"refusals", Json::array()},
               {"unplaced", explanation.unplaced}};
  for (const Explanation::Device& device : explanation.devices) {
    json["devices"].push_back({{"name", device.name}, {"description", device.description}});
  }
  for (const Explanation::Partition& part : explanation.partitions) {
    json["partitions"].push_back({{"device", part.device},
                                  {"scope", part.scope},
                                  {"reference", part.reference},
                                  {"fallback", part.fallback},
                                  {"nodes", to_json(part.nodes)}});
  }
  for (const Explanation::Transfer& transfer : explanation.transfers) {
    json["transfers"].push_back({{"value", transfer.value},
                                 {"scope", transfer.scope},
                                 {"type", transfer.type},
                                 {"source", transfer.source},
                                 {"destination", transfer.destination},
                                 {"bytes", transfer.bytes ? Json(*transfer.bytes) : Json()}});
  }
  for (const Explanation::Refusal& refusal : explanation.refusals) {
    json["refusals"].push_back({{"node", to_json({refusal.node}).front()},
                                {"scope", refusal.scope},
                                {"device", refusal.device},
                                {"reason", refusal.reason}});
  }
  return json;
}

}  // namespace

void explain(const Request& request) {
  Options options = request.options;
  // The warning would only point to this command.
  options.fallback = options.fallback == Fallback::Warn ? Fallback::Allow : options.fallback;
  const Explanation explanation = load(request.model, options).explain();
  if (request.json) {
    print_json(explanation_json(explanation));
  } else {
    print_text(to_string(explanation));
  }
}

}  // namespace offramp::cli
