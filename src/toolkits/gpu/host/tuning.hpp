#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "device/backend.hpp"
#include "device/disk_cache.hpp"

// What to time and what to remember. How a step is timed is each back end's own.

namespace offramp::gpu {

/// The option `tuned_shapes`: for how many shapes of a partition its steps are timed. Timing takes
/// up to seconds, which a model whose shapes keep changing cannot spend on each.
int tuned_shapes(const device::DeviceConfig& config, bool is_hardware);

/// One way to do a step. The default is the most promising.
struct Choice {
  std::size_t route = 0;
  /// Among those of the route's library, if it calls one.
  std::size_t algorithm = 0;

  friend bool operator==(const Choice&, const Choice&) = default;
};

/// The fastest choice for each step that has been timed, in memory and on disk. One thread uses it
/// at a time.
class TuningCache {
 public:
  /// Gives the fastest choice for each of the steps at these positions.
  using Timer = std::function<std::vector<Choice>(std::span<const std::size_t> steps)>;

  /// `machine` is all that the fastest choice depends on, apart from the step.
  explicit TuningCache(std::string machine) : machine_(std::move(machine)) {}

  /// `keys` has one for each step: equal for steps that do the same work, and empty for a step with
  /// nothing to choose. If `may_time`, one call of `time` gets one step for each unknown key.
  std::vector<Choice> choose(const std::vector<std::string>& keys, bool may_time,
                             const Timer& time);

 private:
  std::optional<Choice> recall(const std::string& key);

  std::string machine_;
  device::DiskCache disk_{"gpu-choices"};
  std::unordered_map<std::string, Choice> choices_;
};

}  // namespace offramp::gpu
