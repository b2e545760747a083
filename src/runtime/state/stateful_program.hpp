#pragma once

#include <mutex>
#include <optional>

#include "passes/split_at_caches.hpp"
#include "runtime/program.hpp"
#include "runtime/state/state.hpp"

namespace offramp::runtime {

using passes::PortPair;

/// What a session gives to one run.
struct Carried {
  struct Entry {
    PortPair ports;
    State* state;
    /// Whether the state stays as it is, whatever the output holds.
    bool is_frozen = false;
  };

  std::vector<Entry> entries = {};
  /// If positive, the logits have only so many of their last positions.
  std::int64_t logits_to_keep = 0;
};

/// A model's main graph, whose runs may carry state. Any number of threads may run it at once.
///
/// Where it can, it runs a decoder as a prologue and a body that writes its caches in place. Runs
/// without a session share that body, and so its packed weights: their caches are copied in and
/// out, unless past and present are one tensor. A merged decoder is then one such program for each
/// of its branches.
class StatefulProgram {
 public:
  /// `caches` are the pairs of ports that may be key-value caches.
  StatefulProgram(ir::Graph graph, std::span<const PortPair> caches,
                  std::shared_ptr<const Environment> environment);

  /// As `Program::run`. The input of a carried pair is its state's outline, and its output comes
  /// back empty. The states change only if the run succeeds.
  std::vector<Value> run(std::span<const Value> inputs, const Carried& carried,
                         const RunControl& control, const Delivery& delivery) const;

  /// Whether the delivery may have the input's own tensor for the output.
  bool may_share(const PortPair& ports) const;

  /// For copying states between runs. No work is left in flight.
  void with_streams(const std::function<void(Streams&)>& work) const;

  void release_memory() const;
  void explain(Explanation& explanation) const;
  void warn_of_fallback() const;

 private:
  class Run;

  /// If it is a merged decoder whose later runs can be split, makes `later_` of those, and leaves
  /// the graph with its first run.
  void take_later_runs(ir::Graph& graph, std::span<const PortPair> caches);
  bool is_later_run(const Value& flag, const Delivery& delivery) const;
  void explain(const std::string& scope, Explanation& explanation) const;

  std::shared_ptr<const Environment> environment_;
  CallerPorts caller_ports_;
  /// The position of the logits among the outputs.
  std::optional<std::size_t> logits_;
  std::unique_ptr<const StatefulProgram> later_;
  /// The position of the input that chooses it.
  std::size_t branch_input_ = 0;
  /// Empty if the graph is not split.
  std::optional<Program> prologue_;
  std::vector<passes::CacheSplit::Cache> caches_;
  std::optional<Program> body_;
  std::vector<passes::CacheSplit::Feed> feeds_;
  /// Beside `caches_`, for runs that carry none: kept so that the addresses stay the same.
  mutable std::vector<std::vector<State>> idle_caches_;
  mutable std::mutex mutex_;
};

}  // namespace offramp::runtime
