#include "api/backends.hpp"

#include "backends/cpu/backend.hpp"
#include "device/modules.hpp"
#include "offramp/devices.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp {
namespace {

DeviceInfo probe(const std::string& name) {
  DeviceInfo info;
  info.name = name;
  try {
    const device::Backend& backend = find_backend(name);
    const std::vector<device::Unit> units = backend.units();
    for (const device::Unit& unit : working_units(backend, units, units.size())) {
      info.units.push_back(
          {unit.suffix.empty() ? name : name + ":" + unit.suffix, unit.description});
    }
    info.available = true;
  } catch (const DeviceError& error) {
    info.reason = error.what();
  }
  return info;
}

}  // namespace

const device::Backend& find_backend(const std::string& name) {
  if (name == "cpu") {
    return cpu::backend();
  }
  if (const device::Backend* backend = device::load_module(name)) {
    return *backend;
  }
  if (!contains(module_names, name)) {
    fail<DeviceError>("there is no such back end; expected one of auto, cpu, {}, reference",
                      join(module_names));
  }
  throw DeviceError(name == "webnn" ? "only Offramp's browser build has this back end"
                                    : device::why_missing(name));
}

std::vector<device::Unit> working_units(const device::Backend& backend,
                                        const std::vector<device::Unit>& units, std::size_t most) {
  std::vector<device::Unit> working;
  std::vector<std::string> reasons;
  for (std::size_t i = 0; i < units.size() && working.size() < most; ++i) {
    try {
      backend.check(units[i]);
      working.push_back(units[i]);
    } catch (const DeviceError& error) {
      reasons.emplace_back(error.what());
    }
  }
  if (working.empty()) {
    throw DeviceError(reasons.front());
  }
  return working;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all = {probe("cpu")};
  for (const std::string_view name : module_names) {
    all.push_back(probe(std::string(name)));
  }
  all.push_back({"reference", true, "", {{"reference", "plain evaluators, no rewrites"}}});
  return all;
}

std::string_view version() {
  return OFFRAMP_VERSION;
}

}  // namespace offramp
