#include "toolkits/gpu/host/faults.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "support/fail.hpp"
#include "toolkits/gpu/loop_ir/kernel.hpp"

namespace offramp::gpu {
namespace {

/// Shared by all models, because a stream may outlive the kernel that faulted on it.
struct Sites {
  std::mutex mutex;
  std::vector<std::string> places;
};

Sites& sites() {
  static Sites shared;
  return shared;
}

std::string place_of(int site) {
  const std::scoped_lock lock(sites().mutex);
  return sites().places.at(site);
}

}  // namespace

std::string describe_place(const std::string& step, const ir::Sources& sources) {
  std::vector<std::string> all;
  std::vector<std::string> suspects;
  for (const auto& [name, op_type] : sources) {
    all.push_back(fmt::format("node '{}' ({})", name, op_type));
    if (op_type.starts_with("Gather") || op_type.starts_with("Scatter") || op_type == "Div" ||
        op_type == "Mod") {
      suspects.push_back(all.back());
    }
  }
  return all.empty() ? step : join(suspects.empty() ? all : suspects, " or ");
}

int fault_site(const std::string& step, const ir::Sources& sources) {
  const std::string place = describe_place(step, sources);
  const std::scoped_lock lock(sites().mutex);
  std::vector<std::string>& places = sites().places;
  const auto site = std::ranges::find(places, place) - places.begin();
  if (site == std::ssize(places)) {
    places.push_back(place);
  }
  return static_cast<int>(site);
}

void throw_fault(const FaultReport& fault) {
  if (static_cast<Fault>(fault.kind) == Fault::DivisionByZero) {
    fail<InputError>("{}: integer division by zero", place_of(fault.site));
  }
  if (static_cast<Fault>(fault.kind) == Fault::RegionNotFinite) {
    fail<InputError>("{}: region {} is out of range", place_of(fault.site), fault.found);
  }
  fail<InputError>("{}: index {} is out of range for an axis of size {}", place_of(fault.site),
                   fault.found, fault.limit);
}

}  // namespace offramp::gpu
