#include "toolkits/gpu/host/tuner.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"

namespace offramp::gpu {
namespace {

using Request = StepCompiler::Request;

constexpr std::size_t algorithms_to_time = 6;

/// Calls `work` on all items together, which is fastest, or if that fails on each by itself. An
/// item that fails alone gets `failed`. If all do, the device itself may be at fault, and this
/// throws.
template <class Item, class Result, class Work>
std::vector<Result> sparing_failures(std::span<const Item> items, const Result& failed,
                                     const Work& work) {
  try {
    return work(items);
  } catch (const DeviceError& error) {
    log(LogLevel::Debug, error.what());
  }
  std::vector<Result> results(items.size(), failed);
  std::size_t failures = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    try {
      results[i] = std::move(work(items.subspan(i, 1)).front());
    } catch (const DeviceError& error) {
      if (++failures == items.size()) {
        throw;
      }
      log(LogLevel::Debug, error.what());
    }
  }
  return results;
}

/// Ports and scratch memory to time steps on.
class TrialMemory {
 public:
  TrialMemory(MemorySpace& memory, Queue& queue, const Places& places,
              std::size_t workspace_bytes) {
    // Zeros would run faster than real data. This byte makes a small number of every float type.
    const std::vector<std::byte> filler(std::size_t{1} << 18, std::byte{0x2b});
    const auto allocate = [&](std::size_t bytes) {
      const device::Region start{buffers_.emplace_back(memory.allocate(bytes)).get()};
      queue.upload(filler.data(), start, std::min(bytes, filler.size()));
      for (std::size_t done = filler.size(); done < bytes; done *= 2) {
        queue.copy(start, {start.buffer, done}, std::min(done, bytes - done));
      }
      queue.wait(queue.record());
      return start;
    };
    std::ranges::transform(places.input_bytes, std::back_inserter(inputs_), allocate);
    std::ranges::transform(places.output_bytes, std::back_inserter(outputs_), allocate);
    arguments = {inputs_, outputs_, allocate(places.workspace_offset() + workspace_bytes)};
  }

  device::Arguments arguments;

 private:
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::vector<device::Region> inputs_;
  std::vector<device::Region> outputs_;
};

/// The position of the fastest, and whether all could be timed.
std::pair<std::size_t, bool> race(Queue& queue, const Batch& candidates) {
  constexpr double never = std::numeric_limits<double>::infinity();
  const std::vector<double> seconds = sparing_failures(
      candidates.steps, never, [&](auto some) { return queue.compare(candidates.with(some)); });
  for (std::size_t i = 0; i < seconds.size() && log_enabled(LogLevel::Debug); ++i) {
    log(LogLevel::Debug,
        fmt::format("timed {}: {:.2f} us", candidates.steps[i]->info.kernel, seconds[i] * 1e6));
  }
  return {std::ranges::min_element(seconds) - seconds.begin(), !contains(seconds, never)};
}

/// Puts the last algorithm that each request gave in its step's place.
void fill_in(CompiledSteps& steps, const Plan& plan, std::span<const Request> requests,
             const std::vector<CompiledSteps>& built) {
  for (std::size_t i = 0; i < built.size(); ++i) {
    steps[requests[i].step - plan.steps.data()] = built[i].empty() ? nullptr : built[i].back();
  }
}

}  // namespace

