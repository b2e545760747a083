#include "runtime/compile/partition.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "ir/cost.hpp"
#include "ir/ops/quantize.hpp"

namespace offramp::runtime {
namespace {

using ir::NodeId;
using ir::ValueId;

/// Kahn's algorithm, with the ready nodes kept apart by stage and device.
class ReadyNodes {
 public:
  struct Lane {
    int stage;
    int device;

    friend auto operator<=>(const Lane&, const Lane&) = default;
  };

  explicit ReadyNodes(const Placement& placement)
      : placement_(&placement),
        stages_(find_stages(placement)),
        waiting_(placement.order().size(), 0),
        followers_(placement.order().size()) {
    const ir::Dependencies dependencies(placement.graph());
    std::vector<int> positions(placement.graph().node_count());
    for (int position = 0; position < std::ssize(placement.order()); ++position) {
      const NodeId id = placement.order()[position];
      positions[index(id)] = position;
      for (const NodeId needed : dependencies.of(id)) {
        // Per-shape values are ready as soon as their stage begins.
        if (placement.assignment(needed).kind != Assignment::Kind::PerShape) {
          followers_[positions[index(needed)]].push_back(position);
          ++waiting_[position];
        }
      }
      if (waiting_[position] == 0 && placement.assignment(id).kind != Assignment::Kind::PerShape) {
        add(position);
      }
    }
  }

  bool empty() const { return lanes_.empty(); }
  bool has(Lane lane) const { return lanes_.contains(lane); }

  /// In the earliest stage: the host, or else the least preferred device. Doing the odd nodes first
  /// lets the preferred device go on for longer.
  Lane next_lane() const {
    const Lane first = lanes_.begin()->first;
    return first.device < 0 ? first : std::prev(lanes_.lower_bound({first.stage + 1, -1}))->first;
  }

  /// The lane's earliest node in the graph's own order.
  NodeId take(Lane lane) {
    std::set<int>& ready = lanes_.at(lane);
    const int position = ready.extract(ready.begin()).value();
    if (ready.empty()) {
      lanes_.erase(lane);
    }
    for (const int follower : followers_[position]) {
      if (--waiting_[follower] == 0) {
        add(follower);
      }
    }
    return placement_->order()[position];
  }

 private:
  void add(int position) {
    const NodeId id = placement_->order()[position];
    lanes_[{stages_[index(id)], placement_->assignment(id).device}].insert(position);
  }

