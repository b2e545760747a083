#pragma once

#include <span>

#include "device/backend.hpp"
#include "device/device.hpp"
#include "offramp/options.hpp"

namespace offramp::whole_graph {

/// What a vendor's compiler made of one graph.
class Compiled {
 public:
  virtual ~Compiled() = default;
  /// Takes host memory, in the order of the graph's ports, and blocks until the outputs are there.
  /// Any number of threads may call it at once. Throws a DeviceError, which is a RunRefusal if it
  /// will never run again.
  virtual void run(std::span<const std::byte* const> inputs,
                   std::span<std::byte* const> outputs) = 0;
};

/// A device whose vendor compiles whole graphs of fixed shape, and exchanges tensors with host
/// memory. A partition is compiled once for each shape, and the last few are kept.
class Device : public device::Device {
 public:
  struct Traits {
    /// The option that every such back end has.
    static constexpr const char* kept_shapes_key = "kept_shapes";

    std::string description;
    /// Whether float32 values are computed in a narrower type.
    bool lowers_precision = false;
    /// If set, the vendor's integers are exact only up to this. The first run that may exceed it
    /// is refused, for the nodes concerned.
    std::optional<double> integer_limit = {};
  };

  Device(const device::DeviceConfig& config, Traits traits);

  std::string name() const final { return name_; }
  std::string description() const final { return traits_.description; }
  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const final;
  /// A partition without open sizes is built at once, so that a failure shows at load.
  std::unique_ptr<device::Executable> compile(ir::Graph partition) const final;

  const Traits& traits() const { return traits_; }
  std::size_t kept_shapes() const { return kept_shapes_; }

  /// Throws an UnsupportedError that says why the vendor cannot take a node. Shapes may be open.
  virtual void check(const ir::Graph& graph, ir::NodeId node) const = 0;
  /// `graph` is as in `FixedGraph`. `is_only_shape` says that its partition has no other. Throws a
  /// CompileError or an UnsupportedError if it cannot be built.
  virtual std::unique_ptr<Compiled> build(const ir::Graph& graph, bool is_only_shape) const = 0;

 private:
  std::string name_;
  Traits traits_;
  std::size_t kept_shapes_;
};

/// The one instance of a back end's class, for OFFRAMP_BACKEND_MODULE.
template <class T>
const device::Backend& instance_of() {
  static const T instance;
  return instance;
}

/// The bytes of a value of fixed shape.
std::size_t bytes_of(const ir::Type& type);

}  // namespace offramp::whole_graph
