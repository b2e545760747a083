#include "offramp/quantize.hpp"
#include "formats/overwriting.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/environment.hpp"
#include "formats/onnx/write/export.hpp"
#include "formats/onnx/write/write.hpp"
#include "formats/open.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tools/analysis/convert.hpp"
#include "tools/quantize/blocks.hpp"
#include "tools/quantize/calibrator.hpp"
#include "tools/quantize/measure.hpp"
#include "tools/quantize/samples.hpp"
#include "tools/quantize/weights.hpp"

namespace offramp {
namespace quantizer {
namespace {

/// The samples on which the output's error is measured, and on which the layers' are.
constexpr std::size_t kept_samples = 16;
constexpr std::size_t layer_samples = 4;

void check(const QuantizeOptions& settings, const Calibration& calibration) {
  if (const int bits = settings.weight_bits.value_or(8); bits != 4 && bits != 7 && bits != 8) {
    fail<InputError>("expected weights of 4, 7 or 8 bits, found {}", bits);
  }
  if (settings.weight_bits == 4 && !settings.per_channel) {
    fail<InputError>("weights of 4 bits have a scale for each block, not one for the tensor");
  }
  for (const DType dtype : {settings.input_dtype, settings.output_dtype}) {
    if (dtype != DType::Float32 && dtype != DType::Int8 && dtype != DType::UInt8) {
      fail<InputError>("expected inputs and outputs of float32, int8 or uint8, found {}", dtype);
    }
  }
  if (settings.max_error && !(*settings.max_error >= 0)) {
    fail<InputError>("expected an error budget of at least 0, found {}", *settings.max_error);
  }
  const bool needs_samples = !settings.dynamic || settings.max_error ||
                             settings.input_dtype != DType::Float32 ||
                             settings.output_dtype != DType::Float32;
  if (needs_samples && std::holds_alternative<std::monostate>(calibration.content)) {
    fail<InputError>(
        "calibration samples are needed, unless the quantisation is dynamic, with float inputs "
        "and outputs and no error budget");
  }
}

/// The same model with its constants folded and its batch norms in the convolutions.
onnx::FilePtr simplified(const onnx::FilePtr& file, Options options) {
  options.preprocess.clear();
  passes::Settings settings = pass_settings(options);
  // It would only be spelled out again, in a form that other runtimes may not recognise.
  settings.disabled.emplace_back("raise_attention");
  ir::Graph graph = onnx::import_model(file, import_options(*onnx::as_document(file), options));
  passes::simplify(graph, settings);
  return make_loadable(onnx::export_graph(graph, {.origin = file.get()}));
}

/// A file in blocks needs ONNX Runtime's operators anyway, so it keeps those that it has, such as
/// its attention. Only simplifying applies `shapes` and `outputs`.
onnx::FilePtr prepared(const onnx::FilePtr& file, const QuantizeOptions& settings,
                       const Options& options) {
  const bool keeps_nodes =
      settings.weight_bits == 4 && options.shapes.empty() && options.outputs.empty() &&
      std::ranges::count(file->graph.nodes, "com.microsoft", &onnx::NodeDef::domain) > 0;
  if (!keeps_nodes) {
    return simplified(file, options);
  }
  // Refuses a malformed model.
  onnx::import_model(file, import_options(*onnx::as_document(file), options));
  return with_transposes_folded(*file);
}

onnx::FilePtr read_as_onnx(const ModelSource& source, Options options) {
  const formats::DocumentPtr foreign = formats::open_unless_onnx(source, options);
  if (!foreign) {
    return onnx::read_source(source, options.limits);
  }
  options.preprocess.clear();
  passes::Settings settings = pass_settings(options);
  settings.disabled.emplace_back("raise_attention");
  return make_loadable(analysis::convert_to_onnx(*foreign, options, settings));
}

std::int64_t weight_bytes(const onnx::ModelFile& file) {
  std::int64_t bytes = 0;
  for (const onnx::Initializer& initializer : file.graph.initializers) {
    bytes += initializer.tensor.dtype() == DType::String ? 0 : initializer.tensor.byte_size();
  }
  return bytes;
}

/// What of the caller's options still applies to the simplified model.
Options for_running(const Options& options) {
  return {.devices = options.devices,
          .fallback = Fallback::Allow,
          .threads = options.threads,
          .options = options.options,
          .limits = options.limits,
          .custom_ops = options.custom_ops};
}

class Quantizer {
 public:
  Quantizer(const FloatModel& model, const QuantizeOptions& settings, const Options& options)
      : recipe_{&model, &settings},
        options_(for_running(options)),
        run_{.should_stop = settings.should_stop} {}

