#pragma once

#include <span>
#include <vector>

#include "offramp/model.hpp"

// Runs of a model on samples, which are in float even where the model's ports are not.

namespace offramp::quantizer {

/// The relative error of a value over any number of runs. Of integers, it is the share that differ.
/// A result of another shape is all error.
class ErrorMeter {
 public:
  void add(const Value& found, const Value& exact);
  double error() const;

 private:
  double lost_ = 0;
  double total_ = 0;
  bool counts_ = false;
};

NamedValues run_on_floats(const Model& model, const NamedValues& sample, const RunOptions& options);

/// Of the worst output, or the worst part of one.
double output_error(const Model& model, std::span<const NamedValues> samples,
                    std::span<const NamedValues> exact, const RunOptions& options);

/// The median time of a run for each model. They take turns, as a machine's speed drifts.
std::vector<double> time_runs(const std::vector<Model>& models, const NamedValues& sample,
                              const RunOptions& options);

}  // namespace offramp::quantizer
