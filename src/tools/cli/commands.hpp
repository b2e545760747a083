#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "offramp/options.hpp"
#include "offramp/quantize.hpp"

namespace offramp::cli {

/// What the command line said. Each command reads the parts that it offers.
struct Request {
  std::string model;
  Options options;
  /// The files that `options.custom_ops` came from.
  std::vector<std::string> op_libraries;
  bool json = false;
  /// NAME=FILE, or just FILE for a model with one input.
  std::vector<std::string> input_files;
  std::vector<std::string> input_archives;
  /// For the inputs that image files are given for; with none, for the model's first input.
  Preprocessing image_steps;
  /// Whether any of those steps but resizing was asked for.
  bool preprocesses = false;
  std::string output_file;
  /// How many of each output's largest values to print.
  int top = 0;
  std::string labels_file;
  bool lists_steps = false;
  /// Timed runs; zero means as many as fit in `seconds`.
  int runs = 0;
  double seconds = 2;
  /// Where further forms of a report go; "-" is standard output.
  std::string dot_file;
  std::string html_file;
  std::string trace_file;
  std::optional<double> tolerance;
  std::optional<std::string> calibration_folder;
  QuantizeOptions quantizing;
};

/// Ends a command with status 1 once it has printed its report.
struct ReportedFailure : std::exception {};

/// Each prints its result, or throws an offramp::Error.
void run(const Request& request);
void bench(const Request& request);
void devices(const Request& request);
void inspect(const Request& request);
void explain(const Request& request);
void profile(const Request& request);
void verify(const Request& request);
void optimize(const Request& request);
void quantize(const Request& request);

/// Hands the process and the arguments over to the Python package.
[[noreturn]] void run_python_command(std::vector<const char*> arguments);

}  // namespace offramp::cli
