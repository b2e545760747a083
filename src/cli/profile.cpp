#include "cli/inputs.hpp"
#include "cli/print.hpp"
#include "cli/timing.hpp"
#include "support/format.hpp"

namespace offramp::cli {
namespace {

/// The steps of a run, each with its median time over the runs that took the same path.
std::vector<StepTime> median_steps(const Request& request, const Model& model,
                                   const NamedValues& inputs) {
  std::vector<StepTime> steps = model.profile(inputs);
  std::vector<std::vector<double>> samples(steps.size());
  repeat(request, [&](bool timed) {
    const std::vector<StepTime> again = model.profile(inputs);
    for (std::size_t i = 0; timed && again.size() == steps.size() && i < steps.size(); ++i) {
      samples[i].push_back(again[i].seconds);
    }
  });
  for (std::size_t i = 0; i < steps.size(); ++i) {
    steps[i].seconds = samples[i].empty() ? steps[i].seconds : quantile(samples[i], 0.5);
  }
  return steps;
}

void print_steps(const std::vector<StepTime>& steps, double total) {
  const auto row = [&](double seconds, const std::string& device, const std::string& kernel,
                       const std::string& nodes) {
    return Row{fmt::format("{:.3f}", seconds * 1e3), fmt::format("{:.1f}%", 100 * seconds / total),
               device, kernel, nodes};
  };
  std::vector<Row> rows = {{"ms", "share", "device", "kernel", "nodes"}};
  for (const StepTime& step : steps) {
    std::string nodes = step.nodes.empty() ? "" : step.nodes.front().name;
    if (step.nodes.size() > 1) {
      nodes += fmt::format(" and {} more", step.nodes.size() - 1);
    }
    rows.push_back(row(step.seconds, step.device, step.kernel, nodes));
  }
  rows.push_back(row(total, "", fmt::format("all {} steps", steps.size()), ""));
  print_table(rows, "rrlll");
}

}  // namespace

void profile(const Request& request) {
  const Model model = load(request.model, request.options);
  NamedValues inputs = read_inputs(request, model);
  make_up_inputs(model, inputs);
  const std::vector<StepTime> steps = median_steps(request, model, inputs);

  double total = 0;
  Json list = Json::array();
  for (const StepTime& step : steps) {
    total += step.seconds;
    list.push_back({{"device", step.device},
                    {"kernel", step.kernel},
                    {"nodes", to_json(step.nodes)},
                    {"ms", step.seconds * 1e3}});
  }
  if (request.json) {
    print_json({{"steps", list}, {"total_ms", total * 1e3}});
  } else {
    print_steps(steps, total);
  }
}

}  // namespace offramp::cli
