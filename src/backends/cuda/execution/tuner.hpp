#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/cuda/execution/launches.hpp"
#include "toolkits/gpu/host/tuning.hpp"

namespace offramp::cuda {

/// The bytes of a partition's inputs and outputs at one shape.
using gpu::PortSizes;

/// Chooses a route for each step. One thread uses it at a time, with the context current.
class Tuner {
 public:
  explicit Tuner(Gpu& gpu);

  /// Steps that have never been timed are timed now if `may_time`, and else take their first route.
  std::vector<Launches> choose(const Plan& plan, const PortSizes& ports, bool may_time);
  /// Takes for each step its route number `route`, or its last, so that tests can reach them all.
  std::vector<Launches> force(const Plan& plan, std::size_t route);

 private:
  using Choice = gpu::Choice;
  struct Candidate {
    Choice choice;
    Launches launches;
  };

  std::vector<Candidate> candidates_of(const Step& step);
  std::vector<Choice> fastest(std::span<const std::size_t> steps, const Plan& plan,
                              const PortSizes& ports);
  /// The choice, or the next route that works.
  Launches prepare(const Step& step, Choice choice);

  Gpu* gpu_;
  Stream stream_;
  Modules modules_;
  gpu::TuningCache cache_;
};

}  // namespace offramp::cuda
