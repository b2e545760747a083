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

  /// Nodes that run as one kernel.
  struct Fusion {
    std::string device;
    std::string scope;
    std::string kernel;
    std::vector<NodeName> nodes;
  };

  /// A node of the main graph as the file has it, with the values that it makes, and those that it
  /// reads other than initializers.
  struct Node {
    NodeName node;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    /// Of each output, such as "float32[batch, 64]". Empty where only a run reveals the rank.
    std::vector<std::string> types = {};
  };

  /// In order of preference.
  std::vector<Device> devices;
  /// These three are in order of execution.
  std::vector<Partition> partitions;
  std::vector<Transfer> transfers;
  std::vector<Refusal> refusals;
  /// Scopes that cannot be placed until a run has shown the ranks of their inputs.
  std::vector<std::string> unplaced;
  /// Devices choose their kernels for a shape. So while shapes are open and no run has shown them,
  /// this has only what the passes fused.
  std::vector<Fusion> fusions;
  /// In topological order.
  std::vector<Node> graph;
  /// Nodes that the host runs by design, in no partition: control flow, and work on sequences.
  std::vector<NodeName> on_host;
};

/// As `offramp explain` prints it, plainly and with --json, --dot and --html.
OFFRAMP_API std::string to_string(const Explanation& explanation);
OFFRAMP_API std::string to_json(const Explanation& explanation);
OFFRAMP_API std::string to_dot(const Explanation& explanation);
OFFRAMP_API std::string to_html(const Explanation& explanation);

/// One launch, library call, transfer or evaluated node of a profiled run.
struct StepTime {
  std::string device;
  std::string kernel;
  std::vector<NodeName> nodes;
  double seconds = 0;
  /// The arithmetic that the nodes ask for, however the kernel does it.
  double flops = 0;
  /// What the step must read and write at the least, weights included.
  double bytes = 0;
};

struct Profile {
  /// In order of execution, each with its median time.
  std::vector<StepTime> steps;
  /// The median time of ordinary runs, made in turns with the profiled ones.
  double run_seconds = 0;
};

/// As `offramp profile` prints it, plainly and with --steps, --json, --trace and --html.
OFFRAMP_API std::string to_string(const Profile& profile);
OFFRAMP_API std::string to_table(const Profile& profile);
OFFRAMP_API std::string to_json(const Profile& profile);
OFFRAMP_API std::string to_trace(const Profile& profile);
OFFRAMP_API std::string to_html(const Explanation& explanation, const Profile& profile);

}  // namespace offramp
