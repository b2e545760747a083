// Seeded random graphs through the passes, the partitioner and both memory plans.

#include "harness/random_graph.hpp"

#include <cmath>
#include <set>

#include "api/environment.hpp"
#include "harness/compare.hpp"
#include "passes/fuse_elementwise.hpp"
#include "passes/simplify.hpp"
#include "runtime/compile/partition.hpp"

namespace offramp::testing {
namespace {

constexpr int seeds = 120;
constexpr double tolerance = 1e-4;

/// Two unreliable devices before the CPU.
Options hostile_options(int seed) {
  return {.devices = {"test:0", "test:1"},
          .fallback = Fallback::Allow,
          .optimize = seed % 2 == 0,
          .options = {{"test.seed", std::to_string(seed)},
                      {"test.refuse", "0.3"},
                      {"test.fail_compile", "0.04"},
                      {"test.fail_specialise", "0.04"}}};
}

TEST(RandomGraphs, PassesKeepResults) {
  std::set<std::string_view> ops;
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    const TestGraph graph = random_graph(seed);
    ir::Graph simplified = graph.graph();
    passes::simplify(simplified);
    if (seed % 2 == 0) {
      passes::fuse_elementwise(simplified);
      verify(simplified);
    }
    for (const ir::NodeId id : simplified.nodes()) {
      ops.insert(simplified.node(id).op.name());
    }
    expect_matches_reference(*compile(simplified, {.devices = {"reference"}}), graph, tolerance);
  }
  EXPECT_TRUE(ops.contains("Norm") && ops.contains("Attention") && ops.contains("Elementwise"));
}

/// Not finite; huge, though with squares that fit; denormal or zero.
std::vector<double> extremes(int seed) {
  const std::vector<std::vector<double>> kinds = {
      {NAN, HUGE_VAL, -HUGE_VAL}, {1e6, -1e15}, {1e-39, -1e-42, -0.0}};
  return kinds[seed % kinds.size()];
}

TEST(RandomGraphs, EachPassKeepsNanInfinityAndDenormalsInPlace) {
  const std::vector<std::string> names = passes::pass_names();
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    const TestGraph graph = random_graph_with(extremes(seed), seed);
    ir::Graph simplified = graph.graph();
    // Each pass joins those before it, so that it meets the graphs that they make.
    for (auto next = names.begin(); next != names.end(); ++next) {
      SCOPED_TRACE(*next);
      const std::string before = to_string(simplified);
      passes::simplify(simplified, {.disabled = {next + 1, names.end()}});
      if (to_string(simplified) != before) {
        expect_matches_reference(*compile(simplified, {.devices = {"reference"}}), graph,
                                 tolerance);
      }
    }
    passes::fuse_elementwise(simplified);
    expect_matches_reference(*compile(simplified, {.devices = {"reference"}}), graph, tolerance);
  }
}

TEST(RandomGraphs, TheCpuKeepsNanInfinityAndDenormalsInPlace) {
  for (int seed = 0; seed < 2 * seeds; ++seed) {
    SCOPED_TRACE(seed);
    expect_device_matches_reference(random_graph_with(extremes(seed), seed), {.devices = {"cpu"}});
  }
}

TEST(RandomGraphs, RunRightWhateverTheDevicesDo) {
  std::size_t partitions = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    const TestGraph graph = random_graph(seed);
    const auto program = compile(graph.graph(), hostile_options(seed));
    expect_matches_reference(*program, graph, tolerance);
    partitions += explain(*program).partitions.size();
  }
  EXPECT_GT(partitions, 5U * seeds);
}

TEST(RandomGraphs, RunRightOnTheCpu) {
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(seed);
    expect_device_matches_reference(random_graph(seed), {.devices = {"cpu"}});
  }
}

TEST(RandomGraphs, PartitionsHoldEachNodeOnceAndAfterWhatItNeeds) {
  for (int seed = 0; seed < seeds; ++seed) {
    const auto environment = make_environment(hostile_options(seed));
    const runtime::Placement placement(random_graph(seed, 80).graph(), *environment);
    const ir::Dependencies dependencies(placement.graph());
    std::set<ir::NodeId> done;
    int last_device = -1;
    for (const runtime::Partition& part : runtime::partition(placement)) {
      ASSERT_TRUE(part.device < 0 || part.device != last_device) << "seed " << seed;
      last_device = part.device;
      for (const ir::NodeId id : part.nodes) {
        ASSERT_EQ(placement.assignment(id).device, part.device);
        for (const ir::NodeId needed : dependencies.of(id)) {
          ASSERT_TRUE(done.contains(needed)) << "seed " << seed;
        }
        ASSERT_TRUE(done.insert(id).second);
      }
    }
    ASSERT_EQ(done.size(), placement.order().size());
  }
}

}  // namespace
}  // namespace offramp::testing
