#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/cuda/execution/launches.hpp"

namespace offramp::cuda {

/// The bytes of a partition's inputs and outputs at one shape.
using gpu::PortSizes;

/// Chooses a route for each step. It remembers what it has timed, in memory and on disk.
/// One thread uses it at a time, with the context current.
class Tuner {
 public:
  explicit Tuner(Gpu& gpu);

  /// Steps that have never been timed are timed now if `may_time`, and else take their first route.
  std::vector<Launches> choose(const Plan& plan, const PortSizes& ports, bool may_time);
  /// Takes for each step its route number `route`, or its last, so that tests can reach them all.
  std::vector<Launches> force(const Plan& plan, std::size_t route);

 private:
  struct Choice {
    std::size_t route = 0;
    /// Among those of the route's library.
    std::size_t algorithm = 0;
  };
  struct Candidate {
    Choice choice;
    Launches launches;
  };
  /// By the key of their step.
  using UntunedSteps = std::unordered_map<std::string, std::vector<Candidate>>;

  std::string key_of(const Step& step) const;
  std::optional<Choice> recall(const std::string& key);
  std::vector<Candidate> candidates_of(const Step& step);
  void decide(const UntunedSteps& untuned, const Plan& plan, const PortSizes& ports);
  /// The choice, or the next route that works.
  Launches prepare(const Step& step, Choice choice);

  Gpu* gpu_;
  Stream stream_;
  Modules modules_;
  device::DiskCache cache_{"cuda-choices"};
  /// What the fastest route depends on, apart from the step.
  std::string machine_;
  std::unordered_map<std::string, Choice> choices_;
};

}  // namespace offramp::cuda
