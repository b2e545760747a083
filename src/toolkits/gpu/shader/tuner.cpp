#include "toolkits/gpu/shader/tuner.hpp"

#include <algorithm>
#include <array>

#include "support/fail.hpp"
#include "support/log.hpp"

namespace offramp::shader {
namespace {

constexpr int rounds = 9;

/// Times steps on memory of its own.
class Stopwatch {
 public:
  Stopwatch(Gpu& gpu, const Plan& plan, const gpu::PortSizes& ports)
      : gpu_(&gpu), plan_(&plan), queue_(gpu.create_queue()) {
    for (const std::size_t bytes : ports.inputs) {
      inputs_.push_back(allocate(bytes));
    }
    for (const std::size_t bytes : ports.outputs) {
      outputs_.push_back(allocate(bytes));
    }
    arguments_ = {inputs_, outputs_, allocate(plan.layout.scratch_bytes())};
  }

  /// The median seconds of each. They take turns, so that none finds its code in the caches, and
  /// all meet the same clocks.
  std::vector<double> time(std::span<const CompiledStep> candidates) {
    for (const CompiledStep& candidate : candidates) {
      warm_up(candidate);
    }
    std::vector<Dispatch> dispatches;
    for (int round = 0; round < rounds; ++round) {
      for (const CompiledStep& candidate : candidates) {
        dispatches.push_back(candidate.dispatch(*plan_, arguments_, *queue_));
      }
    }
    const std::vector<double> all = queue_->time(dispatches);
    std::vector<double> medians;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      std::array<double, rounds> own{};
      for (int round = 0; round < rounds; ++round) {
        own[round] = all[(round * candidates.size()) + i];
      }
      std::ranges::sort(own);
      medians.push_back(own[rounds / 2]);
    }
    return medians;
  }

 private:
  /// It runs alone, so that a failure can name it.
  void warm_up(const CompiledStep& candidate) {
    try {
      queue_->time(std::vector{candidate.dispatch(*plan_, arguments_, *queue_)});
    } catch (const DeviceError&) {
      rethrow_with_context(fmt::format("timing {} with the sizes {}", candidate.info.kernel,
                                       bracketed(candidate.launch.scalars)));
    }
  }

  Region allocate(std::size_t bytes) {
    // Zeros would run faster than real data. This byte makes a small number of every float type.
    const std::vector<std::byte> filler(bytes, std::byte{0x2b});
    const Region region{buffers_.emplace_back(gpu_->allocate(bytes)).get()};
    queue_->upload(filler.data(), region, bytes);
    queue_->wait(queue_->record());
    return region;
  }

  Gpu* gpu_;
  const Plan* plan_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::unique_ptr<Queue> queue_;
  std::vector<Region> inputs_;
  std::vector<Region> outputs_;
  device::Arguments arguments_;
};

/// Equal for steps that do the same work on different memory.
std::string key_of(const Step& step) {
  if (step.routes.size() < 2) {
    return {};
  }
  const Launch launch = step.routes.front().launch();
  std::string text = fmt::format("{} {}", launch.shader.key(), bracketed(launch.scalars));
  for (const Route& route : step.routes) {
    text += "|" + route.name;
  }
  const Fingerprint key = fingerprint(text);
  return fmt::format(" {:x} {:x}", key.low, key.high);
}

std::vector<gpu::Choice> fastest(Gpu& gpu, std::span<const std::size_t> steps, const Plan& plan,
                                 const gpu::PortSizes& ports) {
  std::vector<StepRoute> candidates;
  for (const std::size_t step : steps) {
    for (std::size_t route = 0; route < plan.steps[step].routes.size(); ++route) {
      candidates.emplace_back(&plan.steps[step], route);
    }
  }
  const std::vector<CompiledStep> compiled = compile_steps(gpu, candidates);
  std::span<const CompiledStep> rest = compiled;
  Stopwatch stopwatch(gpu, plan, ports);
  std::vector<gpu::Choice> winners;
  for (const std::size_t step : steps) {
    const std::vector<double> seconds = stopwatch.time(rest.first(plan.steps[step].routes.size()));
    for (std::size_t i = 0; i < seconds.size() && log_enabled(LogLevel::Debug); ++i) {
      log(LogLevel::Debug, fmt::format("timed {} in {} workgroups: {:.2f} us", rest[i].info.kernel,
                                       rest[i].launch.workgroups, seconds[i] * 1e6));
    }
    winners.push_back(
        {static_cast<std::size_t>(std::ranges::min_element(seconds) - seconds.begin())});
    rest = rest.subspan(seconds.size());
  }
  return winners;
}

}  // namespace

std::vector<StepRoute> Tuner::choose(const Plan& plan, const gpu::PortSizes& ports, bool may_time) {
  std::vector<std::string> keys(plan.steps.size());
  std::ranges::transform(plan.steps, keys.begin(), key_of);
  const std::vector<gpu::Choice> choices = cache_.choose(
      keys, may_time,
      [&](std::span<const std::size_t> steps) { return fastest(*gpu_, steps, plan, ports); });
  std::vector<StepRoute> routes;
  routes.reserve(choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i) {
    routes.emplace_back(&plan.steps[i],
                        std::min(choices[i].route, plan.steps[i].routes.size() - 1));
  }
  return routes;
}

}  // namespace offramp::shader
