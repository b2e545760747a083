#pragma once

#include "device/disk_cache.hpp"
#include "toolkits/gpu/shader/kernel.hpp"

namespace offramp::shader {

/// Chooses a route for each step. It remembers what it has timed, in memory and on disk. One thread
/// uses it at a time.
class Tuner {
 public:
  explicit Tuner(Gpu& gpu) : gpu_(&gpu), machine_(gpu.identity()) {}

  /// A step that has never been timed is timed if `may_time`, and otherwise takes its first route.
  std::vector<Choice> choose(const Plan& plan, const gpu::PortSizes& ports, bool may_time);

 private:
  /// The steps to time, by key.
  using UntunedSteps = std::map<std::string, const Step*>;

  std::optional<std::size_t> recall(const std::string& key);
  void decide(const UntunedSteps& untuned, const Plan& plan, const gpu::PortSizes& ports);

  Gpu* gpu_;
  std::string machine_;
  device::DiskCache cache_{"shader-routes"};
  std::map<std::string, std::size_t> routes_;
};

}  // namespace offramp::shader
