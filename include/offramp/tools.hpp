#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "offramp/export.hpp"
#include "offramp/model.hpp"

// What can be done with a model besides running it. `options` mean what they do for `load`.

namespace offramp {

/// The model as its file has it. A figure is none if it depends on an open size or on the data.
struct Inspection {
  struct Node {
    NodeName node;
    std::vector<ValueInfo> outputs;
    /// A multiply-add counts as two.
    std::optional<double> flops;
    /// Of the weights that no earlier node reads.
    std::int64_t weight_bytes = 0;
  };

  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// Those of the main graph that the outputs need, in order.
  std::vector<Node> nodes;
  std::map<std::string, std::int64_t> op_counts;
  std::optional<double> flops;
  std::int64_t weight_bytes = 0;
  /// The most that is alive at once if the nodes run one by one, unfused.
  std::optional<double> peak_activation_bytes;
};

/// Neither runs the model nor opens a device. `options.shapes` gives the inputs' shapes.
OFFRAMP_API Inspection inspect(const ModelSource& source, const Options& options = {});
OFFRAMP_API std::string to_string(const Inspection& inspection);
OFFRAMP_API std::string to_json(const Inspection& inspection);

struct Verification {
  /// A value, set against the reference's.
  struct Comparison {
    std::string value;
    /// The largest difference, as a share of the reference's largest magnitude. It is infinite if
    /// the two differ in shape, in an integer or a string, or in where they are finite.
    double error = 0;
    /// Whether it has a NaN or an infinity where the reference has a number.
    bool non_finite = false;
  };

  /// The first node whose result differs.
  struct Fault {
    NodeName node;
    std::string device;
    Comparison result;
    /// An ONNX model of that node and as few before it as show the fault, and inputs that do.
    /// Empty if the fault shows only in the whole model.
    std::vector<std::byte> reproducer;
    NamedValues reproducer_inputs;
  };

  bool passed = true;
  double tolerance = 0;
  std::vector<Comparison> outputs;
  /// None if it passed, or if no node makes the output that differs.
  std::optional<Fault> fault;
};

/// Runs the model as `options` say and on the reference evaluators, and compares the outputs. The
/// default tolerance follows the precision.
OFFRAMP_API Verification verify(const ModelSource& source, const NamedValues& inputs,
                                const Options& options = {},
                                std::optional<double> tolerance = std::nullopt);
OFFRAMP_API std::string to_string(const Verification& verification);
OFFRAMP_API std::string to_json(const Verification& verification);

/// Writes the simplified graph as standard ONNX, or as text if `output` ends in ".pbtxt". A write
/// that fails leaves any file already there whole.
OFFRAMP_API void optimize(const ModelSource& source, const std::filesystem::path& output,
                          const Options& options = {});

/// Checks that inputs may be joined along their first axis: that each row of every output follows
/// from the same row of the inputs alone, whatever the other rows hold and however many there are.
/// Unless the graph shows this, throws an InputError that names the node or port at fault.
OFFRAMP_API void require_independent_rows(const Model& model);

}  // namespace offramp
