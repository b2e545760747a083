#include "backends/webnn/built_graph.hpp"

namespace offramp::webnn {
namespace {

/// An input or output. Int64 values cross as Int32, through `narrowed`.
struct Crossing {
  std::size_t bytes;
  std::vector<std::int32_t> narrowed;

  Json block(const std::byte* values) const {
    return narrowed.empty() ? block_at(values, bytes) : block_at(narrowed.data(), bytes / 2);
  }
};

std::vector<Crossing> crossings(const ir::Graph& graph, std::span<const ir::Port> ports) {
  std::vector<Crossing> all;
  for (const ir::Port& port : ports) {
    const ir::Type& type = graph.type(port.value);
    const std::size_t bytes = whole_graph::bytes_of(type);
    all.push_back({bytes, std::vector<std::int32_t>(
                              type.dtype == DType::Int64 ? bytes / sizeof(std::int64_t) : 0)});
  }
  return all;
}

/// The browser build has one thread, and a model's runs take turns.
class BuiltGraph final : public whole_graph::Compiled {
 public:
  BuiltGraph(const ir::Graph& graph, Json request)
      : inputs_(crossings(graph, graph.inputs())),
        outputs_(crossings(graph, graph.outputs())),
        id_(ask_browser("build", std::move(request))) {}
  BuiltGraph(const BuiltGraph&) = delete;
  BuiltGraph& operator=(const BuiltGraph&) = delete;
  ~BuiltGraph() override { release_graph(id_); }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) override {
    Json request = {{"graph", id_}, {"inputs", Json::array()}, {"outputs", Json::array()}};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::vector<std::int32_t>& narrowed = inputs_[i].narrowed;
      std::copy_n(reinterpret_cast<const std::int64_t*>(inputs[i]), narrowed.size(),
                  narrowed.begin());
      request["inputs"].push_back(inputs_[i].block(inputs[i]));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      request["outputs"].push_back(outputs_[i].block(outputs[i]));
    }
    ask_browser("run", std::move(request));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::ranges::copy(outputs_[i].narrowed, reinterpret_cast<std::int64_t*>(outputs[i]));
    }
  }

 private:
  std::vector<Crossing> inputs_;
  std::vector<Crossing> outputs_;
  int id_;
};

}  // namespace

std::unique_ptr<whole_graph::Compiled> build_graph(const ir::Graph& graph, int context,
                                                   Json recording) {
  recording["context"] = context;
  try {
    return std::make_unique<BuiltGraph>(graph, std::move(recording));
  } catch (const DeviceError& error) {
    throw device::CompileError(error.what());
  }
}

}  // namespace offramp::webnn
