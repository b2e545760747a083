#include "toolkits/gpu/host/queue.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace offramp::gpu {

std::vector<double> Queue::compare(const Batch& candidates) {
  constexpr std::size_t rounds = 9;
  time(candidates);  // Only to warm up.
  CompiledSteps turns;
  for (std::size_t round = 0; round < rounds; ++round) {
    turns.insert(turns.end(), candidates.steps.begin(), candidates.steps.end());
  }
  const std::vector<double> all = time(candidates.with(turns));
  std::vector<double> medians(candidates.steps.size());
  for (std::size_t i = 0; i < medians.size(); ++i) {
    std::array<double, rounds> own{};
    for (std::size_t round = 0; round < rounds; ++round) {
      own[round] = all[(round * medians.size()) + i];
    }
    std::ranges::sort(own);
    medians[i] = own[rounds / 2];
  }
  return medians;
}

device::Region ReportingQueue::faults() {
  if (!faults_) {
    faults_ = memory_->allocate(sizeof report_);
    clear_faults();
  }
  return {faults_.get()};
}

void ReportingQueue::clear_faults() {
  static constexpr FaultReport none;
  upload(reinterpret_cast<const std::byte*>(&none), {faults_.get()}, sizeof none);
}

Queue::Event ReportingQueue::record() {
  if (!faults_) {
    return mark();
  }
  download({faults_.get()}, reinterpret_cast<std::byte*>(&report_), sizeof report_);
  report_event_ = mark();
  return *report_event_;
}

void ReportingQueue::wait(Event event) {
  await(std::max(event, std::exchange(report_event_, std::nullopt).value_or(event)));
  if (report_.kind != 0) {
    clear_faults();
    throw_fault(std::exchange(report_, {}));
  }
}

}  // namespace offramp::gpu
