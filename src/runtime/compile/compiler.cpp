#include "runtime/compile/compiler.hpp"

#include <algorithm>
#include <set>

#include "support/fail.hpp"
#include "support/log.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp::runtime {
namespace {

std::vector<Task*> kernel_steps(Schedule& schedule) {
  std::vector<Task*> tasks;
  for (Stage& stage : schedule.stages) {
    for (Task& task : stage.tasks) {
      if (task.kind == Task::Kind::Kernel) {
        tasks.push_back(&task);
      }
    }
  }
  return tasks;
}

std::string failure_reason(const device::CompileError& error) {
  return fmt::format("it failed to compile: {}", error.what());
}

class AttributePinner final : public ir::Fields {
 public:
  void tensor(std::string_view /*name*/, const Tensor& value) override { pin(value); }
};

/// Pins what a run may read other than through a lease. A device that compiles for each new shape
/// may also fail to, and leave its nodes to the next, so it needs all the constants.
void pin_for_runs(const ir::Graph& graph, const Environment& environment) {
  AttributePinner pinner;
  for (const ir::NodeId id : graph.nodes()) {
    graph.node(id).op.fields(pinner);
  }
  const bool compiles_late = std::ranges::any_of(environment.devices, [](const auto& device) {
    return device->properties().compiles_per_shape;
  });
  for (std::size_t i = 0; compiles_late && i < graph.value_count(); ++i) {
    if (const Tensor* constant = graph.constant(static_cast<ir::ValueId>(i))) {
      pin(*constant);
    }
  }
}

void lease_constants(ir::Graph& graph) {
  for (std::size_t i = 0; i < graph.value_count(); ++i) {
    const auto id = static_cast<ir::ValueId>(i);
    if (const Tensor* constant = graph.constant(id)) {
      graph.set_constant(id, lease(*constant));
    }
  }
}

}  // namespace

Compiler::Compiler(ir::Graph graph, std::shared_ptr<const Environment> environment,
                   std::string_view why_on_cpu)
    : environment_(std::move(environment)),
      placement_(std::move(graph), *environment_, why_on_cpu) {
  pin_for_runs(placement_.graph(), *environment_);
}

Schedule Compiler::compile() {
  // Every round that fails moves a node further down a finite list of devices.
  for (;;) {
    const std::vector<Partition> parts = partition(placement_, environment_->fuses);
    if (return_islands(parts)) {
      continue;
    }
    check_fallback();
    for (const ir::NodeId id : placement_.order()) {
      const ir::Node& node = placement_.graph().node(id);
      if (node.op.traits().is_control_flow && !controls_.contains(id)) {
        controls_[id] = compile_control_flow(node, environment_);
      }
    }
    Schedule schedule = make_schedule(placement_, parts, controls_, *environment_);
    if (compile_steps(schedule)) {
      return schedule;
    }
  }
}

bool Compiler::return_islands(const std::vector<Partition>& parts) {
  const int last = static_cast<int>(environment_->devices.size()) - 1;
  if (environment_->fallback == Fallback::Forbid || last < 1 ||
      !environment_->devices[last]->memory().is_host()) {
    return false;
  }
  std::vector<ir::NodeId> stranded;
  for (const Partition& part : parts) {
    if (is_unprofitable_island(part, placement_, *environment_)) {
      stranded.insert(stranded.end(), part.nodes.begin(), part.nodes.end());
    }
  }
  if (!stranded.empty()) {
    placement_.move(stranded, last,
                    "it lies between CPU parts and would save less time than its transfers take");
  }
  return !stranded.empty();
}

void Compiler::check_fallback() const {
  if (environment_->fallback != Fallback::Forbid) {
    return;
  }
  constexpr std::size_t max_listed = 20;
  std::vector<std::string> lines;
  std::size_t count = 0;
  for (const ir::NodeId id : placement_.order()) {
    if (!placement_.is_fallback(id) || ++count > max_listed) {
      continue;
    }
    for (const Assignment::Refusal& refusal : placement_.assignment(id).refusals) {
      if (refusal.device < environment_->wanted_count) {
        lines.push_back(fmt::format("  {} declined {}: {}",
                                    environment_->devices[refusal.device]->name(),
                                    describe(placement_.graph().node(id)), refusal.reason));
      }
    }
  }
  if (count > 0) {
    fail<UnsupportedError>("fallback is forbidden, but {} node{} would run on the CPU:\n{}{}",
                           count, count == 1 ? "" : "s", join(lines, "\n"),
                           count > max_listed ? "\n  ..." : "");
  }
}

