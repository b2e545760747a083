// The tuner may choose any route of a step, so each must agree with the reference.

#include "cuda/cases.hpp"
#include "cuda/gpu.hpp"
#include "cuda/offline.hpp"

namespace offramp::testing {
namespace {

std::size_t count_routes(const TestGraph& graph, Precision precision) {
  std::size_t most = 0;
  for (const cuda::Plan& plan : plan_offline(graph, {hopper, precision})) {
    for (const cuda::Step& step : plan.steps) {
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
        load(graph, guarded(open(precision, route < routes ? std::optional(route) : std::nullopt)));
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

INSTANTIATE_TEST_SUITE_P(Cuda, Routes,
                         ::testing::Combine(::testing::Values(Precision::Fp32, Precision::Tf32,
                                                              Precision::Fp16, Precision::Bf16),
                                            ::testing::ValuesIn(route_cases())),
                         [](const auto& info) {
                           return std::string(to_string(std::get<0>(info.param))) + "_" +
                                  std::get<1>(info.param).name;
                         });

}  // namespace
}  // namespace offramp::testing
