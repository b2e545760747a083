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
  const std::vector<std::filesystem::path>& files() const { return listing_.files; }
  /// The folder's other entries, relative to it, except hidden ones.
  const std::vector<std::string>& skipped() const { return listing_.skipped; }

 private:
  struct Listing {
    std::vector<std::filesystem::path> files;
    std::vector<std::string> skipped;
  };

  static Listing list_samples(const Calibration& calibration);
  std::optional<NamedValues> read();
  NamedValues read_file(const std::filesystem::path& path) const;
  NamedValues prepare(const NamedValues& given) const;

  const Calibration* calibration_;
  Listing listing_;
  /// Whether the preprocessing resizes images.
  bool resizes_;
  /// Checks, converts and preprocesses the inputs, and gives them back.
  Model preparer_;
  std::string name_;
  std::int64_t count_ = 0;
};

}  // namespace offramp::quantizer
