#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "passes/quantized/placed_groups.hpp"
#include "runtime/environment.hpp"

namespace offramp::runtime {

/// Where a node runs.
struct Assignment {
  enum class Kind : std::uint8_t {
    /// In a partition on `device`.
    Device,
    /// On its reference evaluator, because no device took it.
    Reference,
    /// On the host by design: control flow, custom ops, and arithmetic that only gives sizes.
    Host,
    /// Once per shape: its small results follow from symbols and constants alone.
    PerShape,
  };

  struct Refusal {
    int device;
    std::string reason;
  };

  Kind kind = Kind::Reference;
  int device = -1;
  /// From each device that was preferred.
  std::vector<Refusal> refusals = {};
};

/// Gives each node to the first device that takes it, whole or expanded into simpler ops. The
/// nodes of a quantised group go together.
class Placement {
 public:
  /// `graph` is compact. `environment` must outlive this. If `why_on_cpu` is not empty, every node
  /// skips the devices before the CPU for that reason, which is no fallback.
  Placement(ir::Graph graph, const Environment& environment, std::string_view why_on_cpu = {});

  /// The graph with its expansions. Ids are stable, but no longer in topological order.
  const ir::Graph& graph() const { return graph_; }
  /// The nodes in topological order.
  const std::vector<ir::NodeId>& order() const { return order_; }
  const Assignment& assignment(ir::NodeId node) const { return assignments_[index(node)]; }
  bool is_fallback(ir::NodeId node) const;

  /// Takes these nodes from their devices and offers them to `first_device` and those after it.
  void move(std::span<const ir::NodeId> nodes, int first_device, const std::string& reason);

 private:
  void place(ir::NodeId id, int first_device, std::vector<Assignment::Refusal> refusals);
  bool is_kept_on_cpu(ir::NodeId id) const;
  void place_with_group(ir::NodeId id);
  bool is_per_shape(ir::NodeId id) const;
  int source_device(ir::NodeId id) const;
  bool takes_expansion(ir::Builder& builder, ir::NodeId id, int device,
                       ir::ValueIds& results) const;
  bool expand(ir::NodeId id, std::optional<int> device,
              const std::vector<Assignment::Refusal>& refusals);
  void settle(ir::NodeId id, Assignment assignment);
  void drop_removed();

  ir::Graph graph_;
  const Environment* environment_;
  std::string why_on_cpu_;
  passes::QuantizedGroups groups_;
  std::vector<Assignment> assignments_;
  std::vector<ir::NodeId> order_;
};

}  // namespace offramp::runtime
