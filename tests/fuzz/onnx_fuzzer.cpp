// Reads and imports arbitrary bytes as a model. Import evaluates small ops on constants, so seeds
// whose inputs are initializers reach the evaluators too.

#include "formats/onnx/import.hpp"
#include "offramp/error.hpp"
#include "tensor/buffer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace offramp;
  const Limits limits{.max_allocation = 1 << 24};
  const auto bytes = std::make_shared<Buffer>(host_memory(), const_cast<std::uint8_t*>(data), size);
  ir::Graph graph;
  try {
    graph = onnx::import_model(onnx::parse_model(bytes, limits), {.limits = limits});
  } catch (const Error&) {
    return 0;
  }
  ir::verify(graph);
  return 0;
}