  const Placement* placement_;
  std::vector<int> stages_;
  std::vector<int> waiting_;
  std::vector<std::vector<int>> followers_;
  std::map<Lane, std::set<int>> lanes_;
};

bool runs_on_cpu(NodeId id, const Placement& placement, const Environment& environment) {
  if (id == NodeId::None || placement.assignment(id).kind == Assignment::Kind::PerShape) {
    return false;
  }
  const int device = placement.assignment(id).device;
  return device < 0 || environment.devices[device]->memory().is_host();
}

/// A Dequantize waits for its first reader. Ready from the start, as one of weights is, it would
/// land in the first partition, and the reader's device would never see the integers.
bool waits_for_reader(const Placement& placement, NodeId id) {
  const ir::Graph& graph = placement.graph();
  const ir::Node& node = graph.node(id);
  return node.op.is<ir::Dequantize>() &&
         placement.assignment(id).kind == Assignment::Kind::Device &&
         !graph.is_output(node.output()) && !graph.uses(node.output()).empty();
}

/// The least of `per_node` over the readers of the node's result.
int first_reader(const ir::Graph& graph, NodeId id, const std::vector<int>& per_node) {
  int least = std::numeric_limits<int>::max();
  for (const NodeId reader : graph.uses(graph.node(id).output())) {
    least = std::min(least, per_node[index(reader)]);
  }
  return least;
}

void delay_dequantizing(const Placement& placement, std::vector<Partition>& parts) {
  std::vector<int> homes(placement.graph().node_count(), -1);
  for (int i = static_cast<int>(parts.size()) - 1; i >= 0; --i) {
    const std::vector<NodeId> nodes = std::exchange(parts[i].nodes, {});
    std::for_each(nodes.rbegin(), nodes.rend(), [&](NodeId id) {
      const int wanted =
          waits_for_reader(placement, id) ? first_reader(placement.graph(), id, homes) : i;
      const int home = wanted > i && parts[wanted].device == parts[i].device ? wanted : i;
      homes[index(id)] = home;
      parts[home].nodes.push_back(id);
    });
  }
  std::erase_if(parts, [](const Partition& part) { return part.nodes.empty(); });
  for (Partition& part : parts) {
    std::ranges::reverse(part.nodes);
  }
}

}  // namespace

int stage_of(const Dims& symbols, const ir::Dependencies& dependencies,
             const std::vector<int>& node_stages) {
  int stage = 0;
  for (const Dim& symbol : symbols) {
    if (const NodeId definer = dependencies.definer(symbol); definer != NodeId::None) {
      stage = std::max(stage, node_stages[index(definer)] + 1);
    }
  }
  return stage;
}

std::vector<int> find_stages(const Placement& placement) {
  const ir::Graph& graph = placement.graph();
  const ir::Dependencies dependencies(graph);
  // Starting at -1 makes a node's own symbols count for nothing.
  std::vector<int> stages(graph.node_count(), -1);
  for (const NodeId id : placement.order()) {
    int stage = stage_of(graph.symbols_of(id), dependencies, stages);
    for (const NodeId needed : dependencies.of(id)) {
      stage = std::max(stage, stages[index(needed)]);
    }
    stages[index(id)] = stage;
  }
  for (const NodeId id : placement.order()) {
    if (waits_for_reader(placement, id)) {
      stages[index(id)] = first_reader(graph, id, stages);
    }
  }
  return stages;
}

std::vector<Partition> partition(const Placement& placement, bool fuses) {
  std::vector<Partition> parts;
  for (ReadyNodes ready(placement); !ready.empty();) {
    const ReadyNodes::Lane lane = ready.next_lane();
    Partition& part = parts.emplace_back(Partition{lane.device, lane.stage, {ready.take(lane)}});
    while (fuses && lane.device >= 0 && ready.has(lane)) {
      part.nodes.push_back(ready.take(lane));
    }
  }
  if (fuses) {
    delay_dequantizing(placement, parts);
  }
  return parts;
}

Border border_of(const ir::Graph& graph, std::span<const NodeId> nodes) {
  const std::unordered_set<NodeId> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](NodeId id) { return !inside.contains(id); };
  Border border;
  std::unordered_set<ValueId> seen;
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.node(id).inputs) {
      if (input != ValueId::None && graph.constant(input) == nullptr &&
          is_outside(graph.producer(input)) && seen.insert(input).second) {
        border.inputs.push_back(input);
      }
    }
    for (const ValueId output : graph.node(id).outputs) {
      const std::vector<NodeId>& readers = graph.uses(output);
      if (graph.is_output(output) || std::ranges::any_of(readers, is_outside)) {
        border.outputs.push_back(output);
      }
    }
  }
  return border;
}

bool is_unprofitable_island(const Partition& part, const Placement& placement,
                            const Environment& environment) {
  // What one ordinary core sustains on mixed ops; the decision needs only the order of magnitude.
  constexpr double cpu_flops_per_second = 2e10;

  const ir::Graph& graph = placement.graph();
  const std::optional<device::Device::Costs> costs =
      part.device < 0 ? std::nullopt : environment.devices[part.device]->costs();
  if (!costs || runs_on_cpu(part.nodes.front(), placement, environment)) {
    return false;
  }
  const Border border = border_of(graph, part.nodes);
  const auto on_cpu = [&](NodeId id) { return runs_on_cpu(id, placement, environment); };
  const auto comes_from_cpu = [&](ValueId value) { return on_cpu(graph.producer(value)); };
  const auto goes_to_cpu = [&](ValueId value) {
    return std::ranges::any_of(graph.uses(value), on_cpu);
  };
  if (std::ranges::none_of(border.inputs, comes_from_cpu) ||
      std::ranges::none_of(border.outputs, goes_to_cpu)) {
    return false;
  }

  double flops = 0;
  for (const NodeId id : part.nodes) {
    const std::optional<double> node_flops = ir::flops_of(graph, graph.node(id));
    if (!node_flops || !graph.symbols_of(id).empty()) {
      return false;
    }
    flops += *node_flops;
  }
  double bytes = 0;
  for (const ir::ValueIds* values : {&border.inputs, &border.outputs}) {
    for (const ValueId value : *values) {
      bytes += ir::bytes_of(graph.type(value)).value_or(0);
    }
  }
  const double saved = (flops / cpu_flops_per_second) - (flops / costs->flops_per_second);
  return saved < costs->round_trip_seconds + (bytes / costs->transfer_bytes_per_second);
}

}  // namespace offramp::runtime
