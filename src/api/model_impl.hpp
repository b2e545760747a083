#pragma once

#include <mutex>
#include <shared_mutex>

#include "api/compiled_model.hpp"
#include "api/fork_guard.hpp"
#include "api/request_queue.hpp"

namespace offramp {

/// What the copies of a Model, and its sessions, share.
/// A nested class would otherwise be exported with the one around it.
class [[gnu::visibility("hidden")]] Model::Impl {
 public:
  Impl(const formats::DocumentPtr& document, const Options& options,
       std::shared_ptr<const runtime::Environment> environment);

  /// Only during a `ForkGuard::Call`, as is all that follows.
  std::shared_ptr<const CompiledModel> compiled() const;
  NamedValues run(const NamedValues& given, const RunOptions& options,
                  std::vector<StepTime>* profile = nullptr, const SessionState& state = {}) const;
  void set_weights(const NamedValues& weights);
  ir::Graph imported();
  std::future<NamedValues> submit(NamedValues given, RunOptions options);

  ForkGuard guard;
  // These never change.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;

 private:
  formats::ImportOptions import_options_;
  std::shared_ptr<const runtime::Environment> environment_;
  std::mutex change_mutex_;
  mutable std::mutex compiled_mutex_;
  std::shared_ptr<const CompiledModel> compiled_;
  /// Under `max_memory`, a run that did not fit beside others goes again alone. The turnstile keeps
  /// new runs from starving it.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex runs_mutex_;
  /// Last, so that its requests finish while the rest still exists.
  RequestQueue requests_;
};

}  // namespace offramp
