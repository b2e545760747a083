// The differential suite, planned and compiled for GPUs that are not there.

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>

#include "backends/vulkan/driver/compiler.hpp"
#include "backends/vulkan/driver/glsl.hpp"
#include "backends/vulkan/driver/gpu.hpp"
#include "harness/cases.hpp"
#include "ir/ops/recurrent.hpp"
#include "passes/simplify.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/shader/lower.hpp"

namespace offramp::testing {
namespace {

using shader::Capabilities;

struct Planned {
  /// Of every route, and of each step's first, by their keys.
  std::map<std::string, shader::Shader> all;
  std::map<std::string, shader::Shader> first;
  int tiled_steps = 0;
};

Planned plan(const Cases& cases, const Capabilities& device) {
  Planned planned;
  for (const Case& one : cases) {
    const TestGraph graph = one.graph();
    ir::Graph simplified = graph.graph();
    const auto is_recurrent = [](const ir::Graph& it, ir::NodeId id) {
      return it.node(id).op.is<ir::Recurrent>();
    };
    passes::simplify(simplified, {.keeps_layer = is_recurrent});
    if (std::ranges::any_of(simplified.nodes(), [&](ir::NodeId id) {
          return shader::refusal(simplified, simplified.node(id), device).has_value();
        })) {
      continue;
    }
    gpu::Constants constants(host_memory());
    const gpu::FusedGraph partition =
        shader::prepare(std::move(simplified), Precision::Fp16, device);
    for (const gpu::Step& step :
         shader::lower(partition, graph.bindings(0), constants, device).steps) {
      planned.tiled_steps += step.routes.front().name.find(" by ") != std::string::npos ? 1 : 0;
      for (const gpu::Route& route : step.routes) {
        const auto launch = route.code<shader::Launch>();
        for (const shader::Launch& earlier : launch.earlier) {
          planned.all[earlier.shader.key()] = earlier.shader;
        }
        const shader::Shader& shader = launch.shader;
        planned.all[shader.key()] = shader;
        if (&route == &step.routes.front()) {
          planned.first[shader.key()] = shader;
        }
      }
    }
  }
  return planned;
}

Cases tiled_and_plain_cases() {
  return joined(joined(all_cases(), tiled_cases()), recurrent_cases());
}

int shared_bytes(const shader::Shader& shader) {
  int bytes = 0;
  for (const std::string& array : shader.shared) {
    const bool is_wide =
        array.starts_with("double") || array.starts_with("int64") || array.starts_with("uint64");
    bytes += (array.starts_with("uvec4") ? 16
              : is_wide                  ? 8
                                         : 4) *
             std::stoi(array.substr(array.find('[') + 1));
  }
  return bytes;
}

/// As the back end reads them. It uses no subgroups of more than 64.
Capabilities limits(int subgroup, int cores, int threads, int shared, bool bytes = true) {
  return {.hardware = {subgroup <= 64 ? subgroup : 32, cores, std::min(threads, 512)},
          .max_threads = threads,
          .shared_bytes = shared,
          .shuffles = subgroup <= 64,
          .keeps_denormals = false,
          .bytes = bytes,
          .max_buffer_bytes = 1 << 30};
}

class OtherVendors : public ::testing::TestWithParam<std::string> {};

TEST_P(OtherVendors, GetKernelsWithinTheirLimits) {
  // From Mesa 25.0's RADV, ANV, PanVK and Turnip. PanVK asks the chip for its most threads, so the
  // two counts here are guesses. Turnip loads single bytes only from Adreno 7xx on.
  const std::map<std::string, Capabilities> parts = {
      {"radeon", limits(64, 80, 1024, 65536)},
      {"intel", limits(32, 16, 1024, 65536)},
      {"mali", limits(16, 16, 512, 32768)},
      {"mali_bifrost", limits(8, 16, 256, 32768)},
      {"adreno", limits(128, 16, 1024, 32768)},
      {"adreno_6xx", limits(128, 16, 1024, 32768, false)},
      {"least_allowed", limits(4, 16, 128, 16384)}};
  vulkan::Adapter adapter{.rounding_control = GetParam() != "least_allowed",
                          .capabilities = parts.at(GetParam())};
  adapter.properties.limits.maxPushConstantsSize = 128;
  const Planned planned = plan(tiled_and_plain_cases(), adapter.capabilities);
  EXPECT_GT(planned.tiled_steps, 20);
  for (const auto& [key, shader] : planned.all) {
    EXPECT_LE(shader.threads, adapter.capabilities.max_threads);
    EXPECT_LE(shared_bytes(shader), adapter.capabilities.shared_bytes);
  }
  for (const auto& [key, shader] : plan({route_cases().front()}, adapter.capabilities).first) {
    EXPECT_NO_THROW(vulkan::compiler().compile(to_glsl(shader, adapter)));
  }
}

INSTANTIATE_TEST_SUITE_P(Vulkan, OtherVendors,
                         ::testing::Values("radeon", "intel", "mali", "mali_bifrost", "adreno",
                                           "adreno_6xx", "least_allowed"));

/// RADV compiles for the chip that this variable names, and reports its limits, but runs nothing.
TEST(AmdsCompiler, BuildsTheSuiteWithTiles) {
  if (std::getenv("RADV_FORCE_FAMILY") == nullptr) {
    GTEST_SKIP() << "RADV_FORCE_FAMILY is not set";
  }
  const auto gpu = shader::shared_gpu<vulkan::Gpu>(0);
  ASSERT_TRUE(gpu->adapter().driver.starts_with("radv")) << gpu->adapter().driver;
  EXPECT_TRUE(gpu->adapter().rounding_control);
  const Planned planned = plan(tiled_and_plain_cases(), gpu->capabilities());
  EXPECT_GT(planned.tiled_steps, 20);
  std::vector<const shader::Shader*> shaders;
  shaders.reserve(planned.first.size());
  for (const auto& [key, shader] : planned.first) {
    shaders.push_back(&shader);
  }
  EXPECT_EQ(gpu->pipelines(shaders).size(), shaders.size());
}

}  // namespace
}  // namespace offramp::testing
