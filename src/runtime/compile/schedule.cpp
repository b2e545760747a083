#include "runtime/compile/schedule.hpp"

#include <algorithm>
#include <set>

#include "ir/ops/kv_cache.hpp"
#include "support/format.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp::runtime {
namespace {

using ir::NodeId;
using ir::ValueId;

class Scheduler {
 public:
  Scheduler(const Placement& placement, const ControlFlows& controls,
            const Environment& environment)
      : placement_(&placement),
        graph_(&placement.graph()),
        controls_(&controls),
        environment_(&environment),
        wanted_(graph_->value_count(), anywhere) {
    for (const NodeId id : placement.order()) {
      const ir::ValueIds& inputs = graph_->node(id).inputs;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != ValueId::None) {
          wanted_[index(inputs[i])] = common_memory(wanted_[index(inputs[i])], reads_in(id, i));
        }
      }
    }
  }

  Schedule make(const std::vector<Partition>& parts) {
    for (const ir::Port& input : graph_->inputs()) {
      schedule_.inputs.push_back(
          add_slot(input.value, wanted_[index(input.value)], Slot::Home::Input));
      schedule_.slots.back().name = input.name;
    }
    for (const Partition& part : parts) {
      enter_stage(part.stage);
      if (part.device < 0) {
        stage().tasks.push_back(evaluation_task(part.nodes.front(), Slot::Home::Heap));
      } else {
        add_kernel(part);
      }
    }
    add_guards_and_outputs();
    for (std::size_t number = 0; number < stage_symbols_.size(); ++number) {
      schedule_.stages[number].symbols = std::move(stage_symbols_[number]).take();
    }
    schedule_.captured_symbols = graph_->captured_symbols();
    return std::move(schedule_);
  }

 private:
  Stage& stage() { return schedule_.stages.back(); }

  void enter_stage(int number) {
    if (number >= std::ssize(schedule_.stages)) {
      schedule_.stages.resize(number + 1);
      stage_symbols_.resize(number + 1);
      per_shape_done_.clear();
    }
  }

  /// Null for a node that owns no graph.
  std::shared_ptr<const ControlFlow> control_of(NodeId id) const {
    const auto found = controls_->find(id);
    return found == controls_->end() ? nullptr : found->second;
  }

  MemoryId reads_in(NodeId id, std::size_t input) const {
    const std::shared_ptr<const ControlFlow> control = control_of(id);
    return control ? control->ports().inputs[input]
                   : environment_->memory_of(placement_->assignment(id).device);
  }

  SlotId add_slot(ValueId value, MemoryId memory, Slot::Home home) {
    const auto [entry, added] = slots_.try_emplace({value, memory}, std::ssize(schedule_.slots));
    if (added) {
      const std::string& name = graph_->name(value);
      schedule_.slots.push_back({.type = graph_->type(value),
                                 .name = name.empty() ? fmt::format("%{}", index(value)) : name,
                                 .home = home,
                                 .memory = memory});
    }
    return entry->second;
  }

  /// Of a value that has been scheduled, or that needs no task: its slot in `memory`, or else any.
  SlotId slot_of(ValueId value, MemoryId memory) {
    if (const Tensor* constant = graph_->constant(value)) {
      const SlotId slot = add_slot(value, on_host, Slot::Home::Constant);
      if (!schedule_.slots[slot].constant.is_tensor()) {
        schedule_.slots[slot].constant = lease(*constant).contiguous();
      }
      return slot;
    }
    const NodeId producer = graph_->producer(value);
    if (producer != NodeId::None &&
        placement_->assignment(producer).kind == Assignment::Kind::PerShape) {
      add_per_shape_tasks(producer);
    }
    const auto found = slots_.find({value, memory});
    return (found != slots_.end() ? found : slots_.lower_bound({value, anywhere}))->second;
  }

  /// Likewise, for a reader that takes a Value and not just an address.
  SlotId value_slot_of(ValueId value, MemoryId memory) {
    const SlotId id = slot_of(value, memory);
    Slot::Home& home = schedule_.slots[id].home;
    home = home == Slot::Home::Arena ? Slot::Home::Heap : home;
    return id;
  }

  /// Each stage computes the per-shape values that it reads, so that its plan stands alone.
  void add_per_shape_tasks(NodeId root) {
    for (std::vector<NodeId> pending = {root}; !pending.empty();) {
      const NodeId id = pending.back();
      const ir::ValueIds& inputs = graph_->node(id).inputs;
      const auto missing = std::ranges::find_if(inputs, [&](ValueId input) {
        return input != ValueId::None && graph_->constant(input) == nullptr &&
               !per_shape_done_.contains(graph_->producer(input));
      });
      if (missing != inputs.end()) {
        pending.push_back(graph_->producer(*missing));
        continue;
      }
      pending.pop_back();
      if (per_shape_done_.insert(id).second) {
        Task task = evaluation_task(id, Slot::Home::PerShape);
        stage().per_shape_steps.push_back(std::move(task));
        need_symbols(graph_->symbols_of(id));
      }
    }
  }

  void need_symbols(const Dims& symbols) {
    for (const Dim& symbol : symbols) {
      stage_symbols_.back().insert(symbol);
    }
  }

  Task evaluation_task(NodeId id, Slot::Home home) {
    Task task{.kind = Task::Kind::Evaluate,
              .nodes = {id},
              .node = graph_->node(id),
              .control = control_of(id)};
    for (const ValueId input : task.node->inputs) {
      task.inputs.push_back(input == ValueId::None
                                ? no_slot
                                : value_slot_of(input, reads_in(id, task.inputs.size())));
    }
    for (const ValueId output : task.node->outputs) {
      MemoryId memory = task.control ? wanted_[index(output)] : on_host;
      if (memory == anywhere) {
        memory = task.control->ports().outputs[task.outputs.size()];
      }
      task.outputs.push_back(add_slot(output, memory, home));
    }
    return task;
  }

  void add_kernel(const Partition& part) {
    const Border border = border_of(*graph_, part.nodes);
    const MemoryId memory = environment_->memory_of(part.device);
    Task upload{Task::Kind::Upload, part.device};
    Task kernel{.kind = Task::Kind::Kernel, .device = part.device, .nodes = part.nodes};
    Task download{Task::Kind::Download, part.device};

    for (const ValueId input : border.inputs) {
      if (memory != on_host && !slots_.contains({input, memory})) {
        upload.inputs.push_back(slot_of(input, on_host));
        upload.outputs.push_back(add_slot(input, memory, Slot::Home::Arena));
      }
      kernel.inputs.push_back(slot_of(input, memory));
    }
    for (const ValueId output : border.outputs) {
      if (graph_->produced_by<ir::CacheWrite>(output) != nullptr) {
        const ValueId cache = graph_->producing_node(output).inputs[ir::CacheWrite::cache_input];
        if (const auto it = std::ranges::find(border.inputs, cache); it != border.inputs.end()) {
          kernel.updates.emplace_back(it - border.inputs.begin(), kernel.outputs.size());
        }
      }
      kernel.outputs.push_back(add_slot(output, memory, Slot::Home::Arena));
      if (common_memory(memory, wanted_[index(output)]) != memory) {
        download.inputs.push_back(kernel.outputs.back());
        download.outputs.push_back(add_slot(output, on_host, Slot::Home::Arena));
      }
    }
    for (Task* task : {&upload, &kernel, &download}) {
      if (!task->outputs.empty()) {
        stage().tasks.push_back(std::move(*task));
      }
    }
    for (const NodeId id : part.nodes) {
      need_symbols(graph_->symbols_of(id));
    }
  }

  void add_guards_and_outputs() {
    const ir::Dependencies dependencies(*graph_);
    const std::vector<int> stages = find_stages(*placement_);
    enter_stage(stages.empty() ? 0 : std::max(*std::ranges::max_element(stages), 0));
    for (const ir::Guard& guard : graph_->guards()) {
      Dims symbols;
      guard.collect_symbols(symbols);
      const int number = stage_of(symbols, dependencies, stages);
      enter_stage(number);
      schedule_.stages[number].guards.push_back(guard);
      for (const Dim& symbol : symbols) {
        stage_symbols_[number].insert(symbol);
      }
    }
    for (const ir::Port& output : graph_->outputs()) {
      schedule_.outputs.push_back(value_slot_of(output.value, on_host));
    }
  }

  const Placement* placement_;
  const ir::Graph* graph_;
  const ControlFlows* controls_;
  const Environment* environment_;
  /// Per value: where its readers want it.
  std::vector<MemoryId> wanted_;
  Schedule schedule_;
  std::map<std::pair<ValueId, MemoryId>, SlotId> slots_;
  std::vector<DimSet> stage_symbols_;
  std::set<NodeId> per_shape_done_;
};

