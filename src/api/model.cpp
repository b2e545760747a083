#include "offramp/model.hpp"

#include "api/environment.hpp"
#include "api/foreign_model.hpp"
#include "api/model_graph.hpp"
#include "api/model_impl.hpp"
#include "api/profiler.hpp"
#include "api/source.hpp"
#include "api/weights.hpp"
#include "formats/openvino_ir.hpp"
#include "platform/pages.hpp"
#include "support/fail.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {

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

using EnvironmentPtr = std::shared_ptr<const runtime::Environment>;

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
                       [&] { return formats::open_in_place(bytes, external, options); });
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
  return open_and_load(source, options, [&] { return formats::open(source, options); });
}

}  // namespace offramp
