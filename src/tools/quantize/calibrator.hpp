#pragma once

#include "offramp/model.hpp"
#include "tools/quantize/channel_means.hpp"
#include "tools/quantize/rewrite.hpp"

namespace offramp::quantizer {

/// Runs the float model on samples, and keeps only the statistics that a Recipe needs.
class Calibrator {
 public:
  Calibrator(const FloatModel& model, const QuantizeOptions& settings, Options options);

  /// Throws an InputError if a value that is to be quantised is not finite.
  void observe(const NamedValues& sample);
  Recipe recipe(CalibrationMethod method) const;

 private:
  const FloatModel* model_;
  const QuantizeOptions* settings_;
  std::map<Name, Histogram> histograms_;
  std::map<Name, ChannelMeans> means_;
  /// Its outputs are the values that have histograms; none if there are none.
  std::optional<Model> observer_;
};

}  // namespace offramp::quantizer
