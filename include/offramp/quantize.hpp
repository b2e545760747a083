#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/options.hpp"
#include "offramp/report.hpp"
#include "offramp/source.hpp"
#include "offramp/value.hpp"

namespace offramp {

/// Typical inputs of a model. They are read one at a time, and only the first sixteen are kept.
struct Calibration {
  /// Gives the inputs of one run, or none after the last. A model's only input may go unnamed.
  using Reader = std::function<std::optional<NamedValues>()>;

  /// No samples, which will do for dynamic quantisation.
  Calibration() = default;
  /// A folder with a `.npz`, `.npy` or image file for each sample, in subfolders too.
  Calibration(std::filesystem::path folder) : content(std::move(folder)) {}
  Calibration(const char* folder) : content(folder) {}
  Calibration(std::vector<NamedValues> samples) : content(std::move(samples)) {}
  Calibration(Reader reader) : content(std::move(reader)) {}

  std::variant<std::monostate, std::filesystem::path, std::vector<NamedValues>, Reader> content;
};

/// How the range of a value follows from the samples.
enum class CalibrationMethod : std::uint8_t {
  Histogram,  ///< The range that loses least to rounding and clipping together.
  MinMax,
  Auto,  ///< Whichever of the two gives the smaller output error.
};

struct QuantizeOptions {
  /// Whether each run finds its own ranges. It suits transformers, and leaves convolutions alone.
  bool dynamic = false;
  CalibrationMethod method = CalibrationMethod::Auto;
  /// Whether weights get a scale for each output channel, or one for the whole tensor.
  bool per_channel = true;
  /// 7 or 8. By default 7, since other runtimes' sums of 8-bit weights saturate on x86 processors
  /// without VNNI; but 8 for depthwise convolutions, whose sums do not. Or 4, which needs no
  /// samples: matrices and tables are written in blocks of 32, with ONNX Runtime's operators for
  /// them.
  std::optional<int> weight_bits = {};
  /// What the model's float32 inputs and outputs become: Float32, Int8 or UInt8.
  DType input_dtype = DType::Float32;
  DType output_dtype = DType::Float32;
  /// Layers stay in float, the worst first, until the report's `error` is no more than this.
  std::optional<double> max_error = {};
  /// The names or op types of nodes that stay in float, with their inputs and results.
  std::vector<std::string> exclude = {};
  /// Polled now and then; true ends the work with a CancelledError.
  std::function<bool()> should_stop = {};
};

/// Errors are relative: the root mean square of the differences from the float model, over that of
/// its values. Times and `error` are measured on the kept samples, and are none without any.
struct QuantizeReport {
  struct Layer {
    NodeName node;
    /// Of its own result, given exact inputs; without samples, of its weights.
    double error = 0;
    /// False if it stayed in float to meet `max_error`.
    bool quantized = true;
  };

  std::int64_t samples = 0;
  std::int64_t float_bytes = 0;
  std::int64_t quantized_bytes = 0;
  std::optional<double> float_seconds;
  std::optional<double> quantized_seconds;
  /// Of the worst output, or of the worst part of one whose parts differ widely in size.
  std::optional<double> error;
  /// The worst first.
  std::vector<Layer> layers;
  /// What the calibration folder holds that is no sample, relative to it.
  std::vector<std::string> skipped;
};

/// Writes the model with 8-bit weights and activations, as standard ONNX. A write that fails leaves
/// any file already there whole.
///
/// `options` mean what they do for `load`, but `preprocess` applies only to the samples.
OFFRAMP_API QuantizeReport quantize(const ModelSource& source, const std::filesystem::path& output,
                                    const Calibration& calibration,
                                    const QuantizeOptions& asked = {}, const Options& options = {});
OFFRAMP_API std::string to_string(const QuantizeReport& report);
OFFRAMP_API std::string to_json(const QuantizeReport& report);

}  // namespace offramp
