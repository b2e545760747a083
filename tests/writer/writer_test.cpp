// The ONNX writer, by round trips through the importer. tests/python/test_written_models.py holds
// its files against ONNX's checker and ONNX Runtime.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "formats/onnx/import.hpp"
#include "formats/onnx/write/export.hpp"
#include "formats/onnx/write/write.hpp"
#include "harness/cases.hpp"
#include "harness/compare.hpp"
#include "harness/layers.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pairwise_coupling.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/views.hpp"
#include "tensor/buffer.hpp"

namespace offramp::testing {
namespace {

namespace fs = std::filesystem;
using namespace ir;

Graph reread(const onnx::ModelFile& model) {
  const std::string bytes = onnx::to_bytes(model);
  const std::shared_ptr<Buffer> buffer = host_memory().allocate(bytes.size());
  std::memcpy(buffer->address(), bytes.data(), bytes.size());
  return onnx::import_model(onnx::parse_model(buffer, {}), {});
}

void expect_same_results(const Graph& written, const TestGraph& original) {
  expect_matches_reference(*compile(written, {.devices = {"reference"}}), original, 1e-5);
}

std::vector<std::string> op_types(const onnx::ModelFile& model) {
  std::vector<std::string> types;
  types.reserve(model.graph.nodes.size());
  for (const onnx::NodeDef& node : model.graph.nodes) {
    types.emplace_back(node.op_type);
  }
  return types;
}

void open_padding(TestGraph& g) {
  const Dim h = g.symbol("h", {7, 8, 3});
  const ValueId x = g.input({1, 2, h, 6});
  const Window window{{3, 2}, {2, 2}, {1, 2}, {floor_div(h, 4), 0}, {1, min(h, 1)}};
  g.output(conv(g, x, 3, window));
  g.output(g.add(ConvTranspose{window}, {x, g.weight({2, 3, 3, 2}), g.weight({3})}));
  for (const PoolKind kind : {PoolKind::Max, PoolKind::Average, PoolKind::Sum}) {
    g.output(g.add(Pool{kind, window, true}, {x}));
    g.output(g.add(Pool{kind, window, true, true}, {x}));
  }
}

void arithmetic_on_sizes(TestGraph& g) {
  const Dim a = g.symbol("a", {5, 0, 1});
  const Dim b = g.symbol("b", {5, 0, 9});
  const ValueId x = g.input({a});
  g.output(g.input({b}));
  g.output(g.add(DimValues{DType::Int32,
                           {2, 3},
                           {floor_div(a - 7, 2), floor_div(b, a), broadcast(a, b), max(a, b - 2),
                            (a * a * b) - 3, 4}},
                 {}));
  g.output(g.add(Slice{{a - 1}, {-2}, {ceil_div(a, 2)}}, {x}));
}

Cases writer_cases() {
  Cases cases = all_cases();
  cases.push_back({"open_padding", open_padding});
  cases.push_back({"arithmetic_on_sizes", arithmetic_on_sizes});
  return cases;
}

class RoundTrip : public ::testing::TestWithParam<Case> {};

TEST_P(RoundTrip, KeepsTheResults) {
  const TestGraph graph = GetParam().graph();
  for (const int opset : {0, onnx::newest_export_opset}) {
    expect_same_results(reread(onnx::export_graph(graph.graph(), {.opset = opset})), graph);
  }
}

TEST_P(RoundTrip, KeepsTheResultsAtFixedShapes) {
  const TestGraph graph = GetParam().graph();
  const Bindings bindings = graph.bindings(0);
  const Graph fixed =
      reread(onnx::export_graph(graph.graph(), {.bindings = &bindings, .tabulates_resize = true}));
  const std::vector<Value> found = compile(fixed, {.devices = {"reference"}})->run(graph.inputs(0));
  const std::vector<Value> expected =
      compile(graph.graph(), {.devices = {"reference"}})->run(graph.inputs(0));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(fixed.type(fixed.outputs()[i].value), Type::of(expected[i].tensor()));
    EXPECT_TRUE(matches(found[i].tensor(), expected[i].tensor(), 1e-5)) << "in output " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Writer, RoundTrip, ::testing::ValuesIn(writer_cases()),
                         [](const auto& info) { return info.param.name; });

TEST(Writer, KeepsNames) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::Float32, {Dim::size_symbol("batch"), 4}});
  const ValueId w = graph.add_constant(Tensor(DType::Float32, {3, 4}), "fc.weight");
  const ValueId bias = graph.add_constant(Tensor(DType::Float32, {3}), "fc.bias");
  Builder b(graph, {{"fc", "Gemm"}});
  graph.add_output(
      "y",
      b.binary(BinaryKind::Add,
               b.add(MatMul{}, {x, graph.node(graph.add_node(Transpose{{1, 0}}, {w})).output()}),
               bias));
  graph.compact();
  const onnx::ModelFile model = onnx::export_graph(graph);
  ASSERT_EQ(op_types(model), std::vector<std::string>{"Gemm"});
  EXPECT_EQ(model.graph.nodes[0].name, "fc");
  EXPECT_EQ(model.graph.nodes[0].inputs, (onnx::Names{"x", "fc.weight", "fc.bias"}));
  EXPECT_EQ(model.graph.nodes[0].outputs, onnx::Names{"y"});
  EXPECT_EQ(model.graph.outputs[0].axis_names, (onnx::Names{"batch", ""}));
}

