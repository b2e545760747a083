#pragma once

#include "backends/halide/lowering/schedule.hpp"

// Halide's own JIT cannot keep code between processes. So pipelines are compiled to objects, which
// are cached on disk and linked into the process by LLVM's JIT.

namespace offramp::halide {

/// A kernel's code in this process. Equal kernels share it.
class Pipeline {
 public:
  /// Any number of threads may make pipelines at once.
  Pipeline(const gpu::Kernel& kernel, const Schedule& schedule, const Machine& machine);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// Equal only for equal pipelines.
  static std::string name_of(const gpu::Kernel& kernel, const Schedule& schedule,
                             const Machine& machine);

  /// With the arguments that `compile_pipeline` lists. Throws a DeviceError if the runtime fails.
  void run(void** arguments) const;

 private:
  std::string name_;
  int (*function_)(void**) = nullptr;
};

/// The address of one of the runtime's functions.
void* runtime_symbol(const char* name);

/// Throws a DeviceError with the runtime's message, if it has failed on this thread.
void check_runtime(int status, std::string_view action);

}  // namespace offramp::halide

/// One of the functions in HalideRuntime.h, from the runtime that pipelines are linked to.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_HALIDE_RUNTIME(name) \
  reinterpret_cast<decltype(&::name)>(offramp::halide::runtime_symbol(#name))
