#include "runtime/compile/placement.hpp"

#include <algorithm>

#include "ir/fold.hpp"
#include "ir/ops/custom.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/views.hpp"
#include "ir/rewrite.hpp"
#include "ir/selection.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"

namespace offramp::runtime {
namespace {

using ir::NodeId;
using ir::ValueId;

bool is_small(const ir::Type& type) {
  const std::optional<Shape> shape = constants_of(type.shape);
  return type.is_shaped_tensor() && shape && element_count(*shape) <= ir::max_symbolic_elements;
}

/// Why no device can be asked about this node.
std::optional<std::string> host_only_reason(const ir::Graph& graph, const ir::Node& node) {
  if (!node.defines.empty()) {
    return "the size of its output depends on the data";
  }
  for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (value == ValueId::None) {
        continue;
      }
      const ir::Type& type = graph.type(value);
      const bool is_packed_weight = graph.constant(value) != nullptr && type.dtype != DType::String;
      if (!type.is_shaped_tensor() || !(is_plain(type.dtype) || is_packed_weight)) {
        return fmt::format("a value of type {} stays on the host", type);
      }
    }
  }
  return std::nullopt;
}

/// Per node: whether it works on a few numbers that are only ever read as sizes.
std::vector<bool> find_size_arithmetic(const ir::Graph& graph) {
  std::vector<bool> found(graph.node_count(), false);
  const auto is_small_input = [&](ValueId value) {
    return value == ValueId::None || is_small(graph.type(value));
  };
  const auto only_gives_sizes = [&](ValueId value) {
    const std::vector<NodeId>& readers = graph.uses(value);
    return is_small(graph.type(value)) && !graph.is_output(value) &&
           std::ranges::all_of(readers, [&](NodeId id) { return found[index(id)]; });
  };
  for (std::size_t i = graph.node_count(); i-- > 0;) {
    const ir::Node& node = graph.node(static_cast<NodeId>(i));
    found[i] = node.op.is<ir::ReadDims>() ||
               (node.op.can_evaluate() && std::ranges::all_of(node.inputs, is_small_input) &&
                std::ranges::all_of(node.outputs, only_gives_sizes));
  }
  return found;
}

}  // namespace

Placement::Placement(ir::Graph graph, const Environment& environment, std::string_view why_on_cpu)
    : graph_(std::move(graph)), environment_(&environment), why_on_cpu_(why_on_cpu) {
  if (environment.devices.size() > 1) {
    groups_ = passes::QuantizedGroups(graph_);
  }
  const std::vector<bool> size_arithmetic = find_size_arithmetic(graph_);
  for (const NodeId id : graph_.nodes()) {
    if (graph_.node(id).op.traits().is_control_flow || graph_.node(id).op.is<ir::Custom>() ||
        (size_arithmetic[index(id)] && !is_per_shape(id))) {
      settle(id, {Assignment::Kind::Host});
    } else if (is_kept_on_cpu(id)) {
      std::vector<Assignment::Refusal> refusals;
      for (const std::shared_ptr<device::Device>& device : environment.devices) {
        if (!device->properties().is_cpu) {
          refusals.push_back({static_cast<int>(refusals.size()),
                              why_on_cpu_.empty() ? "keep_on_cpu names it" : why_on_cpu_});
        }
      }
      const int cpu = static_cast<int>(refusals.size());
      place(id, cpu, std::move(refusals));
    } else if (!groups_.around(id).empty()) {
      place_with_group(id);
    } else if (const int device = source_device(id);
               device > 0 && !is_kept_on_cpu(graph_.producer(graph_.node(id).input(0)))) {
      // A view costs nothing beside its source, and a transfer anywhere else.
      place(id, device, assignment(graph_.producer(graph_.node(id).input(0))).refusals);
      for (Assignment::Refusal& refusal : assignments_[index(id)].refusals) {
        if (refusal.device < device) {
          refusal.reason = "it is only a view, and stays with its source";
        }
      }
    } else {
      place(id, 0, {});
    }
  }
  drop_removed();
}

bool Placement::is_fallback(NodeId node) const {
  const Assignment& where = assignment(node);
  const std::optional<int> wanted = environment_->wanted_count;
  return wanted && !is_kept_on_cpu(node) &&
         (where.kind == Assignment::Kind::Reference ||
          (where.kind == Assignment::Kind::Device && where.device >= *wanted));
}

bool Placement::is_kept_on_cpu(NodeId id) const {
  return !why_on_cpu_.empty() ||
         ir::is_named_in(environment_->kept_on_cpu, graph_.node(id).sources);
}

void Placement::move(std::span<const NodeId> nodes, int first_device, const std::string& reason) {
  std::vector<bool> moving(graph_.node_count(), false);
  for (const NodeId id : nodes) {
    moving[index(id)] = true;
    for (const NodeId member : groups_.around(id)) {
      moving[index(member)] = assignment(member).device == assignment(id).device;
    }
  }
  for (const NodeId id : std::exchange(order_, {})) {
    if (!moving[index(id)]) {
      order_.push_back(id);
      continue;
    }
    Assignment old = assignment(id);
    old.refusals.push_back({old.device, reason});
    place(id, first_device, std::move(old.refusals));
  }
  drop_removed();
}

