#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "cli/commands.hpp"

namespace offramp::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Warms up, calling `work(false)`, then calls `work(true)` as often as the request asks.
template <class Work>
void repeat(const Request& request, const Work& work) {
  constexpr int least_runs = 3;
  constexpr double warm_up_share = 0.1;
  const Stopwatch warming;
  do {
    work(false);
  } while (warming.seconds() < request.seconds * warm_up_share);

  const Stopwatch timing;
  for (int done = 0; request.runs > 0 ? done < request.runs
                                      : done < least_runs || timing.seconds() < request.seconds;
       ++done) {
    work(true);
  }
}

/// `share` is between 0 and 1; `samples` is not empty.
inline double quantile(std::vector<double> samples, double share) {
  const auto rank = samples.begin() + std::lround(share * static_cast<double>(samples.size() - 1));
  std::nth_element(samples.begin(), rank, samples.end());
  return *rank;
}

}  // namespace offramp::cli
