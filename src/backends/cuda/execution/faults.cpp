#include "backends/cuda/execution/faults.hpp"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "kernelgen/kernel.hpp"
#include "support/fail.hpp"

namespace offramp::cuda {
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

int fault_site(const std::string& place) {
  const std::scoped_lock lock(sites().mutex);
  std::vector<std::string>& places = sites().places;
  const auto site = std::ranges::find(places, place) - places.begin();
  if (site == std::ssize(places)) {
    places.push_back(place);
  }
  return static_cast<int>(site);
}

void throw_if_faulted(FaultRecord& record) {
  if (record.kind == 0) {
    return;
  }
  const FaultRecord fault = std::exchange(record, {});
  if (static_cast<kernelgen::Fault>(fault.kind) == kernelgen::Fault::DivisionByZero) {
    fail<InputError>("{}: integer division by zero", place_of(fault.site));
  }
  fail<InputError>("{}: index {} is out of range for an axis of size {}", place_of(fault.site),
                   fault.found, fault.limit);
}

}  // namespace offramp::cuda
