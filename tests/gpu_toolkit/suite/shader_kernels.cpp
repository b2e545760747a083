#include <algorithm>
#include <cstdlib>

#include "gpu_toolkit/suite/suite.hpp"
#include "harness/compare.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/softmax.hpp"

namespace offramp::testing {
namespace {

constexpr std::size_t every_route = 99;

bool is_quick(const shader::Backend& backend) {
  try {
    return std::getenv("OFFRAMP_SLOW_TESTS") != nullptr || backend.units().front().is_hardware;
  } catch (const DeviceError&) {
    return false;
  }
}

/// Rows, columns and depth all end inside a tile.
TestGraph one_convolution() {
  TestGraph g;
  const ir::ValueId x = g.builder().transpose(g.input({1, 9, 8, 40}), {0, 3, 1, 2});
  const ir::ValueId y =
      g.add(ir::Activation{ir::ActivationKind::Relu}, {conv(g, x, 44, square(3, 1, 1))});
  g.output(g.builder().transpose(y, {0, 2, 3, 1}));
  return g;
}

}  // namespace

void PrintTo(const ShaderBackend& it, std::ostream* out) {
  *out << it.name;
}

Cases all_if_quick(const shader::Backend& backend, Cases all,
                   const std::vector<std::string>& names) {
  if (!is_quick(backend)) {
    std::erase_if(all, [&](const Case& it) { return std::ranges::count(names, it.name) == 0; });
  }
  return all;
}

void ShaderKernels::SetUp() {
  try {
    GetParam().backend->units();
    gpu_ = GetParam().backend->gpu(0);
  } catch (const DeviceError& error) {
    report_missing(GetParam().name, error.what());
  }
}

std::shared_ptr<device::Device> ShaderKernels::open(Precision precision,
                                                    const shader::Overrides& overrides) const {
  return GetParam().backend->open_with(
      {GetParam().name, "0", precision, 0, {{"tuned_shapes", "0"}}}, overrides);
}

std::string ShaderKernels::expect_routes_match(const TestGraph& graph, Precision precision,
                                               shader::Overrides overrides,
                                               std::size_t most_routes) const {
  std::string all;
  std::string previous;
  for (overrides.route = 0; *overrides.route < most_routes; ++*overrides.route) {
    const auto device = open(precision, overrides);
    const auto executable = device->compile(graph.graph());
    std::string names;
    for (const device::StepInfo& step : executable->specialise(graph.bindings(0))->steps()) {
      names += step.kernel + "\n";
    }
    if (names == previous) {
      break;
    }
    SCOPED_TRACE(names);
    expect_matches_reference(*load_on(graph, device), graph, tolerance_of(precision));
    all += previous = names;
  }
  return all;
}

TEST_P(ShaderKernels, MultiplyFloatsInEveryTiling) {
  const std::string names =
      expect_routes_match(one_convolution(), Precision::Fp32, {}, every_route);
  EXPECT_NE(names.find("floats"), std::string::npos) << names;
  EXPECT_NE(names.find("slices"), std::string::npos) << names;
  EXPECT_NE(names.find("direct"), std::string::npos) << names;
}

TEST_P(ShaderKernels, MultiplyHalvesAsFloatsWithoutMatrices) {
  shader::Capabilities capabilities = gpu_->capabilities();
  capabilities.matrices.reset();
  const std::string names =
      expect_routes_match(one_convolution(), Precision::Fp16, {.capabilities = capabilities},
                          is_quick(*GetParam().backend) ? every_route : 2);
  EXPECT_NE(names.find("floats"), std::string::npos) << names;
}

TEST_P(ShaderKernels, MultiplyMatrices) {
  if (!gpu_->capabilities().matrices) {
    GTEST_SKIP() << gpu_->model() << ", or the shader compiler, has no cooperative matrices";
  }
  const std::string names = expect_routes_match(one_convolution(), Precision::Fp16, {},
                                                is_quick(*GetParam().backend) ? every_route : 3);
  EXPECT_NE(names.find("matrices"), std::string::npos) << names;
}

TEST_P(ShaderKernels, MultiplyIntegersInTiles) {
  TestGraph g;
  g.output(g.add(ir::MatMul{}, {g.input({2, 37, 70}, DType::Int32, {-2e9, 2e9}),
                                g.weight({70, 21}, DType::Int32, {-255, 255})}));
  const std::string names =
      expect_routes_match(g, Precision::Fp32, {}, is_quick(*GetParam().backend) ? every_route : 1);
  EXPECT_NE(names.find("integers"), std::string::npos) << names;
}

TEST_P(ShaderKernels, AttendInEveryTiling) {
  TestGraph g;
  g.output(g.add(ir::Attention{0.3}, {g.input({1, 2, 70, 40}), g.input({1, 1, 75, 40}),
                                      g.input({1, 1, 75, 36}), g.input({1, 1, 70, 75})}));
  std::string names = expect_routes_match(g, Precision::Fp32, {}, every_route);
  EXPECT_NE(names.find("one kernel, floats"), std::string::npos) << names;
  EXPECT_NE(names.find("separate passes"), std::string::npos) << names;
  if (gpu_->capabilities().matrices) {
    names = expect_routes_match(g, Precision::Fp16, {},
                                is_quick(*GetParam().backend) ? every_route : 1);
    EXPECT_NE(names.find("one kernel, matrices"), std::string::npos) << names;
  }
}

TEST_P(ShaderKernels, TimeARouteOfSeveralLaunches) {
  if (!is_quick(*GetParam().backend)) {
    GTEST_SKIP() << "a software driver takes too long to compile these; set OFFRAMP_SLOW_TESTS";
  }
  TestGraph g;
  const Dims shape = {1, 2, 20, 16};
  g.output(g.add(ir::Attention{0.3}, {g.input(shape), g.input(shape), g.input(shape)}));
  const auto device =
      GetParam().backend->open({GetParam().name, "0", Precision::Fp32, 0, {{"tuned_shapes", "1"}}});
  expect_matches_reference(*load_on(g, device), g, tolerance_of(Precision::Fp32));
}

TEST_P(ShaderKernels, RunARecurrentLayerWithoutTheHost) {
  const TestGraph g = recurrent_cases().front().graph();
  const Options options{.devices = {GetParam().name}, .fallback = Fallback::Forbid};
  const Explanation explanation = explain(*compile(g.graph(), options));
  EXPECT_TRUE(explanation.on_host.empty()) << to_string(explanation);
  EXPECT_EQ(explanation.partitions.size(), 1) << to_string(explanation);
}

TEST_P(ShaderKernels, TileThinProductsAsOnAGpu) {
  if (!is_quick(*GetParam().backend) && !gpu_->model().starts_with("Oclgrind")) {
    GTEST_SKIP() << "a software driver takes too long to compile these; set OFFRAMP_SLOW_TESTS";
  }
  TestGraph g;
  g.output(linear(g, g.input({2, 240}), 10));
  g.output(conv(g, g.input({1, 12, 2, 2}), 5, square(3, 2, 1)));
  shader::Capabilities capabilities = gpu_->capabilities();
  capabilities.is_hardware = true;
  const std::string names =
      expect_routes_match(g, Precision::Fp32, {.capabilities = capabilities}, every_route);
  EXPECT_NE(names.find("16 slices"), std::string::npos) << names;
}

TEST_P(ShaderKernels, ReduceInLargeGroupsWithAndWithoutShuffles) {
  TestGraph g;
  g.output(g.add(ir::Softmax{1}, {g.input({2, 2050})}));
  g.output(g.add(ir::Softmax{0}, {g.input({70, 12})}));
  shader::Capabilities capabilities = gpu_->capabilities();
  capabilities.hardware.cores = 100;
  expect_routes_match(g, Precision::Fp32, {.capabilities = capabilities}, 1);
  capabilities.shuffles = false;
  expect_routes_match(g, Precision::Fp32, {.capabilities = capabilities}, 1);
}

TEST_P(ShaderKernels, SplitLongRowsOverManyCores) {
  shader::Capabilities capabilities = gpu_->capabilities();
  capabilities.hardware.cores = 100;
  for (const Case& one : long_row_cases()) {
    const std::string names =
        expect_routes_match(one.graph(), Precision::Fp32, {.capabilities = capabilities}, 1);
    EXPECT_NE(names.find("parts"), std::string::npos) << names;
  }
}

TEST_P(ShaderKernels, SpreadAnArenaOverBuffers) {
  TestGraph g;
  const ir::ValueId x = g.input({16, 64});
  const ir::ValueId first = g.add(ir::Softmax{0}, {x});
  const ir::ValueId second = g.add(ir::Softmax{1}, {first});
  const ir::ValueId third = g.add(ir::Softmax{0}, {second});
  const ir::ValueId sum = g.add(ir::Binary{ir::BinaryKind::Add}, {first, second});
  g.output(g.add(ir::Binary{ir::BinaryKind::Add}, {sum, g.add(ir::Softmax{1}, {third})}));
  shader::Capabilities capabilities = gpu_->capabilities();
  const auto arena_bytes = [&] {
    const auto device = open(Precision::Fp32, {.capabilities = capabilities});
    return device->compile(g.graph())->specialise(g.bindings(0))->scratch_bytes();
  };
  constexpr std::size_t largest = 5000;
  ASSERT_GT(arena_bytes(), 2 * largest);
  capabilities.max_buffer_bytes = largest;
  EXPECT_LE(arena_bytes(), largest);
  expect_routes_match(g, Precision::Fp32, {.capabilities = capabilities}, 1);
}

TEST_P(ShaderKernels, RoundFloat16ToTheNearestEven) {
  // Ties and their neighbours among normal numbers, among denormals, and at the largest.
  std::vector<float> values;
  for (const float tie : {0x1.002p0F, 0x1.006p0F, 0x1p-25F, 0x3p-25F, 0x1.ffcp-15F, 65520.0F}) {
    for (const float value : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, infinity)}) {
      values.insert(values.end(), {value, -value});
    }
  }
  values.insert(values.end(), {0, 1e30F, infinity, nan});
  TestGraph g;
  g.output(g.add(ir::Cast{DType::Float16}, {g.input(Tensor::of({std::ssize(values)}, values))}));
  expect_matches_reference(*load_on(g, open(Precision::Fp32, {})), g, 0);
}