/// The border is part of the key, because expanding a neighbour can change it.
Compiler::PartitionKey Compiler::key_of(const Task& task) const {
  Border border = border_of(placement_.graph(), task.nodes);
  return {task.device, task.nodes, std::move(border.inputs), std::move(border.outputs)};
}

/// Returns false if it had to move nodes.
bool Compiler::compile_steps(Schedule& schedule) {
  decltype(executables_) wanted;
  std::vector<std::pair<Task*, std::shared_ptr<device::Executable>>> started;
  bool complete = true;
  const auto attempt = [&](const Task& task, const auto& work) {
    try {
      work();
    } catch (const device::CompileError& error) {
      evict(task, nullptr, error);
      complete = false;
    }
  };
  for (Task* task : kernel_steps(schedule)) {
    if (auto known = executables_.extract(key_of(*task))) {
      task->executable = wanted.insert(std::move(known)).position->second;
    } else if (complete) {
      attempt(*task, [&] { started.emplace_back(task, compile_nodes(task->nodes, task->device)); });
    }
  }
  for (const auto& entry : started) {
    Task& task = *entry.first;
    if (complete) {
      attempt(task, [&] {
        entry.second->wait_until_ready();
        task.executable = wanted[key_of(task)] = entry.second;
      });
    }
  }
  executables_ = std::move(wanted);
  return complete;
}

std::unique_ptr<device::Executable> Compiler::compile_nodes(Nodes nodes, int device) const {
  const Border border = border_of(placement_.graph(), nodes);
  ir::Graph graph =
      extract(placement_.graph(), {nodes.begin(), nodes.end()}, border.inputs, border.outputs);
  lease_constants(graph);
  if (environment_->dump) {
    environment_->dump("partition-" + environment_->devices[device]->name(), graph);
  }
  return environment_->devices[device]->compile(std::move(graph));
}

void Compiler::evict(const Task& task, const Bindings* bindings,
                     const device::CompileError& error) {
  log(LogLevel::Info,
      fmt::format("{}: {}", environment_->devices[task.device]->name(), failure_reason(error)));
  std::vector<Culprit> culprits;
  blame(task.nodes, task.device, bindings, error, culprits);
  for (const Culprit& culprit : culprits) {
    placement_.move(culprit.nodes, task.device + 1, culprit.reason);
  }
}

void Compiler::withdraw(const Task& task, const ir::Sources& sources, const std::string& reason) {
  std::set<std::string_view> names;
  for (const ir::Source& source : sources) {
    names.insert(source.name);
  }
  std::vector<ir::NodeId> nodes = task.nodes;
  std::erase_if(nodes, [&](ir::NodeId id) {
    return std::ranges::none_of(placement_.graph().node(id).sources,
                                [&](const ir::Source& it) { return names.contains(it.name); });
  });
  placement_.move(nodes.empty() ? task.nodes : nodes, task.device + 1, reason);
}

/// Halves nodes that are known to fail, down to the smallest runs that still do.
void Compiler::blame(Nodes nodes, int device, const Bindings* bindings,
                     const device::CompileError& error, std::vector<Culprit>& culprits) const {
  const std::size_t found_before = culprits.size();
  const std::size_t middle = nodes.size() / 2;
  for (const Nodes half : {nodes.first(middle), nodes.subspan(middle)}) {
    if (middle == 0) {
      break;
    }
    try {
      const std::unique_ptr<device::Executable> executable = compile_nodes(half, device);
      executable->wait_until_ready();
      if (bindings != nullptr) {
        executable->specialise(*bindings);
      }
    } catch (const device::CompileError& narrower) {
      blame(half, device, bindings, narrower, culprits);
    }
  }
  if (culprits.size() == found_before) {
    culprits.push_back({nodes, failure_reason(error)});
  }
}

}  // namespace offramp::runtime
