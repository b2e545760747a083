#include "backends/cuda/execution/launches.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::cuda {
namespace {

CUlaunchConfig config_of(const KernelCall& call, bool overlaps,
                         std::array<CUlaunchAttribute, 2>& attributes) {
  CUlaunchConfig config{};
  config.gridDimX = static_cast<unsigned>(call.blocks);
  config.gridDimY = call.cluster;
  config.blockDimX = call.threads;
  config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = call.shared_bytes;
  config.attrs = attributes.data();
  if (overlaps) {
    CUlaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
  }
  if (call.cluster > 1) {
    CUlaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster.value.clusterDim = {1, config.gridDimY, 1};
  }
  return config;
}

}  // namespace

gpu::CompiledSteps Launches::prepare(gpu::StepCompiler::Request& request, const Gpu& gpu,
                                     Modules& modules, DnnHandle& dnn) {
  const gpu::Step& step = *request.step;
  auto calls = std::any_cast<std::vector<Call>>(std::move(request.code));
  const auto library = std::ranges::find_if(
      calls, [](const Call& call) { return !std::holds_alternative<KernelCall>(call); });
  Launches launches;
  launches.kernels_before_library_ = library - calls.begin();
  launches.overlaps_ = gpu.architecture().overlaps_launches();
  for (Call& call : calls) {
    if (auto* kernel = std::get_if<KernelCall>(&call)) {
      if (kernel->blocks > INT32_MAX) {
        fail<device::CompileError>("{} needs more blocks than CUDA can launch",
                                   gpu::describe_place(step.name, step.sources));
      }
      if (std::ranges::count(kernel->arguments, Argument::Kind::FaultSite, &Argument::kind) > 0) {
        launches.fault_site_ = gpu::fault_site(step.name, step.sources);
      }
      const Module* module =
          request.is_hurried ? modules.find(kernel->source) : &modules.request(kernel->source);
      if (module == nullptr) {
        return {};
      }
      std::string().swap(kernel->source);
      launches.kernels_.push_back({module, std::move(*kernel)});
    }
  }
  LibraryPlans libraries = {nullptr};
  if (library != calls.end() && request.algorithms > 0) {
    const auto* blas = std::get_if<BlasCall>(&*library);
    libraries = blas != nullptr ? plan_call(*blas, gpu.context(), request.algorithms)
                                : plan_call(std::get<DnnCall>(*library), dnn, request.algorithms);
  }
  gpu::CompiledSteps variants;
  for (const auto& algorithm : libraries) {
    launches.library_ = algorithm;
    launches.workspace_bytes = algorithm ? algorithm->workspace_bytes() : 0;
    variants.push_back(std::make_shared<Launches>(launches));
  }
  return variants;
}

bool Launches::fits() const {
  return std::ranges::all_of(kernels_, [](const OwnKernel& kernel) {
    const std::pair needs(kernel.call.cluster, kernel.call.shared_bytes);
    if (kernel.call.cluster == 1 || contains(kernel.module->fitting, needs)) {
      return true;
    }
    int clusters = 0;
    std::array<CUlaunchAttribute, 2> attributes{};
    const CUlaunchConfig config = config_of(kernel.call, false, attributes);
    if (driver().cuOccupancyMaxActiveClusters(&clusters, kernel.module->function, &config) !=
            CUDA_SUCCESS ||
        clusters == 0) {
      return false;
    }
    kernel.module->fitting.push_back(needs);
    return true;
  });
}

void Launches::enqueue(const LaunchFrame& frame, const void* faults) const {
  for (std::size_t i = 0; i <= kernels_.size(); ++i) {
    if (library_ && i == kernels_before_library_) {
      library_->run(frame);
    }
    if (i < kernels_.size()) {
      launch(kernels_[i], frame, faults);
    }
  }
}

void Launches::launch(const OwnKernel& kernel, const LaunchFrame& frame, const void* faults) const {
  const KernelCall& call = kernel.call;
  std::vector<const void*> pointers(call.arguments.size());
  std::vector<const void*> values(call.arguments.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Argument& argument = call.arguments[i];
    values[i] = static_cast<const void*>(&pointers[i]);
    switch (argument.kind) {
      case Argument::Kind::Bytes: values[i] = argument.bytes.data(); break;
      case Argument::Kind::Pointer: pointers[i] = frame.address(argument.location); break;
      case Argument::Kind::Faults: pointers[i] = faults; break;
      case Argument::Kind::FaultSite: values[i] = &fault_site_; break;
    }
  }

  std::array<CUlaunchAttribute, 2> attributes{};
  CUlaunchConfig config = config_of(call, overlaps_, attributes);
  config.hStream = frame.stream;
  check(driver().cuLaunchKernelEx(&config, kernel.module->function,
                                  const_cast<void**>(values.data()), nullptr),
        "launch a kernel");
}

}  // namespace offramp::cuda
