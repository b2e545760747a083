#include "tools/quantize/measure.hpp"

#include <algorithm>
#include <cmath>

#include "support/timing.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/quantize/part_errors.hpp"

namespace offramp::quantizer {
namespace {

NamedValues encode_inputs(const Model& model, NamedValues sample) {
  for (const ValueInfo& input : model.inputs()) {
    const Value* given = sample.find(input.name);
    if (!input.quantization || given == nullptr || !is_float(given->tensor().dtype())) {
      continue;
    }
    const auto [scale, zero_point] = *input.quantization;
    const double least = input.dtype == DType::Int8 ? -128 : 0;
    std::vector<double> values = to_doubles(given->tensor());
    for (double& value : values) {
      value = std::clamp(std::nearbyint(value / scale) + zero_point, least, least + 255);
    }
    sample.set(input.name, from_doubles(input.dtype, given->tensor().shape(), values));
  }
  return sample;
}

}  // namespace

void ErrorMeter::add(const Value& found, const Value& exact) {
  if (!found.is_tensor() || !exact.is_tensor() || exact.tensor().dtype() == DType::String) {
    return;
  }
  counts_ = !is_float(exact.tensor().dtype());
  const Tensor exact_floats = cast(exact.tensor(), DType::Float32);
  const Tensor found_floats = found.tensor().shape() == exact_floats.shape()
                                  ? cast(found.tensor(), DType::Float32)
                                  : Tensor(DType::Float32, exact_floats.shape());
  const std::span<const float> a = found_floats.data<float>();
  const std::span<const float> b = exact_floats.data<float>();
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (counts_) {
      lost_ += a[i] != b[i] ? 1 : 0;
      total_ += 1;
    } else if (std::isfinite(b[i])) {
      const double difference = std::isfinite(a[i]) ? double{a[i]} - b[i] : b[i];
      lost_ += difference * difference;
      total_ += double{b[i]} * b[i];
    }
  }
}

double ErrorMeter::error() const {
  const double share = total_ > 0 ? lost_ / total_ : lost_ > 0 ? 1 : 0;
  return counts_ ? share : std::sqrt(share);
}

NamedValues run_on_floats(const Model& model, const NamedValues& sample,
                          const RunOptions& options) {
  NamedValues results = model.run(encode_inputs(model, sample), options);
  for (const ValueInfo& output : model.outputs()) {
    if (output.quantization) {
      const Tensor bytes = results.at(output.name).tensor();
      std::vector<double> values = to_doubles(bytes);
      for (double& value : values) {
        value = (value - output.quantization->zero_point) * output.quantization->scale;
      }
      results.set(output.name, from_doubles(DType::Float32, bytes.shape(), values));
    }
  }
  return results;
}

double output_error(const Model& model, std::span<const NamedValues> samples,
                    std::span<const NamedValues> exact, const RunOptions& options) {
  std::map<std::string, ErrorMeter> meters;
  std::map<std::string, PartErrors> parts;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    for (const auto& [name, value] : run_on_floats(model, samples[i], options)) {
      meters[name].add(value, exact[i].at(name));
      parts[name].add(value, exact[i].at(name));
    }
  }
  double worst = 0;
  for (const auto& [name, meter] : meters) {
    worst = std::max({worst, meter.error(), parts[name].worst()});
  }
  return worst;
}

std::vector<double> time_runs(const std::vector<Model>& models, const NamedValues& sample,
                              const RunOptions& options) {
  constexpr int rounds = 5;
  std::vector<std::vector<double>> times(models.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < models.size(); ++i) {
      const NamedValues inputs = encode_inputs(models[i], sample);
      // The first run refills the caches, and outlasts the spinning of the other model's threads.
      models[i].run(inputs, options);
      const Stopwatch watch;
      models[i].run(inputs, options);
      times[i].push_back(watch.seconds());
    }
  }
  std::vector<double> medians(models.size());
  std::ranges::transform(times, medians.begin(),
                         [](const std::vector<double>& each) { return quantile(each, 0.5); });
  return medians;
}

}  // namespace offramp::quantizer