CompiledSteps Tuner::choose(const Plan& plan, Effort effort) {
  if (effort == Effort::Hurried) {
    return choose_in_a_hurry(plan);
  }
  std::vector<std::string> keys;
  std::vector<const Step*> untuned;
  std::unordered_map<std::string, std::size_t> untuned_keys;
  for (const Step& step : plan.steps) {
    const std::string& key = keys.emplace_back(key_of(step));
    if (effort == Effort::Timed) {
      timed_sizes_.insert(step.elements);
    }
    if (effort == Effort::Timed && !key.empty() && !recall(key) &&
        untuned_keys.try_emplace(key, untuned.size()).second) {
      untuned.push_back(&step);
    }
  }
  if (!untuned.empty()) {
    const std::vector<Choice> winners = fastest(untuned, plan.places);
    for (const auto& [key, i] : untuned_keys) {
      const Choice& winner = choices_[key] = winners[i];
      if (winner.is_sure) {
        disk_.store(machine_ + key, std::string{static_cast<char>(winner.route),
                                                static_cast<char>(winner.algorithm)});
      }
    }
  }
  const auto chosen = transformed<std::vector<Choice>>(keys, [&](const std::string& key) {
    return key.empty() ? Choice() : recall(key).value_or(Choice());
  });
  return compile(plan, chosen);
}

CompiledSteps Tuner::choose_in_a_hurry(const Plan& plan) const {
  std::vector<Choice> chosen(plan.steps.size());
  std::vector<const Step*> open;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Step& step = plan.steps[i];
    if (const auto timed = choices_.find(timed_sizes_.contains(step.elements) ? key_of(step) : "");
        timed != choices_.end()) {
      chosen[i] = timed->second;
    } else {
      open.push_back(&step);
    }
  }
  CompiledSteps steps(chosen.size());
  for (const Step* step : take_ready(plan, std::move(open), 1, steps)) {
    log(LogLevel::Debug, fmt::format("a new shape has to compile its {}", step->name));
  }
  return compile(plan, chosen, std::move(steps));
}

std::vector<const Step*> Tuner::take_ready(const Plan& plan, std::vector<const Step*> open,
                                           std::size_t algorithms, CompiledSteps& steps) const {
  std::vector<const Step*> unready;
  for (std::size_t route = 0; !open.empty(); ++route) {
    std::vector<Request> requests;
    for (const Step* step : open) {
      if (step->routes[route].suits_new_shapes()) {
        requests.push_back({step, &step->routes[route], algorithms, true});
      }
    }
    fill_in(steps, plan, requests, build(requests));
    std::erase_if(open, [&](const Step* step) {
      const bool is_ready = steps[step - plan.steps.data()] != nullptr;
      const bool is_last = route + 1 == step->routes.size();
      if (is_last && !is_ready) {
        unready.push_back(step);
      }
      return is_ready || is_last;
    });
  }
  return unready;
}

void Tuner::prepare_for_new_shapes(const Plan& plan) const {
  std::vector<Request> requests;
  for (const Step& step : plan.steps) {
    for (const Route& route : step.routes | std::views::filter(&Route::suits_new_shapes)) {
      requests.push_back({&step, &route, 0});
    }
  }
  try_to_build(requests);
}

void Tuner::prepare_for_new_forms(const Plan& plan) const {
  CompiledSteps ready(plan.steps.size());
  auto all = transformed<std::vector<const Step*>>(plan.steps, [](const Step& it) { return &it; });
  std::vector<Request> requests;
  for (const Step* step : take_ready(plan, std::move(all), 0, ready)) {
    bool is_first = true;
    for (const Route& route : step->routes | std::views::filter(&Route::suits_new_shapes)) {
      if (std::exchange(is_first, false) || route.use == Route::Use::Reserve) {
        requests.push_back({step, &route, 0});
      }
    }
  }
  try_to_build(requests);
}

CompiledSteps Tuner::force(const Plan& plan, std::size_t route) const {
  std::vector<Choice> chosen(plan.steps.size());
  std::ranges::transform(plan.steps, chosen.begin(), [&](const Step& step) {
    return Choice{std::min(route, step.routes.size() - 1)};
  });
  return compile(plan, chosen);
}

/// Empty for a step with nothing to choose.
std::string Tuner::key_of(const Step& step) const {
  if (!step.is_worth_timing || std::ranges::count_if(step.routes, &Route::is_timed) < 2) {
    return {};
  }
  std::string text = step.name + compiler_->signature(step.routes.front());
  for (const Route& route : step.routes) {
    text += "|" + route.name;
  }
  const Fingerprint key = fingerprint(text);
  return fmt::format(" {:x} {:x}", key.low, key.high);
}

