// A profile as tables.

#include <algorithm>
#include <map>
#include <span>

#include "offramp/report.hpp"
#include "support/format.hpp"
#include "support/table.hpp"
#include "tools/analysis/names.hpp"

namespace offramp {
namespace {

constexpr std::size_t listed_kernels = 20;
constexpr std::size_t listed_steps = 10;

/// Several steps as one.
struct StepSum {
  StepTime total;
  int count = 0;

  void add(const StepSum& other) {
    total.seconds += other.total.seconds;
    total.flops += other.total.flops;
    total.bytes += other.total.bytes;
    count += other.count;
  }
};

/// The slowest first. With `by_node`, only the repeats of one step are summed, as in a loop.
std::vector<StepSum> sum_steps(const std::vector<StepTime>& steps, bool by_node) {
  std::map<std::vector<std::string>, std::size_t> positions;
  std::vector<StepSum> sums;
  for (const StepTime& step : steps) {
    const std::vector<NodeName> nodes = by_node ? step.nodes : std::vector<NodeName>();
    const auto [position, is_new] = positions.try_emplace(
        {step.device, step.kernel, nodes.empty() ? "" : nodes.front().name}, sums.size());
    if (is_new) {
      sums.push_back({{step.device, step.kernel, nodes}});
    }
    sums[position->second].add({step, 1});
  }
  std::ranges::stable_sort(sums, std::greater(),
                           [](const StepSum& it) { return it.total.seconds; });
  return sums;
}

StepSum sum_of_all(std::span<const StepSum> sums, const std::string& label) {
  StepSum all{{"", label, {}}};
  for (const StepSum& sum : sums) {
    all.add(sum);
  }
  return all;
}

std::string rate_text(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? fmt::format("{:.1f}", amount / seconds * 1e-9) : "";
}

std::string times_table(const std::vector<StepSum>& sums, double all_seconds, bool shows_nodes) {
  std::vector<Row> rows = {
      {"ms", "share", "calls", "GFLOP/s", "GB/s", "device", "kernel", shows_nodes ? "nodes" : ""}};
  for (const auto& [step, count] : sums) {
    std::string nodes = step.nodes.empty() ? "" : analysis::shortened(step.nodes.front().name);
    if (step.nodes.size() > 1) {
      nodes += fmt::format(" and {} more", step.nodes.size() - 1);
    }
    rows.push_back({fmt::format("{:.3f}", step.seconds * 1e3),
                    all_seconds > 0 ? fmt::format("{:.1f}%", 100 * step.seconds / all_seconds) : "",
                    std::to_string(count), rate_text(step.flops, step.seconds),
                    rate_text(step.bytes, step.seconds), step.device, step.kernel, nodes});
  }
  return format_table(rows, "rrrrrlll");
}

std::string run_time_text(const Profile& profile, const StepSum& all) {
  return fmt::format(
      "An ordinary run takes {:.3f} ms. Timed one by one, its steps take {:.3f} ms.\n",
      profile.run_seconds * 1e3, all.total.seconds * 1e3);
}

}  // namespace

std::string to_string(const Profile& profile) {
  std::vector<StepSum> kernels = sum_steps(profile.steps, false);
  const StepSum all = sum_of_all(kernels, "all");
  if (kernels.size() > listed_kernels + 1) {
    const auto rest = std::span(kernels).subspan(listed_kernels);
    kernels[listed_kernels] = sum_of_all(rest, fmt::format("{} others", rest.size()));
    kernels.resize(listed_kernels + 1);
  }
  kernels.push_back(all);
  std::vector<StepSum> slowest = sum_steps(profile.steps, true);
  slowest.resize(std::min(slowest.size(), listed_steps));
  return run_time_text(profile, all) + "\nBy kernel\n" +
         times_table(kernels, all.total.seconds, false) + "\nThe slowest steps\n" +
         times_table(slowest, all.total.seconds, true);
}

std::string to_table(const Profile& profile) {
  std::vector<StepSum> steps;
  steps.reserve(profile.steps.size() + 1);
  for (const StepTime& step : profile.steps) {
    steps.push_back({step, 1});
  }
  const StepSum all = sum_of_all(steps, "all");
  steps.push_back(all);
  return times_table(steps, all.total.seconds, true) + '\n' + run_time_text(profile, all);
}

}  // namespace offramp
