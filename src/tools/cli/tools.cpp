// The commands that print a report of the library's.

#include "offramp/tools.hpp"

#include <algorithm>
#include <cstdio>

#include "support/fail.hpp"
#include "support/timing.hpp"
#include "tools/cli/inputs.hpp"
#include "tools/cli/outputs.hpp"
#include "tools/cli/print.hpp"
#include "tools/cli/progress.hpp"
#include "tools/io/npz.hpp"

namespace offramp::cli {
namespace {

/// Empty for a form that goes to standard output.
std::string file_of_form(const std::string& path) {
  return path == "-" ? "" : path;
}

/// Returns whether the form went to standard output.
bool save_form(const std::string& path, const std::function<std::string()>& form) {
  if (path == "-") {
    print_text(form());
  } else if (!path.empty()) {
    save(path, form());
  }
  return path == "-";
}

template <class Report>
void print_report(const Request& request, const Report& report) {
  print_text(request.json ? to_json(report) + '\n' : to_string(report));
}

/// A name in the current folder that overwrites nothing.
std::string unused_reproducer_name(const std::string& model) {
  const std::string stem = std::filesystem::path(model).stem().string();
  for (int number = 1;; ++number) {
    const std::string name =
        fmt::format("{}.repro{}", stem, number == 1 ? "" : std::to_string(number));
    if (!std::filesystem::exists(name + ".onnx") && !std::filesystem::exists(name + ".npz")) {
      return name + ".onnx";
    }
  }
}

std::string inputs_beside(const std::string& reproducer) {
  return std::filesystem::path(reproducer).replace_extension(".npz");
}

void save_reproducer(const Request& request, const Verification::Fault& fault) {
  const std::string model =
      request.output_file.empty() ? unused_reproducer_name(request.model) : request.output_file;
  const std::string inputs = inputs_beside(model);
  io::Archive archive;
  for (const auto& [name, value] : fault.reproducer_inputs) {
    archive.emplace_back(name, value.tensor());
  }
  save(model, {reinterpret_cast<const char*>(fault.reproducer.data()), fault.reproducer.size()});
  try {
    io::write_npz(inputs, archive);
  } catch (...) {
    rethrow_with_context(inputs);
  }
  std::fprintf(request.json ? stderr : stdout, "%s shows it too, with --inputs %s.\n",
               model.c_str(), inputs.c_str());
}

}  // namespace

void inspect(const Request& request) {
  print_report(request, with_progress("reading", [&] {
                 return offramp::inspect(request.model, options_of(request));
               }));
}

void explain(const Request& request) {
  protect_inputs(request, {file_of_form(request.dot_file), file_of_form(request.html_file)});
  Request quiet = request;
  // The warning would only point to this command.
  if (quiet.options.fallback == Fallback::Warn) {
    quiet.options.fallback = Fallback::Allow;
  }
  const Explanation explanation = load_model(quiet).explain();
  const bool printed_dot = save_form(request.dot_file, [&] { return to_dot(explanation); });
  if (!save_form(request.html_file, [&] { return to_html(explanation); }) && !printed_dot) {
    print_report(request, explanation);
  }
}

void profile(const Request& request) {
  constexpr double least_runs = 3;
  constexpr double most_runs = 1000;
  protect_inputs(request, {file_of_form(request.trace_file), file_of_form(request.html_file)});
  const Model model = load_model(request);
  NamedValues inputs = read_inputs(request, model.inputs());
  make_up_inputs(model.inputs(), inputs);
  const Profile profile = with_progress("profiling", [&] {
    if (request.runs > 0) {
      return model.profile(inputs, request.runs);
    }
    model.run(inputs);
    const Stopwatch one;
    model.profile(inputs, 1);
    const double runs = std::clamp(2 * request.seconds / one.seconds(), least_runs, most_runs);
    return model.profile(inputs, static_cast<int>(runs));
  });
  const bool printed_trace = save_form(request.trace_file, [&] { return to_trace(profile); });
  if (save_form(request.html_file, [&] { return to_html(model.explain(), profile); }) ||
      printed_trace) {
    return;
  }
  if (request.lists_steps && !request.json) {
    print_text(to_table(profile));
  } else {
    print_report(request, profile);
  }
}

void verify(const Request& request) {
  if (!request.output_file.empty()) {
    protect_inputs(request, {request.output_file, inputs_beside(request.output_file)});
  }
  const Options options = options_of(request);
  const std::vector<ValueInfo> ports = offramp::inspect(request.model, options).inputs;
  NamedValues inputs = read_inputs(request, ports);
  make_up_inputs(ports, inputs);
  const Verification result = with_progress("comparing with the reference, which is slow", [&] {
    return offramp::verify(request.model, inputs, options, request.tolerance);
  });
  print_report(request, result);
  if (result.fault && !result.fault->reproducer.empty()) {
    save_reproducer(request, *result.fault);
  }
  if (!result.passed) {
    throw ReportedFailure();
  }
}

void optimize(const Request& request) {
  protect_given_files(request, request.output_file);
  const Options options = options_of(request);
  const Progress progress("simplifying");
  offramp::optimize(request.model, request.output_file, options);
}

void quantize(const Request& request) {
  protect_given_files(request, request.output_file);
  const Calibration calibration =
      request.calibration_folder ? Calibration(std::filesystem::path(*request.calibration_folder))
                                 : Calibration();
  const QuantizeReport report = with_progress("quantising", [&] {
    return offramp::quantize(request.model, request.output_file, calibration, request.quantizing,
                             options_in_model_order(request));
  });
  print_report(request, report);
}

}  // namespace offramp::cli
