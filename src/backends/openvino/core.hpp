#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "backends/openvino/api.hpp"
#include "device/backend.hpp"
#include "device/disk_cache.hpp"

namespace offramp::openvino {

/// The CPU first. It never counts as hardware, because "auto" has Offramp's own kernels for it.
std::vector<device::Unit> find_units();

struct CompiledModel {
  /// What it was imported from, or its weights. It may go on reading them.
  std::shared_ptr<const std::string> blob;
  Owned<ov_compiled_model_t> handle;
};

/// One of OpenVINO's devices, set up for one loaded model. Thread-safe.
class Core {
 public:
  explicit Core(const device::DeviceConfig& config);

  const std::string& description() const { return description_; }
  bool is_cpu() const { return unit_ == "CPU"; }
  bool lowers_precision() const { return lowers_precision_; }
  bool favours_throughput() const { return favours_throughput_; }

  /// These throw a ModelError.
  Owned<ov_model_t> read(const std::filesystem::path& path) const;
  /// `text` is ONNX or IR. The model, and what is compiled from it, point into `weights`.
  Owned<ov_model_t> parse(std::string_view text, std::string_view weights = {}) const;

  /// Takes the compiled model from the disk cache if `identity` is not empty, and otherwise reads
  /// and compiles it. With `avoids_int8`, quantised ops are computed in float. Throws a
  /// CompileError.
  CompiledModel compile(const std::string& identity, const std::function<Owned<ov_model_t>()>& read,
                        bool avoids_int8 = false) const;

 private:
  std::string property(const char* key) const;
  void set(const char* key, const std::string& value);
  void set_precision(Precision precision);
  void add_extensions(std::string_view paths);
  std::optional<CompiledModel> import(const std::string& key) const;
  void store(const std::string& key, const CompiledModel& model) const;
  void dump(const ov_model_t* model) const;

  std::string unit_;
  Owned<ov_core_t> core_;
  std::string description_;
  /// All that a compiled model depends on besides its graph.
  std::string settings_;
  bool lowers_precision_ = false;
  bool favours_throughput_ = false;
  bool uses_cache_;
  std::filesystem::path dump_folder_;
  device::DiskCache cache_{"openvino"};
};

}  // namespace offramp::openvino
