// What is fused, narrowed and refused. None of it needs a GPU.

#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/offline.hpp"
#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/softmax.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"

namespace offramp::testing {
namespace {

using ir::BinaryKind;
using ir::ValueId;

std::string steps_of(const std::string& case_name, Precision precision,
                     const cuda::Architecture& architecture = hopper) {
  const Cases cases = route_cases();
  const TestGraph graph = std::ranges::find(cases, case_name, &Case::name)->graph();
  std::vector<std::string> names;
  const std::vector<gpu::Plan> plans = plan_offline(graph, {architecture, precision});
  for (const gpu::Step& step : plans.at(0).steps) {
    names.push_back(step.name);
  }
  return join(names);
}

TEST(CudaLowering, FusesBiasResidualAndActivationIntoConvolutions) {
  EXPECT_EQ(steps_of("bottleneck", Precision::Fp16),
            "unfold columns, conv 7x7, conv 3x3, conv 1x1, conv 1x1, copy");
}

TEST(CudaLowering, FusesAFeedForwardBlockIntoFourSteps) {
  EXPECT_EQ(steps_of("feed_forward", Precision::Fp16), "layer norm, matmul, matmul, layer norm");
}

TEST(CudaLowering, MergesTheProjectionsOfAttention) {
  EXPECT_EQ(steps_of("self_attention", Precision::Fp16), "copy, matmul, attention");
}

TEST(CudaLowering, CopiesNoHeadsWhenTheSequenceComesFirst) {
  EXPECT_EQ(steps_of("sequence_first_attention", Precision::Fp16),
            "layer norm, matmul, attention, copy, matmul, softmax, copy");
}

TEST(CudaLowering, CopiesNoPartOfADenseBlock) {
  EXPECT_EQ(steps_of("dense_block", Precision::Fp16),
            "copy, conv 3x3, conv 3x3, conv 1x1, conv 3x3, conv 2x3, copy");
}

TEST(CudaLowering, ShiftsAndCutsUpWindowsInOneStep) {
  EXPECT_EQ(steps_of("shifted_windows", Precision::Fp16), "copy, matmul, gather, gather, matmul");
}

TEST(CudaLowering, MakesAttentionOneKernelAtEachPrecisionAndOnTuring) {
  for (const Precision precision : {Precision::Fp32, Precision::Tf32}) {
    EXPECT_EQ(steps_of("head_sizes", precision), "attention, attention, attention, attention");
  }
  const std::string steps = steps_of("head_sizes", Precision::Fp16, turing);
  EXPECT_EQ(steps.find("softmax"), std::string::npos) << steps;
}

/// How a value that `make` computes from a narrow one is stored, where two other kernels read it.
DType storage_of(const std::function<ValueId(TestGraph&, ValueId)>& make,
                 const ir::Op& reader = ir::Norm{1, 1e-5}) {
  TestGraph g;
  const ValueId value = make(g, linear(g, g.input({4, 8}), 8));
  g.output(g.add(reader, {value}));
  g.output(g.add(ir::Norm{0, 1e-5}, {value}));
  const gpu::FusedGraph partition = cuda::prepare(g.graph(), {hopper, Precision::Fp16});
  const ir::Graph& graph = partition.graph;
  return partition
      .storage_types[index(graph.node(graph.producer(graph.outputs()[0].value)).inputs[0])];
}

TEST(CudaLowering, NarrowsActivationsButNotWhatCouldOverflow) {
  const auto adding = [](const std::function<ValueId(TestGraph&)>& addend) {
    return storage_of([&](TestGraph& g, ValueId x) {
      return g.add(ir::Binary{BinaryKind::Add}, {x, addend(g)});
    });
  };
  EXPECT_EQ(adding([](TestGraph& g) { return g.weight({4, 8}); }), DType::Float16);
  EXPECT_EQ(adding([](TestGraph& g) { return g.input({4, 8}); }), DType::Float32);
  EXPECT_EQ(adding([](TestGraph& g) { return g.scalar(-1e9); }), DType::Float32);
  EXPECT_EQ(adding([](TestGraph& g) { return g.weight({4, 8}, DType::Float32, {-1e38, 0}); }),
            DType::Float32);
  EXPECT_EQ(adding([](TestGraph& g) {
              return g.builder().cast(g.input({4, 8}, DType::Int64), DType::Float32);
            }),
            DType::Float32);
  EXPECT_EQ(
      storage_of([](TestGraph& g, ValueId x) { return g.builder().unary(ir::UnaryKind::Exp, x); }),
      DType::Float32);
  EXPECT_EQ(storage_of([](TestGraph& /*g*/, ValueId x) { return x; }), DType::Float16);
  EXPECT_EQ(storage_of([](TestGraph& /*g*/, ValueId x) { return x; }, ir::Softmax{1}),
            DType::Float32);
}

TEST(CudaLowering, SaysWhyItRefusesANode) {
  TestGraph g;
  g.output(g.builder().cast(g.input({4}), DType::Float8E5M2));
  const ir::Graph graph = g.graph();
  EXPECT_EQ(cuda::refusal(graph, graph.node(graph.nodes()[0]), {hopper}),
            "it has no kernels for float8_e5m2 tensors");
}

TEST(CudaLowering, DividesExactlyByMultiplying) {
  for (const std::int64_t divisor :
       {1, 2, 3, 7, 49, 641, 65536, 1000003, (1 << 30) + 1, INT32_MAX}) {
    const gpu::Reciprocal reciprocal = gpu::reciprocal_of(divisor);
    const std::int64_t last_multiple = INT32_MAX / divisor * divisor;
    for (const std::int64_t n : {std::int64_t{0}, divisor - 1, divisor, last_multiple - 1,
                                 last_multiple, std::int64_t{INT32_MAX}}) {
      const auto sum = static_cast<std::uint32_t>(((n * reciprocal.multiplier) >> 32) + n);
      EXPECT_EQ(sum >> reciprocal.shift, n / divisor) << n << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace offramp::testing
