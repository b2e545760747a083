#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "offramp/source.hpp"

namespace offramp::onnx {

/// What a model says of itself and of its ports, word for word. Running it needs less, and reads
/// some of this differently: to the importer, an axis named "?" has no name.
struct Outline {
  struct Axis {
    std::optional<std::int64_t> size;
    std::string name;
    std::string denotation;
  };

  struct Port {
    std::string name;
    /// From the outside in: "seq", "optional", or "map" with the number of its keys' type.
    std::vector<std::pair<std::string, std::int64_t>> containers;
    /// The number of the innermost tensor's element type.
    std::int64_t element_type = 0;
    /// Empty inside a container.
    std::vector<Axis> axes;
    /// An input that is also an initializer, in a file new enough to mean that as a default.
    bool is_overridable = false;
  };

  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<std::int64_t> version;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// Reads no weights. None unless the source is a file or bytes of well-formed protobuf with a
/// graph; loading it says what is wrong.
std::optional<Outline> read_outline(const ModelSource& source);

}  // namespace offramp::onnx
