#include "offramp/model.hpp"

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "api/compiled_model.hpp"
#include "api/environment.hpp"
#include "api/foreign_model.hpp"
#include "api/fork_guard.hpp"
#include "api/model_graph.hpp"
#include "api/profiler.hpp"
#include "api/request_queue.hpp"
#include "api/source.hpp"
#include "api/weights.hpp"
#include "formats/openvino_ir.hpp"
#include "platform/pages.hpp"
#include "support/fail.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {
namespace {

using EnvironmentPtr = std::shared_ptr<const runtime::Environment>;

bool uses_drivers(const runtime::Environment& environment) {
  return std::ranges::any_of(environment.devices,
                             [](const auto& device) { return device->properties().uses_driver; });
}

}  // namespace

class Model::Impl {
 public:
  Impl(const formats::DocumentPtr& document, const Options& options, EnvironmentPtr environment)
      : guard(uses_drivers(*environment)),
        metadata(document->metadata()),
        import_options_(import_options(*document, options)),
        environment_(std::move(environment)),
        compiled_(std::make_shared<const CompiledModel>(document, import_options_, environment_)) {
    inputs = compiled_->inputs();
    outputs = compiled_->outputs();
  }

  /// Only during a `ForkGuard::Call`, as is all that follows.
  std::shared_ptr<const CompiledModel> compiled() const {
    const std::scoped_lock lock(compiled_mutex_);
    return compiled_;
  }

  NamedValues run(const NamedValues& given, const RunOptions& options,
                  std::vector<StepTime>* profile = nullptr) const {
    if (environment_->limits.max_memory == 0) {
      return compiled()->run(given, options, profile);
    }
    const std::uint64_t refusals = environment_->memory_refusals;
    try {
      std::unique_lock turn(turnstile_);
      const std::shared_lock beside_others(runs_mutex_);
      turn.unlock();
      return compiled()->run(given, options, profile);
    } catch (const DeviceError&) {
      if (environment_->memory_refusals == refusals) {
        throw;
      }
    }
    const std::scoped_lock turn(turnstile_);
    const std::scoped_lock alone(runs_mutex_);
    compiled()->release_memory();
    if (profile != nullptr) {
      profile->clear();
    }
    return compiled()->run(given, options, profile);
  }

  void set_weights(const NamedValues& weights) {
    const std::scoped_lock one_change_at_a_time(change_mutex_);
    auto changed = std::make_shared<const CompiledModel>(
        with_weights(compiled()->document(), weights), import_options_, environment_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (changed->outputs()[i].shape != outputs[i].shape) {
        fail<InputError>("these weights would change the shape of output '{}'", outputs[i].name);
      }
    }
    // Under `max_memory` this waits for the runs, so that the old compiled model keeps no arena.
    const std::scoped_lock turn(turnstile_);
    const std::scoped_lock alone(runs_mutex_);
    compiled()->release_memory();
    const std::scoped_lock lock(compiled_mutex_);
    compiled_.swap(changed);
  }

  ir::Graph imported() {
    const std::scoped_lock one_import_at_a_time(change_mutex_);
    return compiled()->imported();
  }

  std::future<NamedValues> submit(NamedValues given, RunOptions options) {
    return requests_.submit(
        RequestQueue::Request([this, given = std::move(given), options = std::move(options)] {
          const ForkGuard::Call call(guard);
          runtime::RunControl{&options.should_stop}.throw_if_stopped();
          return run(given, options);
        }));
  }

  ForkGuard guard;
  // These never change.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;

 private:
  formats::ImportOptions import_options_;
  EnvironmentPtr environment_;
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

const std::vector<ValueInfo>& Model::inputs() const {
  return impl_->inputs;
}

const std::vector<ValueInfo>& Model::outputs() const {
  return impl_->outputs;
}

const std::map<std::string, std::string>& Model::metadata() const {
  return impl_->metadata;
}

NamedValues Model::run(const NamedValues& inputs, const RunOptions& options) const {
  const ForkGuard::Call call(impl_->guard);
  return impl_->run(inputs, options);
}

std::future<NamedValues> Model::submit(NamedValues inputs, RunOptions options) const {
  return impl_->submit(std::move(inputs), std::move(options));
}

Explanation Model::explain() const {
  const ForkGuard::Call call(impl_->guard);
  return impl_->compiled()->explain();
}

Profile Model::profile(const NamedValues& inputs, int runs) const {
  const ForkGuard::Call call(impl_->guard);
  return profile_runs([&](std::vector<StepTime>* steps) { impl_->run(inputs, {}, steps); }, runs);
}

std::vector<ValueInfo> Model::weights() const {
  const ForkGuard::Call call(impl_->guard);
  return list_weights(impl_->compiled()->document());
}

Tensor Model::weight(std::string_view name) const {
  const ForkGuard::Call call(impl_->guard);
  return with_own_buffer(find_weight(impl_->compiled()->document(), name)).clone();
}

void Model::set_weights(const NamedValues& weights) {
  const ForkGuard::Call call(impl_->guard);
  impl_->set_weights(weights);
}

void Model::release_memory() const {
  const ForkGuard::Call call(impl_->guard);
  impl_->compiled()->release_memory();
  trim_heap();
}

ir::Graph ModelGraph::of(const Model& model) {
  const ForkGuard::Call call(model.impl_->guard);
  return model.impl_->imported();
}

namespace {

Model make_model(const formats::DocumentPtr& document, const Options& options,
                 EnvironmentPtr environment) {
  const auto destroy_if_usable = [](Model::Impl* impl) {
    if (impl->guard.is_usable()) {
      delete impl;
    }
  };
  return Model({new Model::Impl(document, options, std::move(environment)), destroy_if_usable});
}

/// Errors in the options come first, and are not the source's.
Model open_and_load(const ModelSource& source, const Options& options,
                    const std::function<formats::DocumentPtr()>& read) {
  EnvironmentPtr environment = make_environment(options);
  try {
    return make_model(read(), options, std::move(environment));
  } catch (...) {
    rethrow_with_context(describe(source));
  }
}

}  // namespace

Model load_in_place(const std::shared_ptr<Buffer>& bytes, const formats::ExternalFiles& external,
                    const Options& options) {
  return open_and_load(std::span<const std::byte>(), options,
                       [&] { return formats::open_in_place(bytes, external, options.limits); });
}

Model load_document(const formats::DocumentPtr& document, const Options& options) {
  document->for_each_tensor(pin);
  return make_model(document, options, make_environment(options));
}

Model load(const ModelSource& source, const Options& options) {
  if (formats::is_openvino_ir(source)) {
    try {
      const ForeignModel model = read_openvino_ir(source, options);
      return make_model(model.document, options, model.environment);
    } catch (...) {
      rethrow_with_context(describe(source));
    }
  }
  return open_and_load(source, options, [&] { return formats::open(source, options.limits); });
}

}  // namespace offramp
