#pragma once

#include "backends/cuda/codegen/call.hpp"
#include "toolkits/gpu/loop_ir/print.hpp"

namespace offramp::cuda {

/// A printed kernel body with what it needs from the function around it.
struct Fragment {
  std::string body;
  /// Declarations, separated by commas.
  std::string parameters;
  std::vector<Argument> arguments;
};

Fragment print_fragment(const gpu::Kernel& kernel, const gpu::Schedule& schedule,
                        const gpu::PrintOptions& options);

/// A generated kernel as a launch of its own.
KernelCall loop_call(const gpu::Kernel& kernel, const gpu::Schedule& schedule, bool bake_sizes);

}  // namespace offramp::cuda
