#include "runtime/program.hpp"

#include <set>

#include "runtime/compile/compiler.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/execute/context.hpp"
#include "runtime/execute/explain.hpp"
#include "support/format.hpp"
#include "support/log.hpp"

namespace offramp::runtime {

/// A schedule with its plans and its idle contexts.
class Program::Build {
 public:
  Build(Schedule schedule, const Environment& environment)
      : schedule_(std::move(schedule)),
        environment_(&environment),
        planner_(schedule_, environment) {}

  const Schedule& schedule() const { return schedule_; }
  Planner& planner() { return planner_; }

  /// Errors other than a failure to compile wait for a run: this may be a branch that is never
  /// taken.
  void plan_fixed_stages() {
    for (int stage = 0; stage < std::ssize(schedule_.stages); ++stage) {
      try {
        if (schedule_.stages[stage].symbols.empty()) {
          planner_.plan(stage, {}, {});
        }
      } catch (const InputError& error) {
        log(LogLevel::Debug, error.what());
      }
    }
  }

  std::vector<Value> run(std::span<const Value> inputs, const Bindings& outer,
                         const RunControl& control, const Delivery& delivery) {
    const std::unique_ptr<Context, GiveBack> context(take_context().release(), {this});
    return context->run(inputs, outer, control, delivery);
  }

  void release_memory() {
    for (const Stage& stage : schedule_.stages) {
      for (const Step& step : stage.steps) {
        if (step.control) {
          step.control->release_memory();
        }
      }
    }
    const std::scoped_lock lock(mutex_);
    context_count_ -= idle_.size();
    idle_.clear();
  }

 private:
  struct GiveBack {
    Build* build;

    void operator()(Context* context) const {
      const std::scoped_lock lock(build->mutex_);
      build->idle_.emplace_back(context);
    }
  };

  std::unique_ptr<Context> take_context() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      // Reserved now, so that giving the context back cannot fail.
      idle_.reserve(++context_count_);
      return std::make_unique<Context>(schedule_, planner_, *environment_);
    }
    std::unique_ptr<Context> context = std::move(idle_.back());
    idle_.pop_back();
    return context;
  }

  Schedule schedule_;
  const Environment* environment_;
  Planner planner_;
  std::mutex mutex_;
  std::size_t context_count_ = 0;
  std::vector<std::unique_ptr<Context>> idle_;
};

Program::Program(ir::Graph graph, std::shared_ptr<const Environment> environment)
    : environment_(std::move(environment)),
      compiler_(std::make_unique<Compiler>(std::move(graph), environment_)),
      build_(std::make_shared<Build>(compiler_->compile(), *environment_)) {
  for (bool planned = false; !planned;) {
    const std::shared_ptr<Build> build = build_;
    try {
      build->plan_fixed_stages();
      planned = true;
    } catch (const SpecialiseError& error) {
      rebuild(error);
    }
  }
}

Program::~Program() = default;

std::vector<Value> Program::run(std::span<const Value> inputs, const RunControl& control,
                                const Bindings& outer, const Delivery& delivery) const {
  // A run changes nothing that the caller can see, so it is safe to start again.
  const std::size_t steps_before = control.profile != nullptr ? control.profile->size() : 0;
  for (;;) {
    const auto [build, graph] = current_build(control.profile != nullptr);
    try {
      return build->run(inputs, outer, {control.should_stop, control.profile, graph.get()},
                        delivery);
    } catch (const SpecialiseError& error) {
      rebuild(error);
    } catch (const StepRefusal& refusal) {
      rebuild(build->schedule(), [&](Compiler& compiler) {
        compiler.withdraw(*refusal.step, refusal.sources(), refusal.what());
      });
    }
    warn_of_fallback();
    if (control.profile != nullptr) {
      control.profile->resize(steps_before);
    }
  }
}

void Program::release_memory() const {
  current_build(false).build->release_memory();
}

Program::Current Program::current_build(bool with_graph) const {
  const std::scoped_lock lock(mutex_);
  if (with_graph && !graph_copy_) {
    graph_copy_ = std::make_shared<const ir::Graph>(compiler_->placement().graph());
  }
  return {build_, with_graph ? graph_copy_ : nullptr};
}

void Program::rebuild(const SpecialiseError& error) const {
  rebuild(*error.schedule,
          [&](Compiler& compiler) { compiler.evict(*error.step, error.bindings.get(), error); });
}

void Program::rebuild(const Schedule& failed,
                      const std::function<void(Compiler&)>& move_nodes) const {
  const std::scoped_lock lock(mutex_);
  if (&failed != &build_->schedule()) {
    return;  // Another thread has replaced the build already.
  }
  // On a copy, so that a refusal under Fallback::Forbid leaves the model as it was.
  Compiler revised = *compiler_;
  move_nodes(revised);
  build_ = std::make_shared<Build>(revised.compile(), *environment_);
  *compiler_ = std::move(revised);
  graph_copy_.reset();
}

void Program::explain(const std::string& scope, Explanation& explanation) const {
  const std::scoped_lock lock(mutex_);
  runtime::explain(build_->schedule(), build_->planner(), compiler_->placement(), *environment_,
                   scope, explanation);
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
