#include "runtime/program.hpp"

#include <set>

#include "runtime/compile/compiler.hpp"
#include "runtime/execute/context.hpp"
#include "runtime/execute/explain.hpp"
#include "support/format.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"

namespace offramp::runtime {

namespace {

/// Errors other than a failure to compile wait for a run: this may be a branch that is never taken.
void plan_fixed_stages(PlanCache& planner) {
  for (int stage = 0; stage < std::ssize(planner.schedule().stages); ++stage) {
    try {
      if (planner.schedule().stages[stage].symbols.empty()) {
        planner.plan(stage, {}, {});
      }
    } catch (const InputError& error) {
      log(LogLevel::Debug, error.what());
    }
  }
}

}  // namespace

Program::Program(ir::Graph graph, std::shared_ptr<const Environment> environment,
                 std::string_view why_on_cpu)
    : environment_(std::move(environment)),
      caller_ports_(graph, *environment_),
      compiler_(std::make_unique<Compiler>(std::move(graph), environment_, why_on_cpu)),
      planner_(std::make_shared<PlanCache>(compiler_->compile(), *environment_)) {
  for (bool planned = false; !planned;) {
    const std::shared_ptr<PlanCache> planner = planner_;
    try {
      plan_fixed_stages(*planner);
      planned = true;
    } catch (const SpecialiseError& error) {
      rebuild(error);
    }
  }
}

Program::~Program() = default;

std::vector<Value> Program::run(std::span<const Value> inputs, const RunControl& control,
                                const Delivery& delivery) const {
  std::vector<Value> outputs;
  const auto work = [&](const RunControl& own) {
    // These may be lent from the run's state, and so must go before it does.
    std::vector<Value> made;
    const auto in_context = [&](Context& context, const RunControl& inner) {
      made = context.run(inputs, {}, inner, delivery.into);
    };
    caller_ports_.admit(inputs, delivery, own.state->streams);
    enter(own, std::cref(in_context));
    for (std::size_t i = 0; i < made.size(); ++i) {
      caller_ports_.deliver(i, made[i], delivery, own.state->streams);
    }
    outputs = std::move(made);
  };
  with_run_state(control, std::cref(work));
  return outputs;
}

void Program::with_run_state(const RunControl& control,
                             const std::function<void(const RunControl&)>& work) const {
  const auto give_back = [this](RunState* state) {
    const std::scoped_lock lock(states_mutex_);
    idle_states_.emplace_back(state);
  };
  const std::unique_ptr<RunState, decltype(give_back)> state(take_state().release(), give_back);
  state->streams.profile_into(control.profile);
  try {
    work({control.should_stop, control.profile, nullptr, state.get()});
    state->streams.drain();
  } catch (...) {
    state->streams.drain_quietly();
    throw;
  }
}

std::unique_ptr<RunState> Program::take_state() const {
  const std::scoped_lock lock(states_mutex_);
  if (idle_states_.empty()) {
    // Reserved now, so that giving the state back cannot fail.
    idle_states_.reserve(++state_count_);
    return std::make_unique<RunState>(*environment_);
  }
  std::unique_ptr<RunState> state = std::move(idle_states_.back());
  idle_states_.pop_back();
  return state;
}

void Program::enter(const RunControl& control,
                    const std::function<void(Context&, const RunControl&)>& work) const {
  // A run changes nothing that the caller can see, so it is safe to start again.
  const std::size_t steps_before = control.profile != nullptr ? control.profile->size() : 0;
  std::unique_ptr<Context>& context = control.state->contexts[this];
  for (;;) {
    const auto [planner, graph] = current(control.profile != nullptr);
    if (context && &context->planner() != planner.get()) {
      control.state->streams.drain();
      context.reset();
    }
    if (!context) {
      context = std::make_unique<Context>(planner, control.state->streams, *environment_);
    }
    try {
      work(*context, {control.should_stop, control.profile, graph.get(), control.state});
      return;
    } catch (const SpecialiseError& error) {
      rebuild(error);
    } catch (const TaskRefusal& refusal) {
      rebuild(planner->schedule(), [&](Compiler& compiler) {
        compiler.withdraw(*refusal.task, refusal.sources(), refusal.what());
      });
    }
    warn_of_fallback();
    if (control.profile != nullptr) {
      control.profile->resize(steps_before);
    }
  }
}

PortMemories Program::ports() const {
  const std::shared_ptr<const PlanCache> planner = current(false).planner;
  const auto memories_of = [&](const std::vector<SlotId>& slots) {
    return transformed<std::vector<MemoryId>>(
        slots, [&](SlotId id) { return planner->schedule().slots[id].memory; });
  };
  return {memories_of(planner->schedule().inputs), memories_of(planner->schedule().outputs)};
}

void Program::release_memory() const {
  const std::shared_ptr<const PlanCache> planner = current(false).planner;
  for (const Stage& stage : planner->schedule().stages) {
    for (const Task& task : stage.tasks) {
      if (task.control) {
        task.control->release_memory();
      }
    }
  }
  const std::scoped_lock lock(states_mutex_);
  state_count_ -= idle_states_.size();
  idle_states_.clear();
}

Program::Current Program::current(bool with_graph) const {
  const std::scoped_lock lock(mutex_);
  if (with_graph && !graph_copy_) {
    graph_copy_ = std::make_shared<const ir::Graph>(compiler_->placement().graph());
  }
  return {planner_, with_graph ? graph_copy_ : nullptr};
}

void Program::rebuild(const SpecialiseError& error) const {
  rebuild(*error.schedule,
          [&](Compiler& compiler) { compiler.evict(*error.task, error.bindings.get(), error); });
}

void Program::rebuild(const Schedule& failed,
                      const std::function<void(Compiler&)>& move_nodes) const {
  const std::scoped_lock lock(mutex_);
  if (&failed != &planner_->schedule()) {
    return;  // Another thread has replaced it already.
  }
  // On a copy, so that a refusal under Fallback::Forbid leaves the model as it was.
  Compiler revised = *compiler_;
  move_nodes(revised);
  planner_ = std::make_shared<PlanCache>(revised.compile(), *environment_);
  *compiler_ = std::move(revised);
  graph_copy_.reset();
}

void Program::explain(const std::string& scope, Explanation& explanation,
                      const PortMemories* outside) const {
  const std::scoped_lock lock(mutex_);
  const PortMemories host = {std::vector(planner_->schedule().inputs.size(), on_host),
                             std::vector(planner_->schedule().outputs.size(), on_host)};
  runtime::explain(*planner_, compiler_->placement(), *environment_, scope,
                   outside != nullptr ? *outside : host, explanation);
}

void Program::warn_of_fallback() const {
  if (environment_->fallback != Fallback::Warn || !environment_->wanted_count) {
    return;
  }
  Explanation explanation;
  explain("", explanation);
  std::set<std::string> all;
  std::set<std::string> fallen;
  for (const Explanation::Partition& part : explanation.partitions) {
    for (const NodeName& node : part.nodes) {
      all.insert(part.scope + node.name);
      if (part.fallback) {
        fallen.insert(part.scope + node.name);
      }
    }
  }
  if (!fallen.empty() && !environment_->has_warned.exchange(true)) {
    log(LogLevel::Warning,
        fmt::format("{} of {} nodes fell back from {} to the CPU; model.explain() or "
                    "`offramp explain` says why",
                    fallen.size(), all.size(), environment_->devices.front()->name()));
  }
}

}  // namespace offramp::runtime
