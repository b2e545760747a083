#include "backends/opencl/driver/api.hpp"
#include "backends/opencl/driver/backend.hpp"
#include "gpu_toolkit/suite/suite.hpp"
#include "harness/layers.hpp"
#include "harness/required_devices.hpp"

namespace {
bool is_lost = false;
bool do_kernels_fail = false;
std::size_t most_threads = SIZE_MAX;

#define REAL(name) reinterpret_cast<decltype(&(name))>(offramp::opencl::loader().find(#name))

cl_int finish(cl_command_queue queue) {
  const cl_int status = REAL(clFinish)(queue);
  return is_lost ? CL_INVALID_COMMAND_QUEUE : status;
}

cl_int describe_event(cl_event event, cl_event_info name, std::size_t size, void* value,
                      std::size_t* needed) {
  const auto real = REAL(clGetEventInfo);
  const cl_int status = real(event, name, size, value, needed);
  if (do_kernels_fail && name == CL_EVENT_COMMAND_EXECUTION_STATUS) {
    *static_cast<cl_int*>(value) = CL_OUT_OF_RESOURCES;
  }
  return status;
}

cl_int describe_workgroup(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                          std::size_t size, void* value, std::size_t* needed) {
  const auto real = REAL(clGetKernelWorkGroupInfo);
  const cl_int status = real(kernel, device, name, size, value, needed);
  if (name == CL_KERNEL_WORK_GROUP_SIZE) {
    *static_cast<std::size_t*>(value) = std::min(*static_cast<std::size_t*>(value), most_threads);
  }
  return status;
}

[[gnu::constructor]] void stand_in_front_of_the_loader() {
  offramp::opencl::clFinish = finish;
  offramp::opencl::clGetEventInfo = describe_event;
  offramp::opencl::clGetKernelWorkGroupInfo = describe_workgroup;
}
}  // namespace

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
OFFRAMP_DIFFERENTIAL_SUITE(OpenClIrregular, targets_of("opencl", {Precision::Fp32}),
                           irregular_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClEdges, targets_of("opencl", {Precision::Fp32}),
                           scalar_edge_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClDetection, targets_of("opencl", {Precision::Fp32}),
                           detection_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClRecurrent, targets_of("opencl", {Precision::Fp32}),
                           recurrent_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16Recurrent, targets_of("opencl", {Precision::Fp16}),
                           all_if_quick(opencl::backend(), recurrent_cases(), {"gru"}));
OFFRAMP_DIFFERENTIAL_SUITE(OpenClTiled, targets_of("opencl", {Precision::Fp32}), tiled_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16Tiled, targets_of("opencl", {Precision::Fp16}),
                           all_if_quick(opencl::backend(), tiled_cases(),
                                        {"attention_with_hidden_tiles"}));
OFFRAMP_DIFFERENTIAL_SUITE(OpenClExtremes, targets_of("opencl", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16Extremes, targets_of("opencl", {Precision::Fp16}),
                           extreme_half_cases());
OFFRAMP_DIFFERENTIAL_SUITE(OpenClBf16Extremes, targets_of("opencl", {Precision::Bf16}),
                           Cases{extreme_half_cases().back()});
OFFRAMP_DIFFERENTIAL_SUITE(OpenClFp16, targets_of("opencl", {Precision::Fp16}),
                           all_if_quick(opencl::backend(), all_cases(),
                                        {"mobile_block", "attention_masks"}));
INSTANTIATE_TEST_SUITE_P(OpenCl, GeneratedKernels, ::testing::Values("opencl"));
INSTANTIATE_TEST_SUITE_P(OpenCl, ShaderKernels,
                         ::testing::Values(ShaderBackend{"opencl", &opencl::backend(), &is_lost}));

class OpenClDriver : public ::testing::Test {
 protected:
  void SetUp() override { need_device({.devices = {"opencl"}}); }

  static std::shared_ptr<device::Device> open() {
    return opencl::backend().open({"opencl", "0", Precision::Fp32, 0, {{"tuned_shapes", "0"}}});
  }
};

TEST_F(OpenClDriver, ReportsAKernelThatFailed) {
  TestGraph g;
  g.output(g.add(ir::Unary{ir::UnaryKind::Neg}, {g.input({8})}));
  const auto program = load_on(g, open());
  do_kernels_fail = true;
  const std::string message = message_of<DeviceError>([&] { program->run(g.inputs(0)); });
  do_kernels_fail = false;
  EXPECT_NE(message.find("failed to run a kernel"), std::string::npos) << message;
}

TEST_F(OpenClDriver, PassesOverKernelsWhoseWorkgroupsDoNotFit) {
  // No other test has this epilogue, so its kernels are built here.
  TestGraph g;
  g.output(g.add(ir::Unary{ir::UnaryKind::Asinh}, {linear(g, g.input({16, 512}), 16)}));
  const auto device = open();
  most_threads = 128;
  const auto steps = device->compile(g.graph())->specialise(g.bindings(0))->steps();
  most_threads = SIZE_MAX;
  // The tilings that suit so deep a product have 256 threads.
  EXPECT_EQ(steps.at(0).kernel.find("slices"), std::string::npos) << steps[0].kernel;
  expect_matches_reference(*load_on(g, device), g, tolerance_of(Precision::Fp32));
}

}  // namespace
}  // namespace offramp::testing