  void calibrate(SampleReader& reader) {
    Calibrator calibrator(*recipe_.model, *recipe_.settings, options_);
    while (std::optional<NamedValues> sample = reader.next()) {
      try {
        calibrator.observe(*sample);
      } catch (const Error&) {
        rethrow_with_context(reader.name());
      }
      if (samples_.size() < kept_samples) {
        samples_.push_back(std::move(*sample));
      }
    }
    if (samples_.empty()) {
      return;
    }
    run_float_model();
    using enum CalibrationMethod;
    const CalibrationMethod method = recipe_.settings->method;
    recipe_ = calibrator.recipe(method == Auto ? Histogram : method);
    if (method == Auto && !recipe_.ranges.empty()) {
      // The rare large values that a histogram clips are, in a detector, the detections.
      const double clipped_error = attempt(0).error;
      Recipe clipped = std::exchange(recipe_, calibrator.recipe(MinMax));
      if (clipped_error < attempt(0).error) {
        recipe_ = std::move(clipped);
      }
    }
  }

  /// Fills in all of the report but the sizes.
  onnx::FilePtr quantize(QuantizeReport& report) {
    const std::vector<double> errors = samples_.empty() ? weight_errors() : layer_errors();
    worst_first_.resize(errors.size());
    std::iota(worst_first_.begin(), worst_first_.end(), 0);
    std::ranges::stable_sort(worst_first_, std::greater(), [&](int i) { return errors[i]; });
    const Attempt best = samples_.empty() ? Attempt{0, write(0)} : meet_budget(report);
    for (const int i : worst_first_) {
      const onnx::NodeDef& node = *recipe_.model->layers()[i].node;
      report.layers.push_back({{std::string(node.label()), std::string(node.op_type)},
                               errors[i],
                               report.layers.size() >= best.spared});
    }
    return best.file;
  }

 private:
  /// A model with so many of the worst layers in float.
  struct Attempt {
    std::size_t spared;
    onnx::FilePtr file;
    std::optional<Model> model = {};
    double error = 0;
  };

  std::vector<double> weight_errors() const {
    return transformed<std::vector<double>>(recipe_.model->layers(), [&](const Layer& layer) {
      if (layer.is_in_blocks()) {
        return error_in_blocks(layer);
      }
      return round_weights(layer.weights, layer.channel_axis, layer.bits,
                           recipe_.settings->per_channel)
          .error;
    });
  }

  std::vector<double> layer_errors() const {
    const onnx::FilePtr file = write_twins(recipe_);
    const Model twins = load_document(onnx::as_document(file), options_);
    const std::vector<onnx::PortDef>& ports = file->graph.outputs;
    std::vector<ErrorMeter> meters(ports.size() / 2);
    for (std::size_t sample = 0; sample < std::min(samples_.size(), layer_samples); ++sample) {
      const NamedValues results = twins.run(samples_[sample], run_);
      for (std::size_t i = 0; i < meters.size(); ++i) {
        meters[i].add(results.at(ports[2 * i + 1].name), results.at(ports[2 * i].name));
      }
    }
    return transformed<std::vector<double>>(meters, &ErrorMeter::error);
  }

  onnx::FilePtr write(std::size_t spared) const {
    std::vector<bool> quantized(recipe_.model->layers().size(), true);
    for (std::size_t i = 0; i < spared; ++i) {
      quantized[worst_first_[i]] = false;
    }
    return write_quantized(recipe_, quantized);
  }