void find_lifetimes(Schedule& schedule) {
  std::vector<Task*> last_users(schedule.slots.size(), nullptr);
  // An upload may read its source at any time until the run ends.
  std::vector<bool> kept(schedule.slots.size(), false);
  for (int number = 0; number < std::ssize(schedule.stages); ++number) {
    Stage& stage = schedule.stages[number];
    for (int position = 0; position < std::ssize(stage.tasks); ++position) {
      Task& task = stage.tasks[position];
      for (const SlotId id : task.inputs) {
        if (id != no_slot) {
          Slot& slot = schedule.slots[id];
          if (task.kind == Task::Kind::Upload && slot.home == Slot::Home::Arena) {
            kept[id] = schedule.uploads_from_arena = true;
          }
          slot.last = kept[id] || slot.stage != number
                          ? static_cast<int>(schedule.stages[slot.stage].tasks.size())
                          : position;
          last_users[id] = &task;
        }
      }
      for (const SlotId id : task.outputs) {
        Slot& slot = schedule.slots[id];
        slot.stage = number;
        slot.first = slot.last = position;
        last_users[id] = &task;
        if (slot.home == Slot::Home::Arena) {
          stage.arena_slots.push_back(id);
        }
      }
    }
  }
  for (const SlotId id : schedule.outputs) {
    kept[id] = true;
  }
  for (SlotId id = 0; id < std::ssize(schedule.slots); ++id) {
    if (schedule.slots[id].home == Slot::Home::Heap && !kept[id]) {
      last_users[id]->releases.push_back(id);
    }
  }
}

}  // namespace

Schedule make_schedule(const Placement& placement, const std::vector<Partition>& parts,
                       const ControlFlows& controls, const Environment& environment) {
  Schedule schedule = Scheduler(placement, controls, environment).make(parts);
  find_lifetimes(schedule);
  return schedule;
}

}  // namespace offramp::runtime
