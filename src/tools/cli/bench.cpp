
#include <numeric>

#include "platform/process.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "support/timing.hpp"
#include "tools/cli/inputs.hpp"
#include "tools/cli/print.hpp"
#include "tools/cli/progress.hpp"

namespace offramp::cli {
namespace {

std::vector<std::string> devices_used(const Model& model) {
  std::vector<std::string> names;
  for (const Explanation::Partition& part : model.explain().partitions) {
    if (!contains(names, part.device)) {
      names.push_back(part.device);
    }
  }
  return names;
}

/// Warms up, then times as many runs as the request asks for.
std::vector<double> time_runs(const Request& request, const Model& model,
                              const NamedValues& inputs) {
  constexpr int least_runs = 3;
  constexpr double warm_up_share = 0.1;
  const Progress progress("timing");
  const Stopwatch warming;
  do {
    model.run(inputs);
  } while (warming.seconds() < request.seconds * warm_up_share);

  std::vector<double> seconds;
  const Stopwatch timing;
  while (request.runs > 0
             ? std::ssize(seconds) < request.runs
             : std::ssize(seconds) < least_runs || timing.seconds() < request.seconds) {
    const Stopwatch one;
    model.run(inputs);
    seconds.push_back(one.seconds());
  }
  return seconds;
}

void print_report(const Json& report) {
  const auto time = [&](const char* key) {
    return fmt::format("{:.3f} ms", report[key].get<double>());
  };
  std::vector<Row> rows = {{"devices", join(report["devices"].get<std::vector<std::string>>())}};
  for (const auto& [name, shape] : report["inputs"].items()) {
    rows.push_back({"input", fmt::format("{} {}", name, bracketed(shape.get<Shape>()))});
  }
  rows.insert(
      rows.end(),
      {{"load", time("load_ms")},
       {"first run", time("first_run_ms")},
       {"steady", fmt::format("{} (median of {}; fastest {}, 90% within {})", time("median_ms"),
                              report["runs"].get<int>(), time("min_ms"), time("p90_ms"))},
       {"throughput", fmt::format("{:.1f} runs/s", report["runs_per_second"].get<double>())},
       {"peak memory", fmt::format("{:.1f} MiB on the host",
                                   report["peak_memory_bytes"].get<double>() / 0x1p20)}});
  print_text(format_table(rows, "ll"));
}

}  // namespace

void bench(const Request& request) {
  const Stopwatch loading;
  const Model model = load_model(request);
  const double load_seconds = loading.seconds();

  NamedValues inputs = read_inputs(request, model.inputs());
  make_up_inputs(model.inputs(), inputs);
  const Stopwatch first_run;
  with_progress("running", [&] { return model.run(inputs); });
  const double first_run_seconds = first_run.seconds();

  const std::vector<double> seconds = time_runs(request, model, inputs);

  Json shapes = Json::object();
  for (const auto& [name, value] : inputs) {
    shapes[name] = value.tensor().shape();
  }
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  const Json report = {{"devices", devices_used(model)},
                       {"inputs", shapes},
                       {"load_ms", load_seconds * 1e3},
                       {"first_run_ms", first_run_seconds * 1e3},
                       {"runs", seconds.size()},
                       {"median_ms", quantile(seconds, 0.5) * 1e3},
                       {"min_ms", quantile(seconds, 0) * 1e3},
                       {"p90_ms", quantile(seconds, 0.9) * 1e3},
                       {"runs_per_second", static_cast<double>(seconds.size()) / total},
                       {"peak_memory_bytes", peak_resident_bytes()}};
  if (request.json) {
    print_json(report);
  } else {
    print_report(report);
  }
}

}  // namespace offramp::cli
