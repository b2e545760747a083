#include "toolkits/gpu/host/probe_shapes.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "toolkits/gpu/shader/lower.hpp"

namespace offramp::testing {
namespace {

std::vector<Bindings> probes_of(const TestGraph& g) {
  std::vector<Bindings> seen(g.run_count());
  for (int run = 0; run < g.run_count(); ++run) {
    seen[run] = g.bindings(run);
  }
  return gpu::ProbeShapes(g.graph()).around(seen);
}

std::set<Shape> probed(const TestGraph& g, const Dims& sizes) {
  std::set<Shape> shapes;
  for (const Bindings& probe : probes_of(g)) {
    shapes.insert(probe(sizes));
  }
  return shapes;
}

TEST(ProbeShapes, MakeEachSizeOneAndNotOneAndLarge) {
  TestGraph g;
  const Dims sizes = {g.symbol("batch", {1, 1}), g.symbol("tokens", {30, 70})};
  g.output(linear(g, g.input({sizes[0], sizes[1], 8}), 8));
  const std::set<Shape> shapes = probed(g, sizes);
  for (const Shape& wanted : {Shape{1, 1}, {2, 1}, {2, 70}, {1, 1024}, {2, 1024}}) {
    EXPECT_TRUE(shapes.contains(wanted)) << wanted[0] << "x" << wanted[1];
  }
}

TEST(ProbeShapes, KeepEqualSizesEqual) {
  TestGraph g;
  const Dims sizes = {g.symbol("width", {50, 9}), g.symbol("same", {50, 9})};
  g.output(g.builder().concat({g.input({2, sizes[0]}), g.input({3, sizes[1]})}, 0));
  const std::set<Shape> shapes = probed(g, sizes);
  EXPECT_TRUE(shapes.contains({1, 1}));
  EXPECT_TRUE(std::ranges::all_of(shapes, [](const Shape& it) { return it[0] == it[1]; }));
}

TEST(ProbeShapes, LeaveOutWhatANodeRefuses) {
  TestGraph g;
  const Dim width = g.symbol("width", {100});
  g.output(conv(g, g.input({1, 1, 40, width}), 1, square(40)));
  EXPECT_EQ(probed(g, {width}), (std::set<Shape>{{64}, {128}, {256}, {512}, {1024}}));
}

TEST(ProbeShapes, AreFewHoweverManySizesAreOpen) {
  TestGraph g;
  for (int i = 0; i < 100; ++i) {
    g.output(linear(g, g.input({g.symbol("rows", {1000 + i}), 2}), 2));
  }
  EXPECT_EQ(probes_of(g).size(), 64);
}

TEST(ProbeShapes, OfEveryCaseCanBePlannedWithoutMemory) {
  const shader::Capabilities device{.hardware = {.cores = 64}};
  int steps = 0;
  for (const Cases& family : {all_cases(), route_cases(), decoder_cases(), irregular_cases(),
                              recurrent_cases(), tiled_cases(), long_row_cases()}) {
    for (const Case& one : family) {
      SCOPED_TRACE(one.name);
      const TestGraph g = one.graph();
      const ir::Graph graph = g.graph();
      if (std::ranges::any_of(graph.nodes(), [&](ir::NodeId id) {
            return !graph.node(id).defines.empty() ||
                   shader::refusal(graph, graph.node(id), device).has_value();
          })) {
        continue;
      }
      const gpu::FusedGraph partition = shader::prepare(graph, Precision::Fp32, device);
      gpu::Constants none;
      for (const Bindings& probe : probes_of(g)) {
        for (const ir::Guard& guard : graph.guards()) {
          EXPECT_NO_THROW(guard.check(probe));
        }
        steps += static_cast<int>(shader::lower(partition, probe, none, device).steps.size());
      }
    }
  }
  EXPECT_GT(steps, 1000);
}

}  // namespace
}  // namespace offramp::testing
