#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>

#include "device/backend.hpp"
#include "formats/onnx/write/export.hpp"

namespace offramp::cann {

/// As old as will do, for older toolkits: reshaping to open sizes needs 14.
constexpr onnx::ExportOptions export_options = {.opset = 14, .tabulates_resize = true};

/// Throws a DeviceError if there is none.
std::filesystem::path find_atc();

/// CANN's compiler, from ONNX to offline models. Thread-safe.
class Atc {
 public:
  /// `chip` is the name that the driver gives. Throws a DeviceError if there is no atc.
  Atc(const device::DeviceConfig& config, const std::string& chip);

  const std::string& chip() const { return chip_; }
  const std::string& precision_mode() const { return precision_mode_; }
  bool lowers_precision() const;
  /// All that an offline model depends on besides its graph.
  std::string identity() const;

  /// Throws a CompileError that holds the end of atc's log.
  std::string compile(const ir::Graph& fixed) const;

 private:
  std::string run(const ir::Graph& fixed) const;
  /// After the first failure, finds out whether atc can compile anything at all. If not, the search
  /// for the nodes at fault would start it for each of them.
  void probe() const;

  std::filesystem::path program_;
  std::string chip_;
  std::string precision_mode_;
  double time_limit_;
  /// The search for the nodes at fault would otherwise wait out the limit for each of them.
  mutable std::atomic<bool> has_hung_ = false;
  mutable std::once_flag probed_;
  /// Set before `is_broken_`.
  mutable std::string probe_failure_;
  mutable std::atomic<bool> is_broken_ = false;
};

}  // namespace offramp::cann
