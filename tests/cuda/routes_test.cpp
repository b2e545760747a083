// The tuner may choose any route of a step, so each must agree with the reference.

#include <limits>

#include "cuda/gpu.hpp"
#include "cuda/offline.hpp"
#include "cuda/quantized_layers.hpp"
#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/activation.hpp"
#include "support/ranges.hpp"

namespace offramp::testing {
namespace {

std::size_t count_routes(const TestGraph& graph, Precision precision) {
  std::size_t most = 0;
  for (const gpu::Plan& plan : plan_offline(graph, {hopper, precision})) {
    for (const gpu::Step& step : plan.steps) {
      most = std::max(most, step.routes.size());
    }
  }
  return most;
}

class Routes : public OnGpu, public ::testing::WithParamInterface<std::tuple<Precision, Case>> {};

TEST_P(Routes, AllMatchTheReference) {
  const auto& [precision, one] = GetParam();
  const TestGraph graph = one.graph();
  const auto reference = compile(graph.graph(), {.devices = {"reference"}});
  std::vector<std::vector<Value>> expected(graph.run_count());
  for (int run = 0; run < graph.run_count(); ++run) {
    expected[run] = reference->run(graph.inputs(run));
  }
  // The round after the last route takes the tuner's choices.
  const std::size_t routes = count_routes(graph, precision);
  for (std::size_t route = 0; route <= routes; ++route) {
    const auto program =
        load_on(graph, open(precision, route < routes ? std::optional(route) : std::nullopt));
    // Each shape runs twice: step by step, and as a graph.
    for (int round = 0; round < 2 * graph.run_count(); ++round) {
      const std::vector<Value> found = program->run(graph.inputs(round / 2));
      for (std::size_t i = 0; i < found.size(); ++i) {
        EXPECT_TRUE(
            matches(found[i].tensor(), expected[round / 2][i].tensor(), tolerance_of(precision)))
            << "in output " << i << " of round " << round << " by route " << route;
      }
    }
  }
}

void nan_through_relu(TestGraph& g) {
  const Tensor image = random_tensor(DType::Float32, {1, 64, 16, 16}, {}, g.random());
  image.data<float>()[100] = std::numeric_limits<float>::quiet_NaN();
  const ir::ValueId x = g.input(image);
  for (const std::int64_t size : {1, 3}) {
    g.output(g.add(ir::Activation{ir::ActivationKind::Relu}, {conv(g, x, 64, square(size))}));
  }
}

std::vector<Routes::ParamType> cases_at_each_precision() {
  std::vector<Routes::ParamType> all;
  for (const Precision precision :
       {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16}) {
    for (const Case& one : joined(route_cases(), tiled_cases())) {
      all.emplace_back(precision, one);
    }
    for (const Case& one : precision == Precision::Tf32 ? Cases() : decoder_cases()) {
      all.emplace_back(precision, one);
    }
    all.emplace_back(precision, Case{"nan_through_relu", nan_through_relu});
    all.emplace_back(precision, Case{"quantized_layers", quantized_layers});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Cuda, Routes, ::testing::ValuesIn(cases_at_each_precision()),
                         [](const auto& info) {
                           return std::string(to_string(std::get<0>(info.param))) + "_" +
                                  std::get<1>(info.param).name;
                         });

}  // namespace
}  // namespace offramp::testing
