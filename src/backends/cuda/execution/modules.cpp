#include "backends/cuda/execution/modules.hpp"

#include <vector>

#include "backends/cuda/nvidia/nvrtc.hpp"
#include "device/device.hpp"
#include "platform/parallel.hpp"

namespace offramp::cuda {

Owned<CUmodule> load_code(const Gpu& gpu, const std::string& image) {
  const ContextScope scope(gpu.context());
  CUmodule code = nullptr;
  const CUresult loaded = driver().cuModuleLoadData(&code, image.data());
  if (loaded == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || loaded == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    throw device::CompileError("the NVIDIA driver is too old for the code that NVRTC makes");
  }
  check(loaded, "load a kernel");
  return {code, {gpu.context()}};
}

Modules::Modules(const Gpu& gpu)
    : gpu_(&gpu), compiler_(compiler_signature(gpu.architecture().version)) {}

const Module& Modules::request(const std::string& source) {
  Module& module = modules_[fingerprint(source)];
  if (module.function == nullptr) {
    requested_.try_emplace(&module, source);
  }
  return module;
}

const Module* Modules::find(const std::string& source) const {
  const auto found = modules_.find(fingerprint(source));
  return found != modules_.end() && found->second.function != nullptr ? &found->second : nullptr;
}

void Modules::build() {
  const std::vector<std::pair<Module*, std::string>> batch(requested_.begin(), requested_.end());
  requested_.clear();
  run_in_parallel(batch.size(), [&](std::size_t i) { build(batch[i].second, *batch[i].first); });
}

void Modules::build(const std::string& source, Module& module) const {
  const std::string key = compiler_ + source;
  std::optional<std::string> image = cache_.load(key);
  if (!image) {
    image = compile_kernel(source, gpu_->architecture().version);
    cache_.store(key, *image);
  }
  const ContextScope scope(gpu_->context());
  module.code = load_code(*gpu_, *image);
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module.code.get(), "kernel"), "load a kernel");
  int fixed_bytes = 0;
  check(driver().cuFuncGetAttribute(&fixed_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
        "describe a kernel");
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    gpu_->architecture().shared_bytes - fixed_bytes),
        "allow a kernel all shared memory");
  if (gpu_->architecture().has_clusters()) {
    check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                                      1),
          "allow a kernel large clusters");
  }
  module.function = function;
  ++built_;
}

}  // namespace offramp::cuda
