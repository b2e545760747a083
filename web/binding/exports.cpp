// What web/src/engine.ts calls. Each function takes a request and gives a reply, both JSON; the
// reply stays valid until that function's next call. An instance holds one model.

#include "api/options/table.hpp"
#include "api/source.hpp"
#include "binding/values.hpp"
#include "offramp/offramp.hpp"
#include "support/fail.hpp"
#include "tensor/storage.hpp"
#include "tools/analysis/report_json.hpp"

namespace offramp::web {
namespace {

std::optional<Model> model;
std::map<int, Session> sessions;
/// JavaScript reads them after `run` has returned.
NamedValues last_outputs;

Json list_devices(const Json& /*request*/) {
  Json all = Json::array();
  for (const DeviceInfo& device : devices()) {
    all.push_back(
        {{"name", device.name}, {"available", device.available}, {"reason", device.reason}});
  }
  return all;
}

std::shared_ptr<Buffer> file_from(const Json& json) {
  return Storage::buffer(value_from(json).tensor());
}

/// JavaScript leaves the files in memory for good.
Json load_model(const Json& request) {
  formats::ExternalFiles external;
  for (const auto& file : request["external_data"].items()) {
    external[file.key()] = file_from(file.value());
  }
  Options options;
  read_options(request["options"], {"external_data"}, options);
  if (options.threads > 1) {
    fail<InputError>("threads: the browser build runs on 1, found {}", options.threads);
  }
  options.threads = 1;
  model = load_in_place(file_from(request["file"]), external, options);
  return {{"inputs", Json::parse(analysis::to_json(model->inputs()))},
          {"outputs", Json::parse(analysis::to_json(model->outputs()))},
          {"metadata", model->metadata()}};
}

NamedValues values_from(const Json& members) {
  NamedValues values;
  for (const auto& input : members.items()) {
    try {
      values.set(input.key(), value_from(input.value()));
    } catch (const Error& error) {
      fail<InputError>("input '{}': {}", input.key(), error.what());
    }
  }
  return values;
}

Json hand_over(const std::function<NamedValues()>& make) {
  last_outputs = {};
  last_outputs = make();
  Json outputs = Json::object();
  for (const auto& [name, value] : last_outputs) {
    outputs[name] = to_json(value);
  }
  return outputs;
}

Json run_model(const Json& request) {
  return hand_over([&] { return model->run(values_from(request["values"])); });
}

/// JavaScript numbers the sessions, and names one of a session's methods.
Json use_session(const Json& request) {
  const int id = request["id"];
  const std::string method = request["method"];
  const Json& argument = request.contains("argument") ? request["argument"] : Json();
  if (method == "start") {
    sessions.emplace(id, model->session(argument.get<std::map<std::string, std::string>>()));
    return {};
  }
  if (method == "dispose") {
    sessions.erase(id);
    return {};
  }
  if (!sessions.contains(id)) {
    throw InputError("the session has been disposed of");
  }
  Session& session = sessions.at(id);
  if (method == "run") {
    return hand_over([&] { return session.run(values_from(request["values"]), {}, argument); });
  }
  if (method == "get_state") {
    return hand_over([&] { return session.get_state(); });
  }
  if (method == "set_state") {
    session.set_state(values_from(request["values"]));
  } else if (method == "copy") {
    sessions.emplace(argument, session.copy());
  } else if (method == "rewind") {
    session.rewind(argument);
  } else if (method == "reset") {
    session.reset();
  }
  return {{"length", session.length()}};
}

Json explain_model(const Json& /*request*/) {
  const Explanation explanation = model->explain();
  return {{"fields", Json::parse(to_json(explanation))}, {"text", to_string(explanation)}};
}

Json failure(std::string_view kind, std::string_view message) {
  return {{"error", {{"kind", kind}, {"message", message}}}};
}

Json attempt(Json (*verb)(const Json&), const char* request) {
  try {
    return {{"value", verb(Json::parse(request))}};
  } catch (const ModelError& error) {
    return failure("ModelError", error.what());
  } catch (const InputError& error) {
    return failure("InputError", error.what());
  } catch (const UnsupportedError& error) {
    return failure("UnsupportedError", error.what());
  } catch (const DeviceError& error) {
    return failure("DeviceError", error.what());
  } catch (const std::bad_alloc&) {
    return failure("DeviceError", "out of host memory");
  } catch (const Json::exception& error) {
    return failure("InputError", error.what());
  } catch (const std::exception& error) {
    return failure("Error", error.what());
  }
}

template <Json (*verb)(const Json&)>
const char* answer(const char* request) {
  static std::string reply;
  reply = attempt(verb, request).dump(-1, ' ', false, Json::error_handler_t::replace);
  return reply.c_str();
}

}  // namespace

extern "C" {

const char* offramp_web_devices(const char* request) {
  return answer<list_devices>(request);
}

const char* offramp_web_load(const char* request) {
  return answer<load_model>(request);
}

const char* offramp_web_run(const char* request) {
  return answer<run_model>(request);
}

const char* offramp_web_session(const char* request) {
  return answer<use_session>(request);
}

/// Never suspends.
const char* offramp_web_explain(const char* request) {
  return answer<explain_model>(request);
}

}  // extern "C"

}  // namespace offramp::web
