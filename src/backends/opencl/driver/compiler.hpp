#pragma once

#include "backends/opencl/driver/api.hpp"
#include "device/disk_cache.hpp"
#include "toolkits/gpu/shader/gpu.hpp"

namespace offramp::opencl {

/// One kernel of a program.
struct Function final : shader::Pipeline {
  std::shared_ptr<std::remove_pointer_t<cl_program>> program;
  std::string name;
  std::size_t threads = 0;
};

/// Starting a driver's compiler costs more than most kernels do, so they are built in batches. The
/// disk holds each batch's binary, and for each kernel the name of a batch that has it.
class Compiler {
 public:
  Compiler(const Adapter& adapter, cl_context context);

  /// Of the device, its driver, and the text that all kernels share.
  const std::string& signature() const { return signature_; }
  /// One Function for each. One thread calls it at a time.
  std::vector<std::unique_ptr<shader::Pipeline>> build(
      std::span<const shader::Shader* const> shaders) const;

 private:
  using Job = std::pair<const shader::Shader*, Function*>;

  void build_batch(std::span<const Job> jobs) const;
  void store(cl_program program, std::span<const Job> jobs) const;
  /// Null if the disk has no such batch, or the driver turns it down.
  Owned<cl_program> load(const std::string& batch) const;
  cl_int finish(cl_program program) const;

  const Adapter* adapter_;
  cl_context context_;
  std::string prelude_;
  std::string signature_;
  device::DiskCache disk_{"opencl-kernels"};
};

}  // namespace offramp::opencl
