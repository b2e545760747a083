#pragma once

#include <string>
#include <vector>

#include "offramp/options.hpp"

namespace offramp::cli {

/// What the command line said. Each command reads the parts that it offers.
struct Request {
  std::string model;
  Options options;
  bool json = false;
  /// NAME=FILE, or just FILE for a model with one input.
  std::vector<std::string> input_files;
  std::vector<std::string> input_archives;
  std::string output_file;
  /// Timed runs; zero means as many as fit in `seconds`.
  int runs = 0;
  double seconds = 2;
};

/// Each prints its result, or throws an offramp::Error.
void run(const Request& request);
void bench(const Request& request);
void devices(const Request& request);
void explain(const Request& request);
void profile(const Request& request);

}  // namespace offramp::cli
