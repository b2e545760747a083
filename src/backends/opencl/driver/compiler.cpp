#include "backends/opencl/driver/compiler.hpp"

#include <algorithm>

#include "backends/opencl/driver/source.hpp"
#include "platform/parallel.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"

namespace offramp::opencl {
namespace {

constexpr std::size_t kernels_per_batch = 16;

std::string name_for(std::string_view text) {
  const Fingerprint hash = fingerprint(text);
  return fmt::format("k{:016x}{:016x}", hash.low, hash.high);
}

void check_parameters(const shader::Shader& shader, const Adapter& adapter) {
  const std::size_t bytes = (16 * shader.buffers.size()) + (4 * shader.scalars.size());
  if (bytes > adapter.max_parameter_bytes) {
    fail<device::CompileError>("a kernel has {} bytes of parameters, and the device takes {}",
                               bytes, adapter.max_parameter_bytes);
  }
}

bool fits(const Function& function, cl_device_id device) {
  const Owned<cl_kernel> kernel =
      create("build a kernel", clCreateKernel, function.program.get(), function.name.c_str());
  std::size_t most = 0;
  check(clGetKernelWorkGroupInfo(kernel.get(), device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most,
                                 &most, nullptr),
        "describe a kernel");
  return function.threads <= most;
}

}  // namespace

Compiler::Compiler(const Adapter& adapter, cl_context context)
    : adapter_(&adapter),
      context_(context),
      prelude_(prelude(adapter.capabilities)),
      signature_(
          fmt::format("opencl {} {} {} ", adapter.name, adapter.driver, name_for(prelude_))) {}

std::vector<std::unique_ptr<shader::Pipeline>> Compiler::build(
    std::span<const shader::Shader* const> shaders) const {
  std::vector<std::unique_ptr<shader::Pipeline>> functions;
  std::map<std::string, decltype(Function::program)> loaded;
  std::vector<Job> jobs;
  for (const shader::Shader* shader : shaders) {
    check_parameters(*shader, *adapter_);
    auto function = std::make_unique<Function>();
    function->name = name_for(to_opencl_c(*shader, ""));
    function->threads = shader->threads;
    if (const std::optional<std::string> batch = disk_.load(signature_ + function->name)) {
      if (!loaded.contains(*batch)) {
        loaded[*batch] = load(*batch);
      }
      function->program = loaded[*batch];
    }
    if (!function->program) {
      jobs.emplace_back(shader, function.get());
    }
    functions.push_back(std::move(function));
  }
  run_in_parallel(divide_up(jobs.size(), kernels_per_batch), [&](std::size_t batch) {
    const std::span<const Job> rest = std::span(jobs).subspan(batch * kernels_per_batch);
    build_batch(rest.first(std::min(rest.size(), kernels_per_batch)));
  });
  for (const auto& function : functions) {
    function->fits = fits(static_cast<const Function&>(*function), adapter_->handle);
  }
  return functions;
}

cl_int Compiler::finish(cl_program program) const {
  const char* options = adapter_->rounds_division
                            ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-cl-std=CL1.2 -w";
  return clBuildProgram(program, 1, &adapter_->handle, options, nullptr, nullptr);
}

void Compiler::build_batch(std::span<const Job> jobs) const {
  std::string source = prelude_;
  for (const auto& [shader, function] : jobs) {
    source += to_opencl_c(*shader, function->name);
  }
  const char* text = source.c_str();
  const decltype(Function::program) program =
      create("build a kernel", clCreateProgramWithSource, context_, 1, &text, nullptr);
  const cl_int status = finish(program.get());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail<device::CompileError>(
        "OpenCL's compiler: {}",
        text_of(clGetProgramBuildInfo, program.get(), adapter_->handle, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "build a kernel");
  for (const auto& [shader, function] : jobs) {
    function->program = program;
  }
  if (disk_.is_enabled()) {
    store(program.get(), jobs);
  }
}

void Compiler::store(cl_program program, std::span<const Job> jobs) const {
  std::size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* data = binary.data();
  if (size == 0 || clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data,
                                    static_cast<void*>(&data), nullptr) != CL_SUCCESS) {
    return;
  }
  const std::string batch = "batch " + name_for(binary);
  disk_.store(signature_ + batch, binary);
  for (const auto& [shader, function] : jobs) {
    disk_.store(signature_ + function->name, batch);
  }
}

Owned<cl_program> Compiler::load(const std::string& batch) const {
  const std::optional<std::string> binary = disk_.load(signature_ + batch);
  if (!binary) {
    return nullptr;
  }
  const std::size_t size = binary->size();
  const auto* data = reinterpret_cast<const unsigned char*>(binary->data());
  Owned<cl_program> program(
      clCreateProgramWithBinary(context_, 1, &adapter_->handle, &size, &data, nullptr, nullptr));
  return program && finish(program.get()) == CL_SUCCESS ? std::move(program) : nullptr;
}

}  // namespace offramp::opencl