TEST_P(ShaderKernels, AreChosenByTiming) {
  TestGraph g;
  g.output(linear(g, g.input({8, 16}), 8));
  const auto device =
      GetParam().backend->open({GetParam().name, "0", Precision::Fp32, 0, {{"tuned_shapes", "1"}}});
  expect_matches_reference(*load_on(g, device), g, tolerance_of(Precision::Fp32));
}

TEST_P(ShaderKernels, AreNotCompiledForNewShapes) {
  if (!is_quick(*GetParam().backend)) {
    GTEST_SKIP() << "a software driver takes too long to compile these; set OFFRAMP_SLOW_TESTS";
  }
  expect_new_shapes_compile_nothing(
      GetParam().backend->open({GetParam().name, "0", Precision::Fp32, 0, {{"tuned_shapes", "3"}}}),
      Precision::Fp32, [&] { return gpu_->pipeline_count(); });
}

TEST_P(ShaderKernels, ReportALostDevice) {
  TestGraph g;
  g.output(g.add(ir::Unary{ir::UnaryKind::Neg}, {g.input({8})}));
  const auto program = load_on(g, open(Precision::Fp32, {}));
  expect_matches_reference(*program, g, 0);
  *GetParam().is_lost = true;
  const std::string message = message_of<DeviceError>([&] { program->run(g.inputs(0)); });
  *GetParam().is_lost = false;
  EXPECT_TRUE(message.ends_with("its work: the device was lost")) << message;
  expect_matches_reference(*load_on(g, open(Precision::Fp32, {})), g, 0);
}

TEST_P(ShaderKernels, MatchOnEveryRouteOfLargerGraphs) {
  if (!is_quick(*GetParam().backend)) {
    GTEST_SKIP() << "a software driver takes too long to compile these; set OFFRAMP_SLOW_TESTS";
  }
  for (const Case& one : route_cases()) {
    for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
      SCOPED_TRACE(one.name + " at " + std::string(to_string(precision)));
      expect_routes_match(one.graph(), precision, {}, every_route);
    }
  }
}

}  // namespace offramp::testing
