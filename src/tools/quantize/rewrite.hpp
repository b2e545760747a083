#pragma once

#include "tools/quantize/float_model.hpp"
#include "tools/quantize/histogram.hpp"

namespace offramp::quantizer {

using Ranges = std::map<Name, Range>;

/// All that decides a quantised model but the choice of its layers.
struct Recipe {
  const FloatModel* model;
  const QuantizeOptions* settings;
  /// Of every one of `values_to_calibrate`.
  Ranges ranges = {};
  /// Of the channels of each value that a layer with a bias reads.
  std::map<Name, std::vector<float>> means = {};
};

NameSet values_to_calibrate(const FloatModel& model, const QuantizeOptions& settings);

/// `quantized` has an element for each layer.
std::shared_ptr<const onnx::ModelFile> write_quantized(const Recipe& recipe,
                                                       const std::vector<bool>& quantized);

/// The float model with a quantised twin beside each layer. Its outputs are, for each layer, the
/// exact result and then the twin's.
std::shared_ptr<const onnx::ModelFile> write_twins(const Recipe& recipe);

}  // namespace offramp::quantizer