  Attempt attempt(std::size_t spared) const {
    const onnx::FilePtr file = write(spared);
    const Model model = load_document(onnx::as_document(file), options_);
    return {spared, file, model, output_error(model, samples_, exact_, run_)};
  }

  Model load_float_model() const {
    return load_document(onnx::as_document(recipe_.model->file()), options_);
  }

  void run_float_model() {
    const Model original = load_float_model();
    for (const NamedValues& sample : samples_) {
      exact_.push_back(run_on_floats(original, sample, run_));
    }
  }

  Attempt meet_budget(QuantizeReport& report) const {
    Attempt best = attempt(0);
    if (const std::optional<double> budget = recipe_.settings->max_error;
        budget && best.error > *budget) {
      best = spare_fewest(*budget);
    }
    const std::vector<double> seconds =
        time_runs({load_float_model(), *best.model}, samples_.front(), run_);
    report.float_seconds = seconds[0];
    report.quantized_seconds = seconds[1];
    report.error = best.error;
    return best;
  }

  /// Bisects, given that sparing none is not enough.
  Attempt spare_fewest(double budget) const {
    Attempt enough = attempt(worst_first_.size());
    if (enough.error > budget) {
      fail<InputError>("the error budget is {}, but with every layer in float the error is {:.3g}",
                       budget, enough.error);
    }
    for (std::size_t too_few = 0; too_few + 1 < enough.spared;) {
      Attempt middle = attempt(std::midpoint(too_few, enough.spared));
      if (middle.error <= budget) {
        enough = std::move(middle);
      } else {
        too_few = middle.spared;
      }
    }
    return enough;
  }

  Recipe recipe_;
  Options options_;
  RunOptions run_;
  std::vector<NamedValues> samples_;
  /// The float model's outputs for them.
  std::vector<NamedValues> exact_;
  std::vector<int> worst_first_;
};

}  // namespace
}  // namespace quantizer

QuantizeReport quantize(const ModelSource& source, const std::filesystem::path& output,
                        const Calibration& calibration, const QuantizeOptions& asked,
                        const Options& options) {
  using namespace quantizer;
  QuantizeOptions settings = asked;
  settings.dynamic |= settings.weight_bits == 4;
  check(settings, calibration);
  onnx::FilePtr original;
  std::optional<FloatModel> model;
  try {
    original = read_as_onnx(source, options);
    const onnx::FilePtr simple = prepared(original, settings, options);
    model.emplace(simple, settings, excluded_nodes(*original, *simple, settings.exclude));
    if (model->layers().empty()) {
      fail<UnsupportedError>("there is nothing to quantise: no {} has constant float32 weights",
                             settings.dynamic ? "MatMul or Gemm" : "Conv, MatMul or Gemm");
    }
  } catch (...) {
    rethrow_with_context(describe(source));
  }

  SampleReader reader(calibration, model->file(), options);
  refuse_to_overwrite_model(output, source);
  for (const std::filesystem::path& sample : reader.files()) {
    refuse_to_overwrite(output, sample, "the calibration sample");
  }
  Quantizer quantizer(*model, settings, options);
  quantizer.calibrate(reader);
  if (reader.count() == 0 && !std::holds_alternative<std::monostate>(calibration.content)) {
    fail<InputError>("the calibration has no samples");
  }
  QuantizeReport report;
  report.samples = reader.count();
  report.skipped = reader.skipped();
  const onnx::FilePtr quantized = quantizer.quantize(report);
  onnx::write_model(*quantized, output);

  // Weights may lie in files of their own.
  report.float_bytes = std::max<std::int64_t>(original->bytes ? original->bytes->size() : 0,
                                              weight_bytes(*original));
  std::error_code unknown;
  report.quantized_bytes =
      std::max(static_cast<std::int64_t>(std::filesystem::file_size(output, unknown)),
               weight_bytes(*quantized));
  return report;
}

}  // namespace offramp
