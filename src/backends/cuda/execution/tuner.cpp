#include "backends/cuda/execution/tuner.hpp"

#include <algorithm>
#include <limits>

#include "backends/cuda/nvidia/nvrtc.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace offramp::cuda {
namespace {

constexpr std::size_t algorithms_to_time = 6;
constexpr double never = std::numeric_limits<double>::infinity();

/// Times launches on memory of its own, as they will run: back to back in a graph.
class Stopwatch {
 public:
  Stopwatch(Gpu& gpu, Stream& stream, const Plan& plan, const PortSizes& ports,
            std::size_t workspace_bytes)
      : gpu_(&gpu), stream_(&stream), start_(gpu.create_event(true)), end_(gpu.create_event(true)) {
    for (const std::size_t bytes : ports.inputs) {
      inputs_.push_back(allocate(bytes));
    }
    for (const std::size_t bytes : ports.outputs) {
      outputs_.push_back(allocate(bytes));
    }
    arguments_ = {inputs_, outputs_, allocate(workspace_offset(plan) + workspace_bytes)};
    run_.emplace(stream, plan, arguments_);
  }

  /// In milliseconds. Gives up early on launches that cannot beat `best`.
  double time(const Launches& launches, double best) {
    const auto once = [&] { launches.enqueue(*run_); };
    once();
    const double rough = measure(once);
    constexpr double launch_overhead = 0.05;
    if (rough > (2 * best) + launch_overhead) {
      return rough;
    }
    const int repeats = std::clamp(static_cast<int>(0.5 / rough), 2, 16);
    const Owned<CUgraphExec> graph = stream_->capture([&] {
      for (int i = 0; i < repeats; ++i) {
        once();
      }
    });
    double fastest = never;
    for (int round = 0; round < 4; ++round) {
      stream_->launch(graph);  // Keeps the GPU busy while the host enqueues what is timed.
      fastest = std::min(fastest, measure([&] { stream_->launch(graph); }) / repeats);
    }
    return fastest;
  }

 private:
  device::Region allocate(std::size_t bytes) {
    // Zeros would run faster than real data. This byte makes a small number of every float type.
    constexpr unsigned char filler = 0x2b;
    const Buffer& buffer = *buffers_.emplace_back(gpu_->allocate(bytes));
    check(driver().cuMemsetD8Async(device_pointer(buffer.address()), filler, bytes,
                                   stream_->handle()),
          "fill memory");
    return {&buffer};
  }

  double measure(const std::function<void()>& enqueue) {
    check(driver().cuEventRecord(start_.get(), stream_->handle()), "time a kernel");
    enqueue();
    check(driver().cuEventRecord(end_.get(), stream_->handle()), "time a kernel");
    check(driver().cuEventSynchronize(end_.get()), "time a kernel");
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "time a kernel");
    return std::max(milliseconds, 1e-4F);
  }

  Gpu* gpu_;
  Stream* stream_;
  Owned<CUevent> start_;
  Owned<CUevent> end_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::vector<device::Region> inputs_;
  std::vector<device::Region> outputs_;
  device::Arguments arguments_;
  std::optional<Run> run_;
};

std::string key_of(const Step& step) {
  if (!step.is_worth_timing || step.routes.size() < 2) {
    return {};
  }
  std::string key = step.name;
  for (const Route& route : step.routes) {
    key += "|" + route.name;
  }
  for (const Call& call : step.routes.front().calls()) {
    key += signature(call);
  }
  return key;
}

}  // namespace

Tuner::Tuner(Gpu& gpu)
    : gpu_(&gpu),
      stream_(gpu),
      modules_(gpu),
      cache_(fmt::format("{} {} driver {} cuBLASLt {} cuDNN {} {}", gpu.model(),
                         gpu.architecture().multiprocessors, driver().version, blas_version(),
                         dnn_version(),
                         fingerprint(compiler_signature(gpu.architecture().version)).low)) {}

std::vector<Tuner::Candidate> Tuner::candidates_of(const Step& step) {
  std::vector<Candidate> candidates;
  for (std::size_t route = 0; route < step.routes.size(); ++route) {
    if (step.routes[route].is_last_resort && !candidates.empty()) {
      continue;
    }
    std::size_t algorithm = 0;
    for (Launches& launches :
         Launches::prepare(step, step.routes[route], algorithms_to_time, modules_, stream_)) {
      candidates.push_back({{route, algorithm++}, std::move(launches)});
    }
  }
  return candidates;
}

std::vector<gpu::Choice> Tuner::fastest(std::span<const std::size_t> steps, const Plan& plan,
                                        const PortSizes& ports) {
  std::vector<std::vector<Candidate>> untuned;
  for (const std::size_t step : steps) {
    untuned.push_back(candidates_of(plan.steps[step]));
  }
  modules_.build();
  std::size_t workspace_bytes = 0;
  for (const std::vector<Candidate>& candidates : untuned) {
    for (const Candidate& candidate : candidates) {
      workspace_bytes = std::max(workspace_bytes, candidate.launches.workspace_bytes());
    }
  }
  Stopwatch stopwatch(*gpu_, stream_, plan, ports, workspace_bytes);
  std::vector<Choice> winners;
  for (const std::vector<Candidate>& candidates : untuned) {
    double best = never;
    Choice& winner = winners.emplace_back();
    for (const auto& [choice, launches] : candidates) {
      double milliseconds = never;
      try {
        milliseconds = stopwatch.time(launches, best);
      } catch (const DeviceError& error) {
        // A library may turn down what it offered. If the GPU itself has failed, this throws.
        check(driver().cuStreamSynchronize(stream_.handle()), "run " + launches.info().kernel);
        log(LogLevel::Debug, error.what());
      }
      if (log_enabled(LogLevel::Debug)) {
        log(LogLevel::Debug, fmt::format("timed {} ({}): {:.2f} us", launches.info().kernel,
                                         choice.algorithm, milliseconds * 1000));
      }
      if (milliseconds < best) {
        best = milliseconds;
        winner = choice;
      }
    }
  }
  return winners;
}

Launches Tuner::prepare(const Step& step, Choice choice) {
  for (std::size_t tried = 0; tried < step.routes.size(); ++tried) {
    const Route& route = step.routes[(choice.route + tried) % step.routes.size()];
    std::vector<Launches> variants =
        Launches::prepare(step, route, tried == 0 ? choice.algorithm + 1 : 1, modules_, stream_);
    if (!variants.empty()) {
      return std::move(variants.back());
    }
  }
  fail<device::CompileError>("no CUDA kernel can run {}", step.name);
}

std::vector<Launches> Tuner::choose(const Plan& plan, const PortSizes& ports, bool may_time) {
  std::vector<std::string> keys(plan.steps.size());
  std::ranges::transform(plan.steps, keys.begin(), key_of);
  const std::vector<Choice> choices = cache_.choose(
      keys, may_time,
      [&](std::span<const std::size_t> steps) { return fastest(steps, plan, ports); });
  std::vector<Launches> chosen;
  chosen.reserve(choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i) {
    chosen.push_back(prepare(plan.steps[i], choices[i]));
  }
  modules_.build();
  return chosen;
}

std::vector<Launches> Tuner::force(const Plan& plan, std::size_t route) {
  std::vector<Launches> chosen;
  chosen.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    chosen.push_back(prepare(step, {.route = std::min(route, step.routes.size() - 1)}));
  }
  modules_.build();
  return chosen;
}

}  // namespace offramp::cuda
