// What can be said of the shaders' plans without a device.

#include <gtest/gtest.h>

#include <algorithm>

#include "harness/layers.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/recurrent.hpp"
#include "ir/ops/search.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/shader/lower.hpp"
#include "toolkits/gpu/shader/queue.hpp"

namespace offramp::testing {
namespace {

using shader::Capabilities;

/// A graph lowered for a device that does not exist, on each step's first route.
struct Lowered {
  Lowered(const TestGraph& graph, Precision precision, const Capabilities& device)
      : capabilities(device),
        partition(shader::prepare(graph.graph(), precision, capabilities)),
        plan(shader::lower(partition, graph.bindings(0), constants, capabilities)) {}

  /// Whether each step waits, with each port in a buffer of its own.
  std::vector<bool> waits() const {
    std::vector<std::shared_ptr<Buffer>> buffers(8);
    std::vector<device::Region> regions;
    for (std::shared_ptr<Buffer>& buffer : buffers) {
      buffer = host_memory().allocate(1);
      regions.push_back({buffer.get()});
    }
    const device::Arguments arguments{std::span(regions).first(3), std::span(regions).subspan(3, 4),
                                      regions.back()};
    std::vector<std::vector<shader::Binding>> bindings(plan.steps.size());
    std::vector<shader::Dispatch> dispatches(plan.steps.size());
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      dispatches[i].bindings = bindings[i] =
          plan.steps[i].routes.front().code<shader::Launch>().bindings;
      for (const shader::Binding& binding : bindings[i]) {
        dispatches[i].buffers.push_back(plan.places.resolve(binding.location, arguments));
      }
    }
    shader::drop_needless_waits(dispatches);
    std::vector<bool> waits(dispatches.size());
    for (std::size_t i = 0; i < waits.size(); ++i) {
      waits[i] = dispatches[i].waits;
    }
    return waits;
  }