TEST(Writer, TakesSizesThatNoInputShowsAsInputs) {
  TestGraph g;
  g.output(g.add(Iota{g.symbol("n", {3}) * 2}, {}));
  const auto program = compile(reread(onnx::export_graph(g.graph())), {.devices = {"reference"}});
  const std::vector<Value> inputs = {Tensor::of<std::int64_t>({}, {2})};
  EXPECT_TRUE(
      matches(program->run(inputs)[0].tensor(), Tensor::of<std::int64_t>({4}, {0, 1, 2, 3}), 0));
}

TEST(Writer, RaisesTheOpsetOnlyIfItIsLeftOpen) {
  TestGraph g;
  g.output(g.add(Pad{PadMode::Wrap, {1}, {1}}, {g.input({4})}));
  const Graph graph = g.graph();
  EXPECT_EQ(onnx::export_graph(graph).opsets.at(""), 19);
  EXPECT_EQ(onnx::export_refusal(graph, NodeId{0}), std::nullopt);
  EXPECT_EQ(onnx::export_refusal(graph, NodeId{0}, {.opset = 13}),
            "ONNX can say this only from opset 19 on, not in 13");
  EXPECT_THROW(onnx::export_graph(graph, {.opset = 12}), InputError);
}

TEST(Writer, NamesTheNodeThatItCannotWrite) {
  TestGraph g;
  g.output(g.add(PairwiseCoupling{}, {g.input({1, 3, 3})}));
  try {
    onnx::export_graph(g.graph());
    FAIL() << "it was written";
  } catch (const UnsupportedError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("node 'n0'")) << error.what();
  }
}

class WrittenFile : public ::testing::Test {
 protected:
  WrittenFile() {
    graph.output(linear(graph, graph.input({2, 40}), 300));
    fs::create_directories(folder);
  }
  ~WrittenFile() override { fs::remove_all(folder); }

  std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder), {}); }
  void expect_whole() const {
    expect_same_results(onnx::import_model(onnx::read_model(path, {}), {}), graph);
  }

  TestGraph graph;
  fs::path folder = fs::temp_directory_path() / ("offramp-writer-" + std::to_string(getpid()));
  fs::path path = folder / "model.onnx";
};

TEST_F(WrittenFile, KeepsLargeWeightsBesideItAndMayReplaceItsSource) {
  onnx::write_model(onnx::export_graph(graph.graph()), path, 2000);
  EXPECT_LT(fs::file_size(path), 2000);
  EXPECT_GT(fs::file_size(folder / "model.onnx.data"), 48000);
  expect_whole();
  onnx::write_model(*onnx::read_model(path, {}), path, 2000);
  EXPECT_TRUE(fs::exists(folder / "model.onnx.1.data"));
  expect_whole();
}

TEST_F(WrittenFile, SurvivesAWriteThatFails) {
  const onnx::ModelFile model = onnx::export_graph(graph.graph());
  onnx::write_model(model, path);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {10000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(onnx::write_model(model, path), Error);
  EXPECT_THROW(onnx::write_model(model, path, 2000), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(file_count(), 1);
  expect_whole();
  EXPECT_THROW(onnx::write_model(model, folder / "missing" / "model.onnx"), Error);
}

}  // namespace
}  // namespace offramp::testing
