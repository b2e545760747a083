#include "backends/cuda/execution/launches.hpp"

#include <algorithm>

#include "support/checked.hpp"
#include "support/fail.hpp"
#include "toolkits/gpu/host/faults.hpp"

namespace offramp::cuda {
namespace {

LibraryPlans plan_library_call(const Call& call, std::size_t count, Stream& stream) {
  if (const auto* blas = std::get_if<BlasCall>(&call)) {
    return plan_call(*blas, stream.gpu().context(), count);
  }
  if (const auto* dnn = std::get_if<DnnCall>(&call)) {
    return plan_call(*dnn, stream.dnn(), count);
  }
  return {nullptr};
}

}  // namespace

std::size_t workspace_offset(const Plan& plan) {
  return round_up(static_cast<std::int64_t>(plan.layout.scratch_bytes()), 256);
}

Run::Run(Stream& stream, const Plan& plan, const device::Arguments& arguments)
    : stream(&stream),
      frame{stream.handle(), &stream.dnn(),
            [&](Location location) { return plan.address(location, arguments); },
            arguments.scratch.buffer != nullptr
                ? arguments.scratch.address() + workspace_offset(plan)
                : nullptr} {}

std::vector<Launches> Launches::prepare(const Step& step, const Route& route, std::size_t count,
                                        Modules& modules, Stream& stream) {
  std::vector<Call> calls = route.calls();
  const auto library = std::ranges::find_if(
      calls, [](const Call& call) { return !std::holds_alternative<KernelCall>(call); });
  const LibraryPlans libraries =
      plan_library_call(library != calls.end() ? *library : calls.front(), count, stream);
  if (libraries.empty()) {
    return {};
  }
  Launches launches;
  launches.kernels_before_library_ = library - calls.begin();
  launches.info_ = {route.name.empty() ? step.name : step.name + ", " + route.name, step.sources};
  for (Call& call : calls) {
    if (auto* kernel = std::get_if<KernelCall>(&call)) {
      if (kernel->blocks > INT32_MAX) {
        fail<device::CompileError>("{} needs more blocks than CUDA can launch",
                                   gpu::describe_place(step.name, step.sources));
      }
      if (std::ranges::count(kernel->arguments, Argument::Kind::FaultSite, &Argument::kind) > 0) {
        launches.fault_site_ = gpu::fault_site(step.name, step.sources);
      }
      const Module& module = modules.request(kernel->source);
      std::string().swap(kernel->source);
      launches.kernels_.push_back({&module, std::move(*kernel)});
    }
  }
  std::vector<Launches> variants(libraries.size(), launches);
  for (std::size_t i = 0; i < libraries.size(); ++i) {
    variants[i].library_ = libraries[i];
  }
  return variants;
}

void Launches::enqueue(const Run& run) const {
  for (std::size_t i = 0; i <= kernels_.size(); ++i) {
    if (library_ && i == kernels_before_library_) {
      library_->run(run.frame);
    }
    if (i < kernels_.size()) {
      launch(kernels_[i], run);
    }
  }
}

void Launches::launch(const OwnKernel& kernel, const Run& run) const {
  const KernelCall& call = kernel.call;
  std::vector<const void*> pointers(call.arguments.size());
  std::vector<const void*> values(call.arguments.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Argument& argument = call.arguments[i];
    values[i] = static_cast<const void*>(&pointers[i]);
    switch (argument.kind) {
      case Argument::Kind::Bytes: values[i] = argument.bytes.data(); break;
      case Argument::Kind::Pointer: pointers[i] = run.frame.address(argument.location); break;
      case Argument::Kind::Faults: pointers[i] = run.stream->faults(); break;
      case Argument::Kind::FaultSite: values[i] = &fault_site_; break;
    }
  }

  std::array<CUlaunchAttribute, 2> attributes{};
  CUlaunchConfig config{};
  config.gridDimX = static_cast<unsigned>(call.blocks);
  config.gridDimY = call.cluster;
  config.blockDimX = call.threads;
  config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = call.shared_bytes;
  config.hStream = run.frame.stream;
  config.attrs = attributes.data();
  if (run.stream->gpu().architecture().overlaps_launches()) {
    CUlaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
  }
  if (call.cluster > 1) {
    CUlaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster.value.clusterDim = {1, config.gridDimY, 1};
  }
  check(driver().cuLaunchKernelEx(&config, kernel.module->function,
                                  const_cast<void**>(values.data()), nullptr),
        "launch a kernel");
}

}  // namespace offramp::cuda