  Capabilities capabilities;
  gpu::Constants constants{host_memory()};
  gpu::FusedGraph partition;
  gpu::Plan plan;
};

std::string refusal_of(const TestGraph& g, const Capabilities& capabilities) {
  const ir::Graph graph = g.graph();
  return shader::refusal(graph, graph.node(*graph.nodes().begin()), capabilities).value_or("");
}

TEST(ShaderBarriers, StandOnlyBetweenStepsThatShareMemory) {
  TestGraph g;
  const ir::ValueId x = g.input({1, 4, 8, 8});
  const ir::ValueId left = conv(g, x, 8, square(3));
  const ir::ValueId right = conv(g, x, 8, square(1));
  g.output(g.builder().transpose(conv(g, left, 4, square(1)), {0, 2, 3, 1}));
  g.output(g.builder().transpose(conv(g, right, 4, square(1)), {0, 2, 3, 1}));
  const std::vector<bool> waits = Lowered(g, Precision::Fp32, {}).waits();
  ASSERT_EQ(waits.size(), 4);
  EXPECT_FALSE(waits[0]);
  EXPECT_LT(std::ranges::count(waits, true), 3);
  EXPECT_GT(std::ranges::count(waits, true), 0);
}

TEST(ShaderBarriers, FollowReadsAndWritesOfOverlappingBytes) {
  const auto buffer = host_memory().allocate(1);
  const auto second_waits = [&](shader::Binding first, shader::Binding second) {
    std::vector<shader::Dispatch> dispatches(2, {nullptr, {{buffer.get(), 64}}, {}, 1});
    dispatches[0].bindings = {&first, 1};
    dispatches[1].bindings = {&second, 1};
    shader::drop_needless_waits(dispatches);
    return dispatches[1].waits;
  };
  EXPECT_TRUE(second_waits({{}, 0, 16, true}, {{}, 12, 20, false}));
  EXPECT_TRUE(second_waits({{}, -8, 4, false}, {{}, -16, -4, true}));
  EXPECT_TRUE(second_waits({{}, 0, 16, true}, {{}, 0, 16, true}));
  EXPECT_FALSE(second_waits({{}, 0, 16, true}, {{}, 16, 20, true}));
  EXPECT_FALSE(second_waits({{}, 0, 16, false}, {{}, 0, 16, false}));
}

TEST(ShaderPlans, RunLongAttentionAsOneKernelWithoutScoresInMemory) {
  for (const std::int64_t head : {32, 80, 256}) {
    TestGraph g;
    const Dims shape = {1, 2, 2000, head};
    const ir::ValueId mixed =
        g.add(ir::Attention{0.25}, {g.input(shape), g.input(shape), g.input(shape)});
    g.output(g.builder().transpose(mixed, {0, 2, 1, 3}));
    const Capabilities least{.max_threads = 128, .shared_bytes = 16384};
    const Lowered lowered(g, Precision::Fp32, least);
    ASSERT_EQ(lowered.plan.steps.size(), 1);
    EXPECT_TRUE(lowered.plan.steps[0].routes.back().name.starts_with("one kernel"));
    EXPECT_EQ(lowered.plan.places.layout.scratch_bytes(), 0);
  }
}

TEST(ShaderPlans, GiveAttentionOfAnyLengthTheSameCode) {
  const auto code_for = [](std::int64_t queries, std::int64_t keys) {
    TestGraph g;
    g.output(g.add(ir::Attention{0.25}, {g.input({2, 4, queries, 64}), g.input({2, 2, keys, 64}),
                                         g.input({2, 2, keys, 64}), g.input({2, 1, 1, keys})}));
    const Lowered lowered(g, Precision::Fp32, {});
    return lowered.plan.steps.at(0).routes.front().code<shader::Launch>().shader.key();
  };
  EXPECT_EQ(code_for(128, 128), code_for(77, 301));
}

/// The code of each step that has one of these names.
std::vector<std::string> code_of(const TestGraph& g, const std::vector<std::string>& names) {
  const Lowered lowered(g, Precision::Fp32, {});
  std::vector<std::string> keys;
  for (const gpu::Step& step : lowered.plan.steps) {
    if (contains(names, step.name)) {
      keys.push_back(step.routes.front().code<shader::Launch>().shader.key());
    }
  }
  return keys;
}

TEST(ShaderPlans, GiveAnyNumberOfBoxesTheSameCode) {
  const auto code_for = [](std::int64_t boxes, std::int64_t kept) {
    TestGraph g;
    const ir::ValueId slots =
        g.add(ir::KeptBoxes{{}, boxes}, {g.input({1, boxes, 4}), g.input({1, 1, boxes}),
                                         g.scalar(1e9, DType::Int64), g.scalar(0.5)});
    g.output(g.add(ir::ListNonZero{kept}, {slots, g.add(ir::CountNonZero{}, {slots})}));
    return code_of(g, {"count", "list", "sort", "merge", "suppress"});
  };
  ASSERT_EQ(code_for(77, 1).size(), 7);
  EXPECT_EQ(code_for(77, 1), code_for(2048, 300));
}

TEST(ShaderPlans, GiveAnyNumberOfRecurrentStepsTheSameLaunch) {
  const auto code_for = [](std::int64_t steps) {
    TestGraph g;
    const ir::ValueIds inputs = {g.input({steps, 2, 8}), g.weight({2, 256, 8}),
                                 g.weight({2, 256, 64})};
    g.output(g.builder().add_multi(ir::Recurrent{ir::RecurrentKind::Lstm, ir::Direction::Both},
                                   inputs)[0]);
    return code_of(g, {"recurrence"});
  };
  ASSERT_EQ(code_for(3).size(), 1);
  EXPECT_EQ(code_for(3), code_for(2000));
}

TEST(ShaderPlans, KeepToTheDevicesLimits) {
  TestGraph g;
  g.output(linear(g, g.input({512, 512}), 512));
  const Capabilities small{.max_threads = 128, .shared_bytes = 8192};
  const Lowered lowered(g, Precision::Fp32, small);
  ASSERT_FALSE(lowered.plan.steps.at(0).routes.empty());
  for (const gpu::Route& route : lowered.plan.steps[0].routes) {
    const shader::Shader shader = route.code<shader::Launch>().shader;
    EXPECT_LE(shader.threads, small.max_threads);
    const std::string& array = shader.shared.at(0);
    EXPECT_LE(16 * std::stoi(array.substr(array.find('[') + 1)), small.shared_bytes) << array;
  }
}

TEST(ShaderPlans, LetPlainTilingsCompeteWithMatrices) {
  TestGraph g;
  g.output(linear(g, g.input({512, 512}), 512));
  const Lowered lowered(g, Precision::Fp16, {.matrices = shader::MatrixShape{16, 16, 16}});
  const std::vector<gpu::Route>& routes = lowered.plan.steps.at(0).routes;
  EXPECT_TRUE(routes.front().name.starts_with("matrices"));
  EXPECT_TRUE(routes.back().name.starts_with("floats"));
}

TEST(ShaderSubmissions, EndBeforeTheyGrowLong) {
  std::vector<shader::Dispatch> dispatches;
  for (const double operations : {1e9, 1e9, 1e9, 1e12, 1e3, 1e3}) {
    dispatches.push_back({nullptr, {}, {}, 1, true, operations});
  }
  const auto lengths = [&](int cores) {
    return transformed<std::vector<std::size_t>>(shader::split_for_watchdog(dispatches, cores),
                                                 [](auto run) { return run.size(); });
  };
  EXPECT_EQ(lengths(1), (std::vector<std::size_t>{2, 1, 1, 2}));
  EXPECT_EQ(lengths(1000), (std::vector<std::size_t>{6}));
}

TEST(ShaderRefusals, NameWhatTheDeviceLacks) {
  const auto exponential = [](DType dtype) {
    TestGraph g;
    g.output(g.add(ir::Unary{ir::UnaryKind::Exp}, {g.input({100}, dtype)}));
    return g;
  };
  using shader::Float64Support;
  EXPECT_EQ(refusal_of(exponential(DType::Float64), {}), "the device has no float64 type");
  EXPECT_EQ(refusal_of(exponential(DType::Float64), {.float64 = Float64Support::Arithmetic}),
            "the device has no float64 functions");
  EXPECT_EQ(refusal_of(exponential(DType::Float64), {.float64 = Float64Support::Functions}), "");
  EXPECT_EQ(refusal_of(exponential(DType::Float16), {.shorts = false}),
            "the device has no float16 type");
  EXPECT_EQ(refusal_of(exponential(DType::Float32), {.max_buffer_bytes = 399}),
            "a float32[100] takes 400 bytes, and the device's largest buffer has 399");
}

}  // namespace
}  // namespace offramp::testing
