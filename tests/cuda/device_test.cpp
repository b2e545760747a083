#include <thread>

#include "backends/cuda/execution/gpu.hpp"
#include "backends/cuda/execution/modules.hpp"
#include "cuda/gpu.hpp"
#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::testing {
namespace {

using CudaDevice = OnGpu;

TEST(CudaBackend, HasAGpuOrSaysWhatIsMissing) {
  try {
    EXPECT_EQ(cuda::backend().units().at(0).suffix, "0");
  } catch (const DeviceError& error) {
    const std::string message = error.what();
    EXPECT_TRUE(message.starts_with("the NVIDIA driver") ||
                message.find("is missing") != message.npos)
        << message;
  }
}

TEST_F(CudaDevice, ReportsAnIndexOutOfRangeAndGoesOn) {
  expect_bad_indices_are_reported(open());
}

TEST_F(CudaDevice, ReportsIntegerDivisionByZero) {
  expect_division_by_zero_is_reported(open());
}

TEST_F(CudaDevice, RunsOutOfMemoryAndGoesOn) {
  const auto device = open();
  const std::string message =
      message_of<DeviceError>([&] { device->memory().allocate(std::size_t{1} << 42); });
  EXPECT_TRUE(message.starts_with("cuda:0 is out of memory")) << message;
  const TestGraph g = route_cases().front().graph();
  expect_matches_reference(*load_unguarded(g, device), g, tolerance_of(Precision::Fp32));
}

TEST_F(CudaDevice, LeavesNoContextCurrent) {
  const TestGraph g = route_cases().front().graph();
  load_unguarded(g, open())->run(g.inputs(0));
  CUcontext popped = nullptr;
  EXPECT_EQ(cuda::driver().cuCtxPopCurrent(&popped), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(CudaDevice, ServesSeveralThreadsAtChangingShapes) {
  TestGraph g;
  const ir::ValueId x = g.input({g.symbol("batch", {1, 2, 3, 4, 5}), 16, 12, 12});
  g.output(linear(g, conv(g, x, 32, square(3, 1, 1)), 40));
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    const auto program = load_unguarded(g, open(precision));
    std::vector<std::jthread> threads(6);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 3; ++round) {
          EXPECT_NO_THROW(expect_matches_reference(*program, g, tolerance_of(precision)));
        }
      });
    }
  }
}

TEST_F(CudaDevice, CompilesNothingForNewShapes) {
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    expect_new_shapes_compile_nothing(open(precision), precision, cuda::Modules::count_built);
  }
}

TEST_F(CudaDevice, CopiesMoreThanItsPinnedMemory) {
  expect_bytes_come_back(*open(), 150);
}

TEST_F(CudaDevice, IndexesPastTwoBillionElements) {
  constexpr std::int64_t far = (std::int64_t{1} << 30) + 8;
  TestGraph g;
  const ir::ValueId x = g.input({2, 16}, DType::UInt8, {1, 255});
  const ir::ValueId padded = g.add(ir::Pad{ir::PadMode::Constant, {0, far}, {0, 0}}, {x});
  g.output(g.add(ir::Gather{1}, {padded, g.input(Tensor::of<std::int64_t>({2}, {-1, far}))}));
  const std::vector<Value> inputs = g.inputs(0);
  const auto sent = inputs[0].tensor().data<std::uint8_t>();
  const Tensor expected = Tensor::of<std::uint8_t>({2, 2}, {sent[15], sent[0], sent[31], sent[16]});
  EXPECT_TRUE(matches(load_unguarded(g, open())->run(inputs)[0].tensor(), expected, 0));
}

TEST_F(CudaDevice, TakesUnalignedPortsAndTimesItsSteps) {
  // Steps of a microsecond or two are lost in the jitter of a launch.
  expect_unaligned_ports_work(*open(), 16384, 0.1);
}

/// It reads the whole GPU's free memory, so other programs on it would disturb it.
TEST_F(CudaDevice, MemoryStaysFlatOverAThousandShapes) {
  std::vector<std::int64_t> lengths(1200);
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    lengths[i] = static_cast<std::int64_t>(lengths.size() - i);
  }
  TestGraph g;
  const ir::ValueId x = g.input({g.symbol("length", lengths), 64});
  g.output(g.add(ir::Softmax{1}, {linear(g, x, 256)}));
  const auto program = load_unguarded(g, open(Precision::Fp16));
  const auto free_bytes_after = [&](int first, int end) {
    for (int run = 2 * first; run < 2 * end; ++run) {
      program->run(g.inputs(run / 2));
    }
    const cuda::ContextScope scope(cuda::Gpu::get(0).context());
    std::size_t free = 0;
    std::size_t total = 0;
    cuda::check(cuda::driver().cuMemGetInfo(&free, &total), "report its memory");
    return free;
  };
  const std::size_t before = free_bytes_after(0, 200);
  EXPECT_GE(free_bytes_after(200, 1200) + (std::size_t{8} << 20), before);
}

}  // namespace
}  // namespace offramp::testing
