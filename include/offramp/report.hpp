#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "offramp/export.hpp"

namespace offramp {

/// A node of the model file. One without a name is called after its first output.
struct NodeName {
  std::string name;
  std::string op;
};

/// What runs where, and why. `scope` is empty in the main graph and otherwise names a nested one.
struct Explanation {
  struct Device {
    std::string name;
    std::string description;
  };

  /// Nodes that one device runs as a unit.
  struct Partition {
    std::string device;
    std::string scope;
    std::vector<NodeName> nodes;
    /// Whether the plain evaluators run it rather than tuned kernels.
    bool reference = false;
    /// Whether it is on the CPU only because the named devices declined it.
    bool fallback = false;
  };

  struct Transfer {
    std::string value;
    std::string scope;
    /// Such as "float32[batch, 64]".
    std::string type;
    /// "host", or a device.
    std::string source;
    std::string destination;
    /// None while the shape is open.
    std::optional<std::int64_t> bytes;
  };

  struct Refusal {
    NodeName node;
    std::string scope;
    std::string device;
    std::string reason;
  };

  /// In order of preference.
  std::vector<Device> devices;
  /// These three are in order of execution.
  std::vector<Partition> partitions;
  std::vector<Transfer> transfers;
  std::vector<Refusal> refusals;
  /// Scopes that cannot be placed until a run has shown the ranks of their inputs.
  std::vector<std::string> unplaced;
};

/// As `offramp explain` prints it.
OFFRAMP_API std::string to_string(const Explanation& explanation);

/// One launch, library call, transfer or evaluated node of a profiled run.
struct StepTime {
  std::string device;
  std::string kernel;
  std::vector<NodeName> nodes;
  double seconds = 0;
};

}  // namespace offramp
