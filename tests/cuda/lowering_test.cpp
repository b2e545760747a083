// What is fused, narrowed and refused. None of it needs a GPU.

#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/offline.hpp"
#include "harness/cases.hpp"
#include "harness/layers.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/softmax.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"

namespace offramp::testing {
namespace {

using ir::BinaryKind;
using ir::ValueId;

std::string steps_of(const std::string& case_name, Precision precision,
                     const cuda::Architecture& architecture = hopper) {
  const Cases cases = joined(route_cases(), decoder_cases());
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

TEST(CudaLowering, RotatesAndWritesBothCachesInOneStep) {
  for (const char* name : {"rotary_and_cache_writes", "interleaved_rotary_and_half_caches"}) {
    EXPECT_TRUE(steps_of(name, Precision::Fp32)
                    .ends_with("elementwise, rotary and cache write, cached attention"));
  }
}

TEST(CudaLowering, ReadsLevelsAsDenormalsOnlyForRowsOfHalves) {
  const Cases cases = decoder_cases();
  const TestGraph graph =
      std::ranges::find(cases, "blocks_by_large_and_small_rows", &Case::name)->graph();
  for (const Precision precision : {Precision::Fp32, Precision::Fp16, Precision::Bf16}) {
    const auto calls = plan_offline(graph, {hopper, precision})
                           .at(0)
                           .steps.back()
                           .routes.at(0)
                           .code<cuda::Calls>();
    const std::string& source = std::get<cuda::KernelCall>(calls.at(0)).source;
    EXPECT_EQ(source.find("__uint_as_float(t") != std::string::npos, precision == Precision::Fp16);
  }
}

TEST(CudaLowering, TilesProductsOfIntegers) {
  const Cases cases = tiled_cases();
  const TestGraph graph =
      std::ranges::find(cases, "computed_integer_factors", &Case::name)->graph();
  const std::vector<gpu::Plan> plans = plan_offline(graph, {hopper, Precision::Fp32});
  const auto is_tiled = [](const gpu::Step& step) {
    return std::ranges::count(step.routes, "int32 tiled", &gpu::Route::name) == 1;
  };
  EXPECT_EQ(std::ranges::count_if(plans.at(0).steps, is_tiled), 2);
}

TEST(CudaLowering, LoopsOverNoSmallWindowThatATileOrUnrollingCanTake) {
  TestGraph g;
  const ValueId features = conv(g, g.input({1, 8, 12, 12}), 8, square(3, 1, 1));
  g.output(conv(g, conv(g, features, 1, square(1)), 1, square(3, 1, 1)));
  const std::vector<gpu::Plan> plans = plan_offline(g, {hopper, Precision::Fp16});
  const std::vector<gpu::Step>& steps = plans.at(0).steps;
  ASSERT_EQ(join(transformed<std::vector<std::string>>(steps, &gpu::Step::name)),
            "copy, conv 3x3, conv 1x1, conv 3x3");
  EXPECT_TRUE(steps[1].routes.front().name.starts_with("tiled")) << steps[1].routes.front().name;
  // One padded to a vector of channels would have tiles to choose from.
  EXPECT_TRUE(std::ranges::none_of(
      steps[3].routes, [](const gpu::Route& it) { return it.name.starts_with("tiled"); }));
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
