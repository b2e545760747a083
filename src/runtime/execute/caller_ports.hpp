#pragma once

#include <span>
#include <vector>

#include "runtime/execute/streams.hpp"

namespace offramp::runtime {

/// The main graph's ports as its caller sees them: inputs that may lie on a device, and outputs
/// that are wanted on the host, on a device, or in given tensors.
class CallerPorts {
 public:
  /// `environment` must outlive this.
  CallerPorts(const ir::Graph& graph, const Environment& environment);

  /// Checks the caller's tensors on devices, and makes their streams follow the caller's.
  void admit(std::span<const Value> inputs, const Delivery& delivery, Streams& streams) const;
  /// Replaces what a context made for output `i` with what the caller gets, which holds once the
  /// streams are drained.
  void deliver(std::size_t i, Value& made, const Delivery& delivery, Streams& streams) const;

 private:
  MemoryId first_device_with_memory() const;

  const Environment* environment_;
  std::vector<ir::Port> inputs_;
  std::vector<ir::Port> outputs_;
};

}  // namespace offramp::runtime
