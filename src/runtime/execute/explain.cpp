#include "runtime/execute/explain.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "ir/ops/custom.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"

namespace offramp::runtime {
namespace {

/// A node may take several steps, such as a copy, a border of zeros and a convolution. The one with
/// the highest rank is named after one of its ops, or at least does more than move data.
int rank_as_main_step(const device::StepInfo& step) {
  const std::string_view word = std::string_view(step.kernel).substr(0, step.kernel.find(' '));
  const auto is_in_name = [&](const ir::Source& source) {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    return !std::ranges::search(source.op_type, word, {}, lower, lower).empty();
  };
  if (std::ranges::any_of(step.sources, is_in_name)) {
    return 2;
  }
  return word == "copy" || word == "fill" || word == "pack" ? 0 : 1;
}

bool serve_same_nodes(const device::StepInfo& a, const device::StepInfo& b) {
  return std::ranges::equal(a.sources, b.sources, {}, &ir::Source::name, &ir::Source::name);
}

class Explainer {
 public:
  Explainer(const Schedule& schedule, const Placement& placement, const Environment& environment,
            const std::string& scope, Explanation& explanation)
      : schedule_(&schedule),
        placement_(&placement),
        environment_(&environment),
        scope_(&scope),
        explanation_(&explanation) {}

  void add(const Task& task) {
    if (task.kind == Task::Kind::Upload || task.kind == Task::Kind::Download) {
      for (std::size_t i = 0; i < task.inputs.size(); ++i) {
        add_transfer(task.inputs[i], memory_of(task.inputs[i]), memory_of(task.outputs[i]));
      }
      return;
    }
    if (task.control) {
      std::ranges::copy(node_names(placement_->graph().node(task.nodes.front()).sources),
                        std::back_inserter(explanation_->on_host));
      add_departures(task.inputs, task.control->ports().inputs);
      task.control->explain(*scope_, *explanation_);
      add_arrivals(task.outputs, task.control->ports().outputs);
      in_reference_run_ = false;
      return;
    }
    const bool is_custom = task.node && task.node->op.is<ir::Custom>();
    if (placement_->assignment(task.nodes.front()).kind == Assignment::Kind::Host && !is_custom) {
      return;
    }
    // Evaluated nodes that follow one another read better as one partition.
    const bool reference = task.kind == Task::Kind::Evaluate && !is_custom;
    if (!reference || !in_reference_run_) {
      explanation_->partitions.push_back({.device = is_custom ? "host" : device_name(task.device),
                                          .scope = *scope_,
                                          .nodes = {},
                                          .reference = reference,
                                          .fallback = placement_->is_fallback(task.nodes.front())});
      listed_.clear();
    }
    in_reference_run_ = reference;
    for (const ir::NodeId id : task.nodes) {
      add_node(id);
    }
  }

  void add_arrivals(std::span<const SlotId> slots, std::span<const MemoryId> sources) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      add_transfer(slots[i], sources[i], memory_of(slots[i]));
    }
  }

  void add_departures(std::span<const SlotId> slots, std::span<const MemoryId> destinations) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      add_transfer(slots[i], memory_of(slots[i]), destinations[i]);
    }
  }

  /// `kernel` is null if the task has none, or no shape has been planned.
  void add_fusions(const Task& task, const device::Kernel* kernel) {
    std::vector<device::StepInfo> infos =
        kernel != nullptr ? kernel->steps() : std::vector<device::StepInfo>();
    for (std::size_t i = 0; kernel == nullptr && i < task.nodes.size(); ++i) {
      const ir::Node& node = placement_->graph().node(task.nodes[i]);
      if (!node.op.traits().is_view) {
        infos.push_back({std::string(node.op.name()), node.sources});
      }
    }
    for (auto first = infos.begin(); first != infos.end();) {
      const auto end = std::find_if_not(
          first, infos.end(), [&](const auto& step) { return serve_same_nodes(step, *first); });
      if (first->sources.size() > 1) {
        const auto main = std::ranges::max_element(first, end, {}, rank_as_main_step);
        explanation_->fusions.push_back(
            {device_name(task.device), *scope_, main->kernel, node_names(main->sources)});
      }
      first = end;
    }
  }

 private:
  std::string device_name(int device) const {
    return device < 0 ? environment_->host_name : environment_->devices[device]->name();
  }

  void add_node(ir::NodeId id) {
    const ir::Node& node = placement_->graph().node(id);
    std::vector<NodeName> names = node_names(node.sources);
    if (names.empty()) {
      names.push_back({fmt::format("#{}", index(id)), std::string(node.op.name())});
    }
    for (const NodeName& name : names) {
      if (listed_.insert(name.name + '\0' + name.op).second) {
        explanation_->partitions.back().nodes.push_back(name);
      }
    }
    for (const Assignment::Refusal& refusal : placement_->assignment(id).refusals) {
      const std::string device = device_name(refusal.device);
      if (refused_.insert(names.front().name + '\0' + device + '\0' + refusal.reason).second) {
        explanation_->refusals.push_back({names.front(), *scope_, device, refusal.reason});
      }
    }
  }

  MemoryId memory_of(SlotId id) const {
    return id == no_slot ? anywhere : schedule_->slots[id].memory;
  }

  void add_transfer(SlotId id, MemoryId from, MemoryId to) {
    if (from == to || from == anywhere || to == anywhere) {
      return;
    }
    const Slot& slot = schedule_->slots[id];
    std::optional<std::int64_t> bytes = product(slot.type.shape).constant();
    if (bytes) {
      bytes = storage_size(slot.type.dtype, *bytes);
    }
    explanation_->transfers.push_back({slot.name, *scope_, to_string(slot.type),
                                       from == on_host ? "host" : device_name(from),
                                       to == on_host ? "host" : device_name(to), bytes});
  }

  const Schedule* schedule_;
  const Placement* placement_;
  const Environment* environment_;
  const std::string* scope_;
  Explanation* explanation_;
  bool in_reference_run_ = false;
  std::set<std::string> listed_;
  std::set<std::string> refused_;
};

}  // namespace

std::vector<NodeName> node_names(const ir::Sources& sources) {
  std::vector<NodeName> names;
  for (const ir::Source& source : sources) {
    names.push_back({source.name, source.op_type});
  }
  return names;
}

StepTime evaluation_time(const ir::Node& node, double seconds, const Environment& environment) {
  if (node.op.is<ir::Custom>()) {
    return {"host", "custom op", node_names(node.sources), seconds};
  }
  return {environment.host_name, fmt::format("reference {}", node.op.name()),
          node_names(node.sources), seconds};
}

void explain(PlanCache& planner, const Placement& placement, const Environment& environment,
             const std::string& scope, const PortMemories& outside, Explanation& explanation) {
  const Schedule& schedule = planner.schedule();
  Explainer explainer(schedule, placement, environment, scope, explanation);
  explainer.add_arrivals(schedule.inputs, outside.inputs);
  for (int number = 0; number < std::ssize(schedule.stages); ++number) {
    const std::vector<Task>& tasks = schedule.stages[number].tasks;
    const std::shared_ptr<const StagePlan> plan = planner.latest(number);
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      explainer.add(tasks[i]);
      explainer.add_fusions(tasks[i], plan ? plan->tasks[i].kernel.get() : nullptr);
    }
  }
  explainer.add_departures(schedule.outputs, outside.outputs);
}

}  // namespace offramp::runtime
