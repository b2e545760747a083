#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "runtime/compile/schedule.hpp"

namespace offramp::runtime {

/// Takes a graph to a schedule whose partitions all compile, moving nodes along the list of devices
/// until they do, and enforces `Fallback::Forbid`. Not thread-safe.
class Compiler {
 public:
  /// `why_on_cpu` is as for a Placement.
  Compiler(ir::Graph graph, std::shared_ptr<const Environment> environment,
           std::string_view why_on_cpu = {});

  /// Partitions that an earlier call compiled are reused.
  Schedule compile();

  /// Moves on the nodes that made a partition fail: to specialise at `bindings`, or else to
  /// compile.
  void evict(const Task& task, const Bindings* bindings, const device::CompileError& error);
  /// Moves on the nodes of a partition that came from `sources`, or all if none did.
  void withdraw(const Task& task, const ir::Sources& sources, const std::string& reason);

  const Placement& placement() const { return placement_; }

 private:
  using Nodes = std::span<const ir::NodeId>;
  using PartitionKey = std::tuple<int, std::vector<ir::NodeId>, ir::ValueIds, ir::ValueIds>;

  struct Culprit {
    Nodes nodes;
    std::string reason;
  };

  bool return_islands(const std::vector<Partition>& parts);
  void check_fallback() const;
  PartitionKey key_of(const Task& task) const;
  bool compile_steps(Schedule& schedule);
  std::unique_ptr<device::Executable> compile_nodes(Nodes nodes, int device) const;
  void blame(Nodes nodes, int device, const Bindings* bindings, const device::CompileError& error,
             std::vector<Culprit>& culprits) const;

  std::shared_ptr<const Environment> environment_;
  Placement placement_;
  std::map<PartitionKey, std::shared_ptr<const device::Executable>> executables_;
  ControlFlows controls_;
};

}  // namespace offramp::runtime
