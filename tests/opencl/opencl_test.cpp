#include <dlfcn.h>

#include "backends/opencl/driver/api.hpp"
#include "backends/opencl/driver/backend.hpp"
#include "gpu_toolkit/suite/suite.hpp"

namespace {
bool is_lost = false;
}  // namespace

/// Stands in front of the loader's.
cl_int clFinish(cl_command_queue queue) {
  const cl_int status = reinterpret_cast<decltype(&clFinish)>(dlsym(RTLD_NEXT, "clFinish"))(queue);
  return is_lost ? CL_INVALID_COMMAND_QUEUE : status;
}

namespace offramp::testing {
namespace {

/// PoCL takes a second to start its compiler whenever no context was open.
class OpenContext final : public ::testing::Environment {
  void SetUp() override {
    if (unavailable_reason({.devices = {"opencl"}}).empty()) {
      gpu_ = opencl::backend().gpu(0);
    }
  }
  void TearDown() override { gpu_.reset(); }

  std::shared_ptr<shader::Gpu> gpu_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): the only place before gtest's main.
[[maybe_unused]] const auto* const open_context =
    ::testing::AddGlobalTestEnvironment(new OpenContext);

OFFRAMP_DIFFERENTIAL_SUITE(OpenCl, targets_of("opencl", {Precision::Fp32}), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClDecoder, targets_of("opencl", {Precision::Fp32}), decoder_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClEdges, targets_of("opencl", {Precision::Fp32}),
                           scalar_edge_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClExtremes, targets_of("opencl", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16Extremes, targets_of("opencl", {Precision::Fp16}),
                           extreme_half_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16, targets_of("opencl", {Precision::Fp16}),
                           all_if_quick(opencl::backend(), all_cases(),
                                        {"mobile_block", "attention_masks"}));
INSTANTIATE_TEST_SUITE_P(OpenCl, GeneratedKernels, ::testing::Values("opencl"));
INSTANTIATE_TEST_SUITE_P(OpenCl, ShaderKernels,
                         ::testing::Values(ShaderBackend{"opencl", &opencl::backend(), &is_lost}));

}  // namespace
}  // namespace offramp::testing
