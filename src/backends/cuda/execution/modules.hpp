#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "backends/cuda/execution/gpu.hpp"
#include "device/disk_cache.hpp"
#include "support/hash.hpp"

namespace offramp::cuda {

/// One compiled kernel.
struct Module {
  Owned<CUmodule> code;
  /// Null until the module is built.
  CUfunction function = nullptr;
  /// The sizes of cluster and of shared memory with which it is known to fit the GPU.
  mutable std::vector<std::pair<int, int>> fitting;
};

/// Throws a CompileError if the driver cannot take what NVRTC made.
Owned<CUmodule> load_code(const Gpu& gpu, const std::string& image);

/// The kernels of one loaded model. Each source is compiled once, and kept on disk.
class Modules {
 public:
  explicit Modules(const Gpu& gpu);

  /// The module lives as long as this, and works after the next `build`.
  const Module& request(const std::string& source);
  /// Null unless it is built.
  const Module* find(const std::string& source) const;
  /// Compiles what has been requested, in parallel. Throws a CompileError.
  void build();
  /// How many this process has compiled or loaded.
  static std::size_t count_built() { return built_; }

 private:
  void build(const std::string& source, Module& module) const;

  static inline std::atomic<std::size_t> built_ = 0;

  const Gpu* gpu_;
  device::DiskCache cache_{"cuda-kernels"};
  std::string compiler_;
  /// By their sources.
  std::map<Fingerprint, Module> modules_;
  std::map<Module*, std::string> requested_;
};

}  // namespace offramp::cuda
