// What can be checked without a GPU: that every generated kernel compiles.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "backends/cuda/nvidia/nvrtc.hpp"
#include "cuda/offline.hpp"
#include "cuda/quantized_layers.hpp"
#include "harness/cases.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/search.hpp"
#include "platform/parallel.hpp"
#include "support/format.hpp"

namespace offramp::testing {
namespace {

class Compiles : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::nvrtc_version();
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// Collects the kernels of the first `routes` routes of every step.
  void collect(const Case& one, const cuda::Settings& settings, std::size_t routes) {
    SCOPED_TRACE(one.name);
    std::vector<gpu::Plan> plans;
    ASSERT_NO_THROW(plans = plan_offline(one.graph(), settings));
    for (const gpu::Plan& plan : plans) {
      for (const gpu::Step& step : plan.steps) {
        for (std::size_t i = 0; i < std::min(routes, step.routes.size()); ++i) {
          for (const cuda::Call& call : step.routes[i].code<cuda::Calls>()) {
            if (const auto* kernel = std::get_if<cuda::KernelCall>(&call)) {
              origins_.emplace(kernel->source, one.name + ": " + step.name);
            }
          }
        }
      }
    }
  }

  void compile_all(const cuda::Architecture& architecture) {
    const std::vector<std::pair<std::string, std::string>> jobs(origins_.begin(), origins_.end());
    ASSERT_FALSE(jobs.empty());
    RecordProperty("kernels", static_cast<int>(jobs.size()));
    run_in_parallel(jobs.size(), [&](std::size_t i) {
      const auto& [source, origin] = jobs[i];
      try {
        EXPECT_TRUE(cuda::compile_kernel(source, architecture.version).starts_with("\177ELF"));
      } catch (const device::CompileError& error) {
        ADD_FAILURE() << origin << "\n" << error.what() << source;
      }
    });
  }

  /// By source.
  std::map<std::string, std::string> origins_;
};

TEST_F(Compiles, TheProbeOnlyForAGpuThatNvrtcKnows) {
  EXPECT_FALSE(cuda::probe_kernel(hopper.version).empty());
  EXPECT_THROW(cuda::probe_kernel(30), DeviceError);
}

TEST_F(Compiles, TheDifferentialSuite) {
  for (const Case& one : all_cases()) {
    for (const Precision precision :
         {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16}) {
      collect(one, {hopper, precision}, 1);
    }
  }
  compile_all(hopper);
}

TEST_F(Compiles, TheKernelsOfDecodersAndOfIrregularOps) {
  for (const Cases& cases : {decoder_cases(), irregular_cases(), long_row_cases(), tiled_cases()}) {
    for (const Case& one : cases) {
      collect(one, {hopper, Precision::Fp16}, 1);
    }
  }
  compile_all(hopper);
}

TEST_F(Compiles, TheKernelsOfDetectorsAndOfRecurrentLayers) {
  const auto build = [](TestGraph& g) {
    const ir::ValueId kept =
        g.add(ir::KeptBoxes{{}, 30}, {g.input({2, 90, 4}), g.input({2, 3, 90}),
                                      g.scalar(30, DType::Int64), g.scalar(0.5), g.scalar(0.1)});
    g.output(g.add(ir::ListNonZero{5}, {kept, g.add(ir::CountNonZero{}, {kept})}));
  };
  collect({"detector", build}, {hopper, Precision::Fp16}, 1);
  collect(detection_cases().back(), {hopper, Precision::Fp16}, 1);
  for (const Case& one : recurrent_cases()) {
    if (one.name == "gru" || one.name == "lstm_with_rounded_state") {
      collect(one, {hopper, Precision::Fp16}, 1);
    }
  }
  compile_all(hopper);
}

TEST_F(Compiles, EveryRouteOfABlockOfConvolutions) {
  collect(route_cases().front(), {hopper, Precision::Fp16}, SIZE_MAX);
  compile_all(hopper);
}

TEST_F(Compiles, TheIntegerKernels) {
  const Case layers{"quantized_layers", quantized_layers};
  const auto prefers_integers = [](const gpu::Step& step) {
    return step.routes.front().name.starts_with("int8");
  };
  for (const gpu::Plan& plan : plan_offline(layers.graph(), {ampere})) {
    EXPECT_EQ(std::ranges::count_if(plan.steps, prefers_integers), 4);
  }
  collect(layers, {ampere}, 1);
  compile_all(ampere);
}

TEST_F(Compiles, ForAmpere) {
  for (const Case& one : route_cases()) {
    collect(one, {ampere, Precision::Bf16}, 1);
  }
  compile_all(ampere);
}

TEST_F(Compiles, ForTuring) {
  for (const Case& one : route_cases()) {
    if (one.name == "bottleneck" || one.name == "masked_attention") {
      collect(one, {turing, Precision::Bf16}, SIZE_MAX);
      collect(one, {turing, Precision::Fp16}, 1);
    }
  }
  compile_all(turing);
}

TEST_F(Compiles, NotWhatIsMalformed) {
  EXPECT_THROW(cuda::compile_kernel("no kernel", hopper.version), device::CompileError);
}

}  // namespace
}  // namespace offramp::testing