std::optional<Tuner::Choice> Tuner::recall(const std::string& key) {
  if (const auto known = choices_.find(key); known != choices_.end()) {
    return known->second;
  }
  const std::optional<std::string> stored = disk_.load(machine_ + key);
  if (!stored || stored->size() != 2) {
    return std::nullopt;
  }
  return choices_[key] = {static_cast<unsigned char>(stored->front()),
                          static_cast<unsigned char>(stored->back())};
}

std::vector<Tuner::Choice> Tuner::fastest(std::span<const Step* const> steps,
                                          const Places& places) const {
  std::vector<Request> requests;
  for (const Step* step : steps) {
    for (const Route& route : step->routes) {
      if (route.is_timed()) {
        requests.push_back({step, &route, algorithms_to_time});
      }
    }
  }
  const std::vector<CompiledSteps> built = try_to_build(requests);
  std::size_t workspace_bytes = 0;
  for (const CompiledSteps& algorithms : built) {
    for (const auto& candidate : algorithms) {
      workspace_bytes = std::max(workspace_bytes, candidate->workspace_bytes);
    }
  }

  std::optional<TrialMemory> trial;  // It outlives the queue, which may have work on it.
  const std::unique_ptr<Queue> queue = compiler_->create_queue();
  trial.emplace(*memory_, *queue, places, workspace_bytes);
  std::vector<Choice> winners;
  std::size_t next = 0;
  for (const Step* step : steps) {
    CompiledSteps candidates;
    std::vector<Choice> choices;
    for (; next < requests.size() && requests[next].step == step; ++next) {
      for (std::size_t algorithm = 0; algorithm < built[next].size(); ++algorithm) {
        candidates.push_back(built[next][algorithm]);
        choices.push_back(
            {static_cast<std::size_t>(requests[next].route - step->routes.data()), algorithm});
      }
    }
    Choice& winner = winners.emplace_back(Choice{step->routes.size() - 1});
    if (!candidates.empty()) {
      const auto [first, is_sure] = race(*queue, {candidates, &places, &trial->arguments});
      winner = {choices[first].route, choices[first].algorithm, is_sure};
    }
  }
  return winners;
}

CompiledSteps Tuner::compile(const Plan& plan, std::span<const Choice> choices,
                             CompiledSteps steps) const {
  steps.resize(choices.size());
  for (std::size_t tried = 0; contains(steps, nullptr); ++tried) {
    std::vector<Request> requests;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Step& step = plan.steps[i];
      if (!steps[i] && tried == step.routes.size()) {
        fail<device::CompileError>("no kernel can run {}", step.name);
      }
      if (!steps[i]) {
        requests.push_back({&step, &step.routes[(choices[i].route + tried) % step.routes.size()],
                            tried == 0 ? choices[i].algorithm + 1 : 1});
      }
    }
    fill_in(steps, plan, requests, build(requests));
  }
  return steps;
}

std::vector<CompiledSteps> Tuner::build(std::span<const Request> requests) const {
  std::vector<Request> generated(requests.begin(), requests.end());
  Team(*pool_).run(std::ssize(generated), [&](std::int64_t i, int /*thread*/) {
    generated[i].code = generated[i].route->generate();
  });
  std::vector<CompiledSteps> built = compiler_->build(generated);
  for (std::size_t i = 0; i < built.size(); ++i) {
    const Step* step = requests[i].step;
    const Route* route = requests[i].route;
    for (const auto& compiled : built[i]) {
      compiled->info = {
          route->name.empty() ? step->name : fmt::format("{} ({})", step->name, route->name),
          step->sources};
    }
  }
  return built;
}

std::vector<CompiledSteps> Tuner::try_to_build(std::span<const Request> requests) const {
  return sparing_failures(requests, CompiledSteps(), [&](auto some) { return build(some); });
}

}  // namespace offramp::gpu
