// Placement, fallback and execution, on the test device.

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "harness/compare.hpp"
#include "harness/layers.hpp"
#include "harness/random_graph.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/reduce.hpp"
#include "support/format.hpp"

namespace offramp::testing {
namespace {

using namespace ir;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Settings = std::map<std::string, std::string>;

Options on_test_device(Settings settings, Fallback fallback = Fallback::Allow) {
  return {
      .devices = {"test"}, .fallback = fallback, .optimize = false, .options = std::move(settings)};
}

/// Nodes n0, n1, ... in a row.
TestGraph chain(int length, const std::vector<std::int64_t>& sizes = {}) {
  TestGraph g;
  ValueId x = g.input({sizes.empty() ? Dim(8) : g.symbol("n", sizes)});
  for (int i = 0; i < length; ++i) {
    x = g.add(Unary{i % 2 == 0 ? UnaryKind::Exp : UnaryKind::Neg}, {x});
  }
  g.output(x);
  return g;
}

/// Such as "test: n0 n1 | cpu: n2".
std::string layout(const runtime::Program& program) {
  std::vector<std::string> parts;
  for (const Explanation::Partition& part : explain(program).partitions) {
    parts.push_back(part.device + ":");
    for (const NodeName& node : part.nodes) {
      parts.back() += " " + node.name;
    }
  }
  return join(parts, " | ");
}

std::string checked_layout(const TestGraph& graph, const Options& options) {
  const auto program = compile(graph.graph(), options);
  expect_matches_reference(*program, graph, 1e-4);
  return layout(*program);
}

TEST(Placement, ADeclinedNodeMovesAndTheRestStays) {
  const auto program = compile(chain(5).graph(), on_test_device({{"test.refuse", "n2"}}));
  EXPECT_EQ(layout(*program), "test: n0 n1 | cpu: n2 | test: n3 n4");
  const Explanation explanation = explain(*program);
  ASSERT_EQ(explanation.refusals.size(), 1U);
  EXPECT_EQ(explanation.refusals[0].reason, "it was told to refuse this node");
  ASSERT_EQ(explanation.transfers.size(), 4U);
  EXPECT_EQ(explanation.transfers[1].bytes, 32);
  EXPECT_EQ(explanation.transfers[1].destination, "host");
}

TEST(Placement, ANodeThatFailsToCompileMovesAlone) {
  EXPECT_EQ(checked_layout(chain(6), on_test_device({{"test.fail_compile", "n1,n4"}})),
            "test: n0 | cpu: n1 | test: n2 n3 | cpu: n4 | test: n5");
}

TEST(Placement, SoDoesOneThatFailsOnlyOnceItsShapeIsKnown) {
  const Options options = on_test_device({{"test.fail_specialise", "n1"}});
  EXPECT_EQ(layout(*compile(chain(3).graph(), options)), "test: n0 | cpu: n1 | test: n2");
  EXPECT_EQ(checked_layout(chain(3, {4, 9}), options), "test: n0 | cpu: n1 | test: n2");
}

TEST(Placement, ADiamondThroughTheCpuMakesNoCycle) {
  TestGraph g;
  const ValueId top = g.add(Unary{UnaryKind::Exp}, {g.input({8})});
  g.output(g.add(Binary{BinaryKind::Add}, {top, g.add(Unary{UnaryKind::Neg}, {top})}));
  const Options options = on_test_device({{"test.refuse", "n1"}});
  EXPECT_EQ(checked_layout(g, options), "test: n0 | cpu: n1 | test: n2");
  // The direct edge stays on the device.
  EXPECT_EQ(explain(*compile(g.graph(), options)).transfers.size(), 4U);
}

TEST(Placement, ADeclinedCompositeIsExpandedBeforeItFallsBack) {
  TestGraph g;
  g.output(g.builder().add(Norm{1, 1e-5}, {g.input({3, 8})}));
  EXPECT_EQ(checked_layout(g, on_test_device({{"test.refuse", "Norm"}})), "test: n0");
  EXPECT_EQ(checked_layout(g, on_test_device({{"test.refuse", "Norm,Reduce"}})), "cpu: n0");
}

TEST(Placement, AnIslandThatCannotRepayItsTransfersReturnsToTheCpu) {
  const auto program = compile(
      chain(5).graph(), on_test_device({{"test.refuse", "n1,n3"}, {"test.round_trip", "1e-5"}}));
  EXPECT_EQ(layout(*program), "test: n0 | cpu: n1 n2 n3 | test: n4");
  EXPECT_THAT(explain(*program).refusals.at(1).reason, HasSubstr("transfers"));
}

TEST(Fallback, ForbidNamesTheNodeAndTheReason) {
  for (const char* option : {"test.refuse", "test.fail_compile"}) {
    EXPECT_THAT(
        [&] { compile(chain(3).graph(), on_test_device({{option, "n1"}}, Fallback::Forbid)); },
        ThrowsMessage<UnsupportedError>(HasSubstr("test declined node 'n1' (Unary): it ")));
  }
}

TEST(Fallback, SizesOnTheHostAreNoFallback) {
  TestGraph g;
  const ValueId x = g.input({g.symbol("n", {6, 9})});
  Builder b = g.builder();
  const ValueId length = b.binary(BinaryKind::Add, g.input({1}, DType::Int64, {0, 4}), 1);
  const ValueId head = b.narrow(x, 0, 0, b.read_dims(length)->front());
  const ValueId count = b.cast(b.dim_value(g.shape(x)[0]), DType::Float32);
  g.output(g.add(Binary{BinaryKind::Div}, {head, b.unary(UnaryKind::Sqrt, count)}));
  EXPECT_EQ(checked_layout(g, on_test_device({}, Fallback::Forbid)), "test: n0 n1");
}

TEST(Run, AFailedGuardNamesTheNodeAndTheSizes) {
  TestGraph g;
  g.output(g.add(MatMul{}, {g.input({2, g.symbol("depth", {4, 5})}), g.weight({4, 3})}));
  const auto program = compile(g.graph(), {.devices = {"cpu"}});
  EXPECT_THAT([&] { program->run(g.inputs(1)); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("(MatMul)"), HasSubstr("depth = 5"))));
  EXPECT_EQ(program->run(g.inputs(0)).size(), 1U);
}

TEST(Run, TheModelStillRunsAfterADeviceFails) {
  const TestGraph g = chain(3, {4, 100});
  const auto program = compile(
      g.graph(),
      on_test_device({{"test.refuse", "n1"}, {"test.fail_run", "n0"}, {"test.safe_size", "50"}}));
  const Tensor before = program->run(g.inputs(0)).front().tensor();
  EXPECT_THROW(program->run(g.inputs(1)), DeviceError);
  EXPECT_TRUE(matches(program->run(g.inputs(0)).front().tensor(), before, 0));
}

TEST(Run, BadDataIsAnErrorOnEveryDevice) {
  TestGraph g;
  g.output(g.add(Gather{0}, {g.weight({5, 70}), g.input(Tensor::of<std::int64_t>({2}, {1, 5}))}));
  for (const char* device : {"reference", "cpu", "test"}) {
    EXPECT_THAT([&] { compile(g.graph(), {.devices = {device}})->run(g.inputs(0)); },
                ThrowsMessage<InputError>(HasSubstr("node 'n0'")));
  }
}

TEST(Run, ManyThreadsWithChangingShapesShareOneProgram) {
  const TestGraph g = random_graph(7);
  const auto reference = compile(g.graph(), {.devices = {"reference"}});
  const auto program =
      compile(g.graph(), on_test_device({{"test.refuse", "0.5"}, {"test.fail_specialise", "0.1"}}));
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int run = 0; run < 10; ++run) {
        const std::vector<Value> inputs = g.inputs(thread + run, thread);
        const Tensor found = program->run(inputs).back().tensor();
        right += matches(found, reference->run(inputs).back().tensor(), 1e-4) ? 1 : 0;
      }
    });
  }
  std::for_each(threads.begin(), threads.end(), std::mem_fn(&std::thread::join));
  EXPECT_EQ(right, 80);
}

