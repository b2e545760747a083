#include "tools/quantize/calibrator.hpp"

#include <algorithm>

#include "api/source.hpp"
#include "formats/onnx/document.hpp"
#include "support/fail.hpp"

namespace offramp::quantizer {

Calibrator::Calibrator(const FloatModel& model, const QuantizeOptions& settings, Options options)
    : model_(&model), settings_(&settings) {
  for (const Name name : values_to_calibrate(model, settings)) {
    histograms_.try_emplace(name);
    options.outputs.emplace_back(name);
  }
  for (const Layer& layer : model.layers()) {
    if (layer.has_bias() && !settings.dynamic) {
      means_.try_emplace(layer.node->inputs.front());
    }
  }
  if (!histograms_.empty()) {
    observer_ = load_document(onnx::as_document(model.file()), options);
  }
}

void Calibrator::observe(const NamedValues& sample) {
  if (!observer_) {
    return;
  }
  const NamedValues values = observer_->run(sample, {.should_stop = settings_->should_stop});
  for (auto& [name, histogram] : histograms_) {
    if (!histogram.add(values.at(name).tensor().data<float>())) {
      fail<InputError>("it gives the model's value '{}' a NaN or an infinity", name);
    }
  }
  for (auto& [name, means] : means_) {
    means.add(values.at(name).tensor());
  }
}

Recipe Calibrator::recipe(CalibrationMethod method) const {
  Recipe recipe{model_, settings_};
  const bool clips = method == CalibrationMethod::Histogram;
  const std::vector<onnx::PortDef>& outputs = model_->file()->graph.outputs;
  for (const auto& [name, histogram] : histograms_) {
    // The largest of a model's outputs is often the one that matters.
    const bool is_output = std::ranges::count(outputs, name, &onnx::PortDef::name) > 0;
    recipe.ranges[name] = clips && !is_output ? histogram.best_range() : histogram.extremes();
  }
  for (const auto& [name, means] : means_) {
    recipe.means[name] = means.means();
  }
  return recipe;
}

}  // namespace offramp::quantizer
