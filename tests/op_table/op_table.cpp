// Prints docs/ops.md: op_table FOLDER_OF_ONNX_NODE_TESTS DEVICE...

#include <algorithm>
#include <cstdio>

#include "api/environment.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/ops/catalogue.hpp"
#include "formats/onnx/tensor_file.hpp"
#include "ir/ops/control.hpp"
#include "passes/count_first.hpp"
#include "runtime/compile/placement.hpp"
#include "support/format.hpp"

namespace offramp {
namespace {

namespace fs = std::filesystem;
using EnvironmentPtr = std::shared_ptr<runtime::Environment>;
using OpId = std::pair<std::string, std::string>;

constexpr const char* preface = R"(# Ops

`./dev ops` writes this page from the code. Every op here loads and runs. A cell says for how many of
ONNX's one-node tests of that op the back end takes all the work: `all`, `some of all`, or blank for
none. What it declines goes to the next device, and in the end to the plain evaluators. The tests' first
input is fed and the others are weights. An op that becomes a view, a constant or control flow needs no
kernel, and counts as taken. For your own model, ask [`explain`](tools.md#explain).

The back ends answer as for the drivers and doubles that the tests use, and `cuda` as for an H100.

)";

/// It can only be asked.
class OfflineCuda final : public device::Device {
 public:
  std::string name() const override { return "cuda"; }
  std::string description() const override { return name(); }
  MemorySpace& memory() const override { return host_memory(); }
  std::unique_ptr<device::Stream> create_stream() const override { return nullptr; }
  std::unique_ptr<device::Executable> compile(ir::Graph /*partition*/) const override {
    return nullptr;
  }
  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return cuda::refusal(graph, graph.node(node), {{90, 132, 227 << 10}});
  }
};

EnvironmentPtr open(const std::string& device) {
  EnvironmentPtr environment =
      make_environment({.devices = {device == "cuda" ? "cpu" : device},
                        .precision = device == "hiai" ? Precision::Fp16 : Precision::Fp32});
  if (device == "cuda") {
    environment->devices = {std::make_shared<OfflineCuda>()};
  }
  return environment;
}

std::shared_ptr<onnx::ModelFile> read_with_weights(const fs::path& folder) {
  auto file = std::make_shared<onnx::ModelFile>(*onnx::read_model(folder / "model.onnx", {}));
  for (std::size_t i = 1; i < file->graph.inputs.size(); ++i) {
    if (const onnx::PortDef& input = file->graph.inputs[i]; input.type.is_shaped_tensor()) {
      const fs::path data = folder / "test_data_set_0" / fmt::format("input_{}.pb", i);
      file->graph.initializers.push_back({input.name, onnx::read_tensor(data)});
    }
  }
  return file;
}

bool takes_all(const ir::Graph& graph, const runtime::Environment& environment) {
  const runtime::Placement placement(graph, environment);
  return std::ranges::none_of(placement.order(), [&](ir::NodeId id) {
    return placement.assignment(id).kind == runtime::Assignment::Kind::Reference ||
           placement.assignment(id).device > 0 || placement.graph().node(id).op.is<ir::Deferred>();
  });
}

/// For each op: how many of its tests each device takes, and then how many there are.
std::map<OpId, std::vector<int>> count_tests(const fs::path& tests,
                                             const std::vector<EnvironmentPtr>& devices) {
  std::map<OpId, std::vector<int>> counts;
  for (const fs::directory_entry& test : fs::directory_iterator(tests)) {
    if (test.path().string().find("_expanded") != std::string::npos) {
      continue;
    }
    const std::shared_ptr<onnx::ModelFile> file = read_with_weights(test);
    const std::vector<onnx::NodeDef>& nodes = file->graph.nodes;
    if (nodes.size() != 1 ||
        std::ranges::count(onnx::supported_ops(), std::pair(nodes[0].domain, nodes[0].op_type)) ==
            0) {
      continue;
    }
    std::vector<int>& row = counts[OpId(nodes[0].domain, nodes[0].op_type)];
    row.resize(devices.size() + 1);
    ++row.back();
    ir::Graph graph = onnx::import_model(file, {});
    passes::simplify(graph);
    for (std::size_t i = 0; i < devices.size(); ++i) {
      ir::Graph own = graph;
      passes::count_first(own, [&](const ir::Graph& it, ir::NodeId id) {
        return !devices[i]->devices.front()->refusal(it, id);
      });
      row[i] += takes_all(own, *devices[i]) ? 1 : 0;
    }
  }
  return counts;
}

void print_page(const fs::path& tests, const std::vector<std::string>& names) {
  std::vector<EnvironmentPtr> devices;
  std::ranges::transform(names, std::back_inserter(devices), open);
  const std::map<OpId, std::vector<int>> counts = count_tests(tests, devices);
  fmt::print("{}| Op | {} |\n| {} |\n", preface, join(names, " | "),
             join(std::vector<std::string>(names.size() + 1, "---"), " | "));
  std::map<std::string_view, std::vector<std::string_view>> untested;
  for (const auto& [domain, op] : onnx::supported_ops()) {
    const auto row = counts.find(OpId(domain, op));
    if (row == counts.end()) {
      untested[domain.empty() ? "ai.onnx" : domain].push_back(op);
      continue;
    }
    std::vector<std::string> cells = {fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", op)};
    const int all = row->second.back();
    for (const int taken : std::span(row->second).first(names.size())) {
      cells.push_back(taken == all ? "all" : taken == 0 ? "" : fmt::format("{} of {}", taken, all));
    }
    fmt::print("| {} |\n", join(cells, " | "));
  }
  fmt::print("\nThese load and run too, but ONNX has no one-node test of them:\n\n");
  fmt::print("| Domain | Ops |\n| --- | --- |\n");
  for (const auto& [domain, ops] : untested) {
    fmt::print("| `{}` | {} |\n", domain, join(ops));
  }
}

}  // namespace
}  // namespace offramp

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: op_table FOLDER_OF_ONNX_NODE_TESTS DEVICE...\n", stderr);
    return 2;
  }
  try {
    offramp::print_page(argv[1], {argv + 2, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "op_table: %s\n", error.what());
    return 1;
  }
}