void Placement::place(NodeId id, int first_device, std::vector<Assignment::Refusal> refusals) {
  if (is_per_shape(id)) {
    settle(id, {Assignment::Kind::PerShape});
    return;
  }
  const ir::Node& node = graph_.node(id);
  if (node.op.traits().is_control_flow) {  // From the expansion of a layer.
    settle(id, {Assignment::Kind::Host});
    return;
  }
  const std::optional<std::string> host_only = host_only_reason(graph_, node);
  for (int device = first_device; device < std::ssize(environment_->devices); ++device) {
    std::optional<std::string> refusal =
        host_only ? host_only : environment_->devices[device]->refusal(graph_, id);
    if (!refusal) {
      settle(id, {Assignment::Kind::Device, device, std::move(refusals)});
      return;
    }
    if (!host_only && node.op.can_expand() && expand(id, device, refusals)) {
      return;
    }
    refusals.push_back({device, std::move(*refusal)});
  }
  if (node.op.can_evaluate() || !expand(id, std::nullopt, refusals)) {
    settle(id, {Assignment::Kind::Reference, -1, std::move(refusals)});
  }
}

/// Passes over the devices that decline any member. Composites are left to `place`, as it may
/// expand them.
void Placement::place_with_group(NodeId id) {
  std::vector<Assignment::Refusal> refusals;
  for (int device = 0; device + 1 < std::ssize(environment_->devices); ++device) {
    const auto declines = [&](NodeId member) {
      const ir::Node& node = graph_.node(member);
      if (graph_.is_removed(member) || node.op.can_expand() || host_only_reason(graph_, node)) {
        return false;
      }
      const std::optional<std::string> reason =
          is_kept_on_cpu(member) ? "keep_on_cpu names it"
                                 : environment_->devices[device]->refusal(graph_, member);
      if (reason) {
        refusals.push_back({device, member == id
                                        ? *reason
                                        : fmt::format("it is quantised together with {}: {}",
                                                      describe(node), *reason)});
      }
      return reason.has_value();
    };
    if (std::ranges::none_of(groups_.around(id), declines)) {
      break;
    }
  }
  const int first_device = static_cast<int>(refusals.size());
  place(id, first_device, std::move(refusals));
}

bool Placement::is_per_shape(NodeId id) const {
  const ir::Node& node = graph_.node(id);
  // Devices must see the integers of even the smallest weights.
  if (node.op.is<ir::Dequantize>() && !environment_->devices.empty()) {
    return false;
  }
  const auto is_known = [&](ValueId value) {
    if (value == ValueId::None || graph_.constant(value) != nullptr) {
      return true;
    }
    const NodeId producer = graph_.producer(value);
    return index(producer) < assignments_.size() &&
           assignment(producer).kind == Assignment::Kind::PerShape;
  };
  const auto is_small_output = [&](ValueId value) { return is_small(graph_.type(value)); };
  return node.op.is<ir::DimValues>() ||
         (node.op.can_evaluate() && !node.op.traits().is_random && node.defines.empty() &&
          std::ranges::all_of(node.inputs, is_known) &&
          std::ranges::all_of(node.outputs, is_small_output));
}

/// The device that makes what this view looks at; -1 for any other node.
int Placement::source_device(NodeId id) const {
  const ir::Node& node = graph_.node(id);
  if (!node.op.traits().is_view || node.op.is<ir::Broadcast>()) {
    return -1;
  }
  const NodeId source = graph_.producer(node.input(0));
  return source == NodeId::None ? -1 : assignment(source).device;
}

/// Builds the node's expansion, and says whether the device takes all of it.
bool Placement::takes_expansion(ir::Builder& builder, NodeId id, int device,
                                ir::ValueIds& results) const {
  const std::size_t first = graph_.node_count();
  results = graph_.node(id).op.expand(builder, graph_.node(id).inputs);
  const std::size_t end = graph_.node_count();
  for (std::size_t i = first; i < end; ++i) {
    const auto part = static_cast<NodeId>(i);
    if (graph_.is_removed(part) || is_per_shape(part)) {
      continue;
    }
    if (host_only_reason(graph_, graph_.node(part))) {
      return false;
    }
    ir::ValueIds unused;
    if (environment_->devices[device]->refusal(graph_, part) &&
        !(graph_.node(part).op.can_expand() && takes_expansion(builder, part, device, unused))) {
      return false;
    }
  }
  return true;
}

/// With a device, expands only if that device takes every part. Without one, expands anyway and
/// offers the parts to the last device.
bool Placement::expand(NodeId id, std::optional<int> device,
                       const std::vector<Assignment::Refusal>& refusals) {
  const std::size_t first = graph_.node_count();
  const auto expansion = [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    if (!device) {
      return node.op.expand(builder, node.inputs);
    }
    ir::ValueIds results;
    return takes_expansion(builder, id, *device, results) ? ir::Patch(results) : std::nullopt;
  };
  if (!ir::rewrite_node(graph_, id, expansion)) {
    return false;
  }
  const int last_device = std::max(static_cast<int>(environment_->devices.size()) - 1, 0);
  const int first_device = device.value_or(last_device);
  std::vector<Assignment::Refusal> inherited = refusals;
  std::erase_if(inherited, [&](const auto& refusal) { return refusal.device >= first_device; });
  const std::size_t end = graph_.node_count();
  for (std::size_t i = first; i < end; ++i) {
    if (!graph_.is_removed(static_cast<NodeId>(i))) {
      place(static_cast<NodeId>(i), first_device, inherited);
    }
  }
  return true;
}

void Placement::settle(NodeId id, Assignment assignment) {
  assignments_.resize(graph_.node_count());
  assignments_[index(id)] = std::move(assignment);
  order_.push_back(id);
}

void Placement::drop_removed() {
  std::erase_if(order_, [&](NodeId id) { return graph_.is_removed(id); });
}

}  // namespace offramp::runtime
