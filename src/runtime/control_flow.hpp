#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/environment.hpp"

namespace offramp::runtime {

/// Drives the graphs that an If, a Loop or a Deferred node owns. Each is a Program of its own.
class ControlFlow {
 public:
  virtual ~ControlFlow() = default;

  /// Where the node is best given its inputs, and where it usually leaves its outputs.
  const PortMemories& ports() const { return ports_; }

  /// `inputs` lie as `ports` says. Work may still be in flight on return. Thread-safe.
  virtual std::vector<Value> run(std::vector<Value> inputs, const Bindings& bindings,
                                 const RunControl& control) const = 0;
  virtual void explain(const std::string& outer_scope, Explanation& explanation) const = 0;
  virtual void release_memory() const = 0;

 protected:
  PortMemories ports_;
};

/// What reports call a graph of `node`, such as "body of node 'loop' (Loop)".
std::string inner_scope(const std::string& outer, const std::string& node, std::string_view part);

std::shared_ptr<const ControlFlow> compile_control_flow(
    const ir::Node& node, const std::shared_ptr<const Environment>& environment);

}  // namespace offramp::runtime
