#include "api/model_impl.hpp"

#include <algorithm>

#include "api/source.hpp"
#include "api/weights.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

bool uses_drivers(const runtime::Environment& environment) {
  return std::ranges::any_of(environment.devices,
                             [](const auto& device) { return device->properties().uses_driver; });
}

}  // namespace

Model::Impl::Impl(const formats::DocumentPtr& document, const Options& options,
                  std::shared_ptr<const runtime::Environment> environment)
    : guard(uses_drivers(*environment)),
      metadata(document->metadata()),
      import_options_(import_options(*document, options)),
      environment_(std::move(environment)),
      compiled_(std::make_shared<const CompiledModel>(document, import_options_, environment_)) {
  inputs = compiled_->inputs();
  outputs = compiled_->outputs();
}

std::shared_ptr<const CompiledModel> Model::Impl::compiled() const {
  const std::scoped_lock lock(compiled_mutex_);
  return compiled_;
}

NamedValues Model::Impl::run(const NamedValues& given, const RunOptions& options,
                             std::vector<StepTime>* profile, const SessionState& state) const {
  if (environment_->limits.max_memory == 0) {
    return compiled()->run(given, options, profile, state);
  }
  const std::uint64_t refusals = environment_->memory_refusals;
  try {
    std::unique_lock turn(turnstile_);
    const std::shared_lock beside_others(runs_mutex_);
    turn.unlock();
    return compiled()->run(given, options, profile, state);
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
  return compiled()->run(given, options, profile, state);
}

void Model::Impl::set_weights(const NamedValues& weights) {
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

ir::Graph Model::Impl::imported() {
  const std::scoped_lock one_import_at_a_time(change_mutex_);
  return compiled()->imported();
}

std::future<NamedValues> Model::Impl::submit(NamedValues given, RunOptions options) {
  return requests_.submit(
      RequestQueue::Request([this, given = std::move(given), options = std::move(options)] {
        const ForkGuard::Call call(guard);
        runtime::RunControl{&options.should_stop}.throw_if_stopped();
        return run(given, options);
      }));
}

}  // namespace offramp
