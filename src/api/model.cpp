#include "offramp/model.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "api/conform.hpp"
#include "api/environment.hpp"
#include "api/request_queue.hpp"
#include "api/signature.hpp"
#include "onnx/import.hpp"
#include "runtime/program.hpp"
#include "support/fail.hpp"
#include "support/lru_cache.hpp"

namespace offramp {
namespace {

using FilePtr = std::shared_ptr<const onnx::ModelFile>;
using EnvironmentPtr = std::shared_ptr<const runtime::Environment>;

/// The model compiled for one choice of which defaults are replaced.
struct Variant {
  Variant(ir::Graph graph, const onnx::ModelFile& file, const EnvironmentPtr& environment)
      : inputs(describe_ports(graph, graph.inputs(), onnx::declared_inputs(file))),
        outputs(describe_ports(graph, graph.outputs(), onnx::declared_outputs(file))),
        input_types(types_of(graph)),
        program(std::move(graph), environment) {
    program.warn_of_fallback();
  }

  static ir::Types types_of(const ir::Graph& graph) {
    ir::Types types;
    for (const ir::Port& input : graph.inputs()) {
      types.push_back(graph.type(input.value));
    }
    return types;
  }

  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  ir::Types input_types;
  runtime::Program program;
};

std::string quoted_names(const std::vector<ValueInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const ValueInfo& info : infos) {
    names.push_back(fmt::format("'{}'", info.name));
  }
  return names.empty() ? "no inputs" : join(names);
}

std::vector<Value> arrange_inputs(const Variant& variant, const NamedValues& given) {
  std::vector<Value> arranged;
  arranged.reserve(variant.inputs.size());
  for (std::size_t i = 0; i < variant.inputs.size(); ++i) {
    const ValueInfo& info = variant.inputs[i];
    const Value* value = given.find(info.name);
    if (value == nullptr && !info.optional) {
      fail<InputError>("input '{}' is missing: expected {}, found nothing", info.name,
                       variant.input_types[i]);
    }
    try {
      arranged.push_back(value == nullptr ? Value()
                                          : conform_input(*value, variant.input_types[i]));
    } catch (...) {
      rethrow_with_context(fmt::format("input '{}'", info.name));
    }
  }
  return arranged;
}

}  // namespace

class Model::Impl {
 public:
  Impl(FilePtr file, const Options& options, EnvironmentPtr environment)
      : file_(std::move(file)),
        import_options_{options.outputs, options.shapes, {}, options.limits},
        environment_(std::move(environment)),
        main_(compile({})) {
    for (const onnx::DeclaredPort& input : onnx::declared_inputs(*file_)) {
      has_default_[input.name] = input.has_default;
    }
  }

  const Variant& main() const { return *main_; }
  RequestQueue& requests() { return requests_; }

  NamedValues run(const NamedValues& inputs, const runtime::RunControl& control) const {
    const std::shared_ptr<const Variant> variant = variant_for(inputs);
    std::vector<Value> results;
    try {
      results = variant->program.run(arrange_inputs(*variant, inputs), control);
    } catch (const std::bad_alloc&) {
      rethrow_with_context("the run failed");
    }
    NamedValues outputs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      outputs.set(variant->outputs[i].name, detach_output(std::move(results[i])));
    }
    return outputs;
  }

  Explanation explain() const {
    Explanation explanation;
    for (const std::shared_ptr<runtime::Device>& device : environment_->devices) {
      explanation.devices.push_back({device->name(), device->description()});
    }
    if (environment_->host_name == "reference") {
      explanation.devices.push_back({"reference", "plain evaluators"});
    }
    main_->program.explain("", explanation);
    return explanation;
  }

 private:
  /// Each holds its own packed weights.
  static constexpr std::size_t max_variants = 4;

  std::shared_ptr<const Variant> compile(std::vector<std::string> overridden) const {
    onnx::ImportOptions options = import_options_;
    options.overridden = std::move(overridden);
    ir::Graph graph = onnx::import_model(file_, options);
    if (environment_->simplify) {
      environment_->simplify(graph);
    }
    return std::make_shared<const Variant>(std::move(graph), *file_, environment_);
  }

  /// Defaults are compiled in as constants, so replacing one takes another compilation.
  std::shared_ptr<const Variant> variant_for(const NamedValues& inputs) const {
    std::vector<std::string> overridden;
    for (const auto& [name, value] : inputs) {
      const auto declared = has_default_.find(name);
      if (declared == has_default_.end()) {
        fail<InputError>("unknown input '{}': expected {}", name, quoted_names(main_->inputs));
      }
      if (declared->second) {
        overridden.push_back(name);
      }
    }
    if (overridden.empty()) {
      return main_;
    }
    std::sort(overridden.begin(), overridden.end());
    const std::scoped_lock lock(variants_mutex_);
    const auto* cached = variants_.find(overridden);
    return cached != nullptr ? *cached : variants_.insert(overridden, compile(overridden));
  }

  FilePtr file_;
  onnx::ImportOptions import_options_;
  EnvironmentPtr environment_;
  std::shared_ptr<const Variant> main_;
  std::map<std::string, bool> has_default_;
  mutable std::mutex variants_mutex_;
  mutable LruCache<std::vector<std::string>, std::shared_ptr<const Variant>> variants_{
      max_variants};
  /// Last, so that its requests finish while the rest still exists.
  RequestQueue requests_;
};

const std::vector<ValueInfo>& Model::inputs() const {
  return impl_->main().inputs;
}

const std::vector<ValueInfo>& Model::outputs() const {
  return impl_->main().outputs;
}

NamedValues Model::run(const NamedValues& inputs, const RunOptions& options) const {
  return impl_->run(inputs, {&options.should_stop});
}

std::future<NamedValues> Model::submit(NamedValues inputs, RunOptions options) const {
  return impl_->requests().submit(RequestQueue::Request(
      [impl = impl_.get(), inputs = std::move(inputs), options = std::move(options)] {
        return impl->run(inputs, {&options.should_stop});
      }));
}

Explanation Model::explain() const {
  return impl_->explain();
}

std::vector<StepTime> Model::profile(const NamedValues& inputs) const {
  std::vector<StepTime> steps;
  impl_->run(inputs, {nullptr, &steps});
  return steps;
}

Model load(const std::filesystem::path& path, const Options& options) {
  EnvironmentPtr environment = make_environment(options);
  try {
    return Model(std::make_shared<Model::Impl>(onnx::read_model(path, options.limits), options,
                                               std::move(environment)));
  } catch (...) {
    rethrow_with_context(path.string());
  }
}

Model load(std::span<const std::byte> bytes, const Options& options) {
  EnvironmentPtr environment = make_environment(options);
  try {
    std::shared_ptr<Buffer> copy = host_memory().allocate(bytes.size());
    std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(copy->address()));
    return Model(std::make_shared<Model::Impl>(onnx::parse_model(std::move(copy), options.limits),
                                               options, std::move(environment)));
  } catch (...) {
    rethrow_with_context("the model given as bytes");
  }
}

}  // namespace offramp
