#pragma once

#include "api/source.hpp"
#include "formats/onnx/document.hpp"
#include "offramp/quantize.hpp"

namespace offramp::quantizer {

/// Reads a calibration's samples, and makes of each what the model takes.
class SampleReader {
 public:
  /// Throws an InputError if there is a folder and it holds no samples.
  SampleReader(const Calibration& calibration, const onnx::FilePtr& model, const Options& options);

  /// The sample is the caller's. Throws an InputError that names it if it does not fit the model or
  /// is not finite.
  std::optional<NamedValues> next();

  /// Of the latest sample, for errors.
  const std::string& name() const { return name_; }
  std::int64_t count() const { return count_; }
  /// Empty unless the samples are in a folder.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  std::optional<NamedValues> read();
  NamedValues read_file(const std::filesystem::path& path) const;
  NamedValues prepare(const NamedValues& given) const;

  const Calibration* calibration_;
  std::vector<std::filesystem::path> files_;
  /// Checks, converts and preprocesses the inputs, and gives them back.
  Model preparer_;
  std::string name_;
  std::int64_t count_ = 0;
};

}  // namespace offramp::quantizer
