// Reads and imports arbitrary bytes as a TFLite model. Import evaluates small ops on constants, so
// seeds without inputs reach the evaluators too.

#include "formats/tflite/document.hpp"
#include "offramp/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace offramp;
  const Limits limits{.max_allocation = 1 << 24};
  const formats::ModelBytes bytes(
      std::make_shared<Buffer>(host_memory(), const_cast<std::uint8_t*>(data), size));
  ir::Graph graph;
  try {
    const auto document = tflite::as_document(tflite::read_model(bytes, std::nullopt, limits));
    document->inputs();
    document->outputs();
    document->nodes();
    graph = document->import({.limits = limits});
  } catch (const Error&) {
    return 0;
  }
  ir::verify(graph);
  return 0;
}
