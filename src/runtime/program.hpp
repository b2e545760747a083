#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/execute/caller_ports.hpp"

namespace offramp::runtime {

class Compiler;
class Context;
class PlanCache;
class SpecialiseError;
struct Schedule;

/// A graph that is placed, partitioned and compiled. Any number of threads may run it at once.
///
/// Runs share an immutable schedule. If a device fails to compile for a new shape, or refuses a
/// run, the nodes at fault move on and a new schedule takes its place, while runs in flight finish
/// on the old one.
class Program {
 public:
  /// `graph` is compact. If its shapes are fixed, it is planned here too. `why_on_cpu` is as for a
  /// Placement.
  Program(ir::Graph graph, std::shared_ptr<const Environment> environment,
          std::string_view why_on_cpu = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Takes and gives values in the order of the graph's ports. An output may be a view of an input
  /// or a constant. Whether it returns or throws, no work is left in flight.
  std::vector<Value> run(std::span<const Value> inputs, const RunControl& control = {},
                         const Delivery& delivery = {}) const;

  /// Lends `work` the state of one run, in the control that it is given. Whether this returns or
  /// throws, no work is left in flight.
  void with_run_state(const RunControl& control,
                      const std::function<void(const RunControl&)>& work) const;

  /// For a graph nested in a run: calls `work` with the graph's context in that run, and with the
  /// control to hand it. If nodes have to move, `work` is called anew.
  void enter(const RunControl& control,
             const std::function<void(Context&, const RunControl&)>& work) const;

  PortMemories ports() const;

  /// Frees the arenas, streams and recorded commands that no run is using.
  void release_memory() const;

  /// `outside` says where the inputs come from and the outputs go. Null stands for the host.
  void explain(const std::string& scope, Explanation& explanation,
               const PortMemories* outside = nullptr) const;

  /// Under `Fallback::Warn`, logs how much fell back: at most once for the whole environment.
  void warn_of_fallback() const;

 private:
  struct Current {
    std::shared_ptr<PlanCache> planner;
    std::shared_ptr<const ir::Graph> graph;
  };

  Current current(bool with_graph) const;
  std::unique_ptr<RunState> take_state() const;
  void rebuild(const SpecialiseError& error) const;
  /// Does nothing if `failed` is no longer the current schedule.
  void rebuild(const Schedule& failed, const std::function<void(Compiler&)>& move_nodes) const;

  std::shared_ptr<const Environment> environment_;
  CallerPorts caller_ports_;
  /// Guards the three below.
  mutable std::mutex mutex_;
  std::unique_ptr<Compiler> compiler_;
  mutable std::shared_ptr<PlanCache> planner_;
  /// Made for the first profile. A rebuild changes the compiler's own.
  mutable std::shared_ptr<const ir::Graph> graph_copy_;
  /// Guards the two below.
  mutable std::mutex states_mutex_;
  mutable std::size_t state_count_ = 0;
  mutable std::vector<std::unique_ptr<RunState>> idle_states_;
};

}  // namespace offramp::runtime
