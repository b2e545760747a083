#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/departures.hpp"
#include "runtime/environment.hpp"
#include "support/lru_cache.hpp"

namespace offramp {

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
                  std::vector<StepTime>* profile) const;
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
                         const RunOptions& options, std::vector<StepTime>* profile);

  formats::DocumentPtr document_;
  formats::ImportOptions options_;
  std::shared_ptr<const runtime::Environment> environment_;
  std::shared_ptr<const Variant> main_;
  std::optional<InputDeclarations> declarations_;
  mutable std::mutex variants_mutex_;
  mutable LruCache<formats::Departures, std::shared_ptr<const Variant>> variants_{max_variants};
  /// All the names whose axes have ever differed, so that one variant serves all such runs.
  mutable std::set<std::string> separate_axes_;
};

}  // namespace offramp