/// Doubles `x` as often as its first input says, stacking the sum of each result.
TestGraph doubling_loop(const Tensor& trips) {
  TestGraph g;
  const Dim n = g.symbol("n", {3, 5});
  Graph body;
  Builder b(body, Sources{{"double", "Mul"}});
  body.add_input("i", {DType::Int64});
  body.add_output("go on", body.add_input("go", {DType::Bool}));
  const ValueId doubled = b.binary(BinaryKind::Mul, body.add_input("x", {DType::Float32, {n}}), 2);
  body.add_output("x", doubled);
  body.add_output("sum", b.add(Reduce{ReduceKind::Sum, {0}}, {doubled}));
  const ValueIds inputs = {g.input(trips), g.scalar(1, DType::Bool),
                           g.input({n}, DType::Float32, {1, 1})};
  for (const ValueId output :
       g.builder().add_multi(Loop{std::make_shared<Graph>(std::move(body)), 1}, inputs)) {
    g.output(output);
  }
  return g;
}

TEST(ControlFlow, ALoopBodyIsPlacedLikeAnyGraph) {
  const TestGraph g = doubling_loop(Tensor::of<std::int64_t>({}, {3}));
  const auto program = compile(g.graph(), on_test_device({}, Fallback::Forbid));
  const std::vector<Value> outputs = program->run(g.inputs(1));
  EXPECT_TRUE(matches(outputs[0].tensor(), Tensor::of<float>({5}, {8, 8, 8, 8, 8}), 0));
  EXPECT_TRUE(matches(outputs[1].tensor(), Tensor::of<float>({3, 1}, {10, 20, 40}), 0));
  EXPECT_EQ(layout(*program), "test: double");
  EXPECT_THAT(explain(*program).partitions[0].scope, HasSubstr("body of node 'n0'"));
}

TEST(ControlFlow, AnEndlessLoopCanBeStopped) {
  const TestGraph g = doubling_loop(Tensor::of<std::int64_t>({}, {std::int64_t{1} << 62}));
  const auto program = compile(g.graph(), {.devices = {"cpu"}});
  const std::function<bool()> should_stop = [polls = 0]() mutable { return ++polls > 100; };
  EXPECT_THROW(program->run(g.inputs(0), {&should_stop}), CancelledError);
}

}  // namespace
}  // namespace offramp::testing
