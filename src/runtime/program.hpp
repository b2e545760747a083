#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/environment.hpp"

namespace offramp::runtime {

class Compiler;
class SpecialiseError;
struct Schedule;

/// A graph that is placed, partitioned and compiled. Any number of threads may run it at once.
///
/// Runs share an immutable build. If a device fails to compile for a new shape, or refuses a run,
/// the nodes at fault move on and a new build takes its place, while runs in flight finish on the
/// old one.
class Program {
 public:
  /// `graph` is compact. If its shapes are fixed, it is planned here too.
  Program(ir::Graph graph, std::shared_ptr<const Environment> environment);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Takes and gives host values in the order of the graph's ports. An output may be a view of an
  /// input or a constant. `outer` supplies the symbols that a nested graph captures.
  std::vector<Value> run(std::span<const Value> inputs, const RunControl& control = {},
                         const Bindings& outer = {}, const Delivery& delivery = {}) const;

  /// Frees the arenas, streams and recorded commands that no run is using.
  void release_memory() const;

  void explain(const std::string& scope, Explanation& explanation) const;

  /// Under `Fallback::Warn`, logs how much fell back: at most once for the whole environment.
  void warn_of_fallback() const;

 private:
  class Build;

  struct Current {
    std::shared_ptr<Build> build;
    std::shared_ptr<const ir::Graph> graph;
  };

  Current current_build(bool with_graph) const;
  void rebuild(const SpecialiseError& error) const;
  /// Does nothing if `failed` is no longer the current build's.
  void rebuild(const Schedule& failed, const std::function<void(Compiler&)>& move_nodes) const;

  std::shared_ptr<const Environment> environment_;
  /// Guards the three below.
  mutable std::mutex mutex_;
  std::unique_ptr<Compiler> compiler_;
  mutable std::shared_ptr<Build> build_;
  /// Made for the first profile. A rebuild changes the compiler's own.
  mutable std::shared_ptr<const ir::Graph> graph_copy_;
};

}  // namespace offramp::runtime
