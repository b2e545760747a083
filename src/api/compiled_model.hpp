#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/departures.hpp"
#include "api/state_ports.hpp"
#include "runtime/state/state.hpp"
#include "support/lru_cache.hpp"

namespace offramp {

/// What a session adds to a run, whose inputs hold the outline of each state.
struct SessionState {
  struct Entry {
    const StatePort* port;
    runtime::State* state;
    /// As in `runtime::Carried`.
    bool is_frozen;
  };

  std::vector<Entry> entries = {};
  std::int64_t logits_to_keep = 0;
};

/// A model compiled with one set of weights. Replacing a weight makes a new one, so that a run
/// sees either all of a change or none.
/// Thread-safe, but those that share weights which are not pinned must be made one at a time.
class CompiledModel {
 public:
  CompiledModel(formats::DocumentPtr document, formats::ImportOptions options,
                std::shared_ptr<const runtime::Environment> environment);

  const formats::Document& document() const { return *document_; }
  /// Imports the file anew, with its layers expanded.
  ir::Graph imported() const;
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  /// `profile` is as in `RunControl`.
  NamedValues run(const NamedValues& inputs, const RunOptions& options,
                  std::vector<StepTime>* profile, const SessionState& state = {}) const;
  const StateSignature& state_signature() const { return *state_signature_; }
  const runtime::Environment& environment() const { return *environment_; }
  /// For copying states between runs. No work is left in flight.
  void with_streams(const std::function<void(runtime::Streams&)>& work) const;
  Explanation explain() const;
  void release_memory() const;

 private:
  /// The model compiled for one set of departures.
  struct Variant;
  /// Each holds its own packed weights.
  static constexpr std::size_t max_variants = 4;

  std::shared_ptr<const Variant> compile(ir::Graph graph, const formats::Document& document) const;
  std::shared_ptr<const Variant> variant_for(formats::Departures departures) const;
  static NamedValues run(const Variant& variant, const NamedValues& inputs,
                         const RunOptions& options, std::vector<StepTime>* profile,
                         const SessionState& state);

  formats::DocumentPtr document_;
  formats::ImportOptions options_;
  /// For `explain`: the types of the results of the document's nodes.
  std::vector<ir::Types> node_types_;
  std::shared_ptr<const runtime::Environment> environment_;
  std::shared_ptr<const Variant> main_;
  std::optional<InputDeclarations> declarations_;
  std::optional<StateSignature> state_signature_;
  mutable std::mutex variants_mutex_;
  mutable LruCache<formats::Departures, std::shared_ptr<const Variant>> variants_{max_variants};
  /// All the names whose axes have ever differed, so that one variant serves all such runs.
  mutable std::set<std::string> separate_axes_;
};

}  // namespace offramp
