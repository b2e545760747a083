#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/environment.hpp"

namespace offramp::runtime {

class Compiler;
class SpecialiseError;

/// A graph that is placed, partitioned and compiled. Any number of threads may run it at once.
///
/// Runs share an immutable build. If a device fails to compile for a new shape, the nodes at fault
/// move on and a new build takes its place, while runs in flight finish on the old one.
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
                         const Bindings& outer = {}) const;

  void explain(const std::string& scope, Explanation& explanation) const;

  /// Under `Fallback::Warn`, logs how much fell back: at most once for the whole environment.
  void warn_of_fallback() const;

 private:
  class Build;

  std::shared_ptr<Build> current_build() const;
  void rebuild(const SpecialiseError& error) const;

  std::shared_ptr<const Environment> environment_;
  /// Guards the two below.
  mutable std::mutex mutex_;
  std::unique_ptr<Compiler> compiler_;
  mutable std::shared_ptr<Build> build_;
};

}  // namespace offramp::runtime
