#include <algorithm>
#include <mutex>
#include <set>

#include "device/run_refusal.hpp"
#include "platform/work_folder.hpp"
#include "runtime/program.hpp"
#include "support/format.hpp"
#include "support/lru_cache.hpp"
#include "support/ranges.hpp"
#include "support/timing.hpp"
#include "toolkits/whole_graph/device.hpp"
#include "toolkits/whole_graph/fault_flag.hpp"
#include "toolkits/whole_graph/fixed_graph.hpp"
#include "toolkits/whole_graph/integer_bounds.hpp"

namespace offramp::whole_graph {
namespace {

/// The addresses of one call. They are kept between calls, so that a warm one allocates nothing.
struct Call final : device::KernelState {
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

/// A partition at one shape.
class Instance {
 public:
  Instance(const Device& device, const ir::Graph& partition, const Bindings& bindings,
           bool is_only_shape)
      : device_(device), fixed_(fix_shapes(partition, bindings)), screened_(fixed_.graph) {
    suspects_ = add_fault_flag(screened_);
    if (device.traits().integer_limit) {
      bounds_.emplace(screened_);
    }
    try {
      compiled_ = screened_.outputs().empty() ? nullptr : device.build(screened_, is_only_shape);
    } catch (const UnsupportedError& error) {
      throw device::CompileError(error.what());
    } catch (const WorkFolderError& error) {
      throw device::CompileError(error.what());
    }
  }

  void run(const device::Arguments& arguments, Call& call) const {
    using Kind = FixedGraph::Origin::Kind;
    call.inputs.clear();
    call.outputs.clear();
    for (const std::size_t position : fixed_.inputs) {
      call.inputs.push_back(arguments.inputs[position].address());
    }
    for (std::size_t i = 0; i < fixed_.outputs.size(); ++i) {
      if (fixed_.outputs[i].kind == Kind::Computed) {
        call.outputs.push_back(arguments.outputs[i].address());
      }
    }
    if (compiled_) {
      run_vendor(call);
    }
    for (std::size_t i = 0; i < fixed_.outputs.size(); ++i) {
      const auto& [kind, position, constant, bytes] = fixed_.outputs[i];
      if (kind != Kind::Computed && bytes > 0) {
        const std::span<const device::Region> ports =
            kind == Kind::Input ? arguments.inputs : arguments.outputs;
        std::copy_n(kind == Kind::Constant ? constant.bytes() : ports[position].address(), bytes,
                    arguments.outputs[i].address());
      }
    }
  }

 private:
  void run_vendor(Call& call) const {
    if (const std::optional<double>& limit = device_.traits().integer_limit; limit && bounds_) {
      if (const std::vector<ir::NodeId> nodes = bounds_->exceeding(*limit, call.inputs);
          !nodes.empty()) {
        report_bad_data(call);
        refuse(screened_, nodes,
               fmt::format("the integers of a run may have been beyond {}, and would not have "
                           "stayed exact",
                           *limit));
      }
    }
    float fault = 0;
    if (!suspects_.empty()) {
      call.outputs.push_back(reinterpret_cast<std::byte*>(&fault));
    }
    compiled_->run(call.inputs, call.outputs);
    if (fault != 0) {
      report_bad_data(call);
      refuse(fixed_.graph, suspects_, "in a run it found a bad index or divisor where none was");
    }
  }

  [[noreturn]] static void refuse(const ir::Graph& graph, const std::vector<ir::NodeId>& nodes,
                                  const std::string& reason) {
    ir::Sources sources;
    for (const ir::NodeId id : nodes) {
      sources.insert(sources.end(), graph.node(id).sources.begin(), graph.node(id).sources.end());
    }
    throw device::RunRefusal(reason, std::move(sources));
  }

  /// Throws the error that names the node with a bad index or divisor, if there is one. It
  /// evaluates only what leads to the suspects, and no result of that is used.
  void report_bad_data(const Call& call) const {
    if (suspects_.empty()) {
      return;
    }
    const ir::Graph& graph = fixed_.graph;
    ir::ValueIds ports;
    std::vector<Value> inputs;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const ir::Type& type = graph.type(ports.emplace_back(graph.inputs()[i].value));
      inputs.emplace_back(Tensor::borrow(type.dtype, *constants_of(type.shape), call.inputs[i]));
    }
    const auto results = transformed<ir::ValueIds>(
        suspects_, [&](const ir::NodeId id) { return graph.node(id).output(); });
    ir::Graph part = extract(graph, graph.nodes(), ports, results);
    part.compact();
    runtime::Program(std::move(part), std::make_shared<runtime::Environment>()).run(inputs);
  }

  const Device& device_;
  FixedGraph fixed_;
  ir::Graph screened_;
  /// The nodes of `fixed_` that the fault flag watches.
  std::vector<ir::NodeId> suspects_;
  std::optional<IntegerBounds> bounds_;
  std::unique_ptr<Compiled> compiled_;
};

class Executable final : public device::Executable {
 public:
  Executable(const Device& device, ir::Graph partition)
      : device_(device), partition_(std::move(partition)), instances_(device.kept_shapes()) {
    std::set<std::pair<std::string_view, std::string_view>> seen;
    for (const ir::NodeId id : partition_.nodes()) {
      for (const Dim& symbol : partition_.symbols_of(id)) {
        symbol.collect_symbols(symbols_);
      }
      for (const ir::Source& source : partition_.node(id).sources) {
        if (seen.emplace(source.name, source.op_type).second) {
          sources_.push_back(source);
        }
      }
    }
    if (symbols_.empty()) {
      instance({});
    }
  }

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override;

  /// `sizes` are the values of the symbols. Runs at other shapes go on while one is compiled.
  std::shared_ptr<const Instance> instance(const Shape& sizes) const {
    if (std::shared_ptr<const Instance> known = find(sizes)) {
      return known;
    }
    const std::scoped_lock building(build_mutex_);
    if (std::shared_ptr<const Instance> known = find(sizes)) {
      return known;
    }
    Bindings bindings;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      bindings.bind(symbols_[i], sizes[i]);
    }
    auto made = std::make_shared<const Instance>(device_, partition_, bindings, sizes.empty());
    const std::scoped_lock lock(cache_mutex_);
    return instances_.insert(sizes, std::move(made));
  }

  device::StepInfo step() const { return {device_.name() + " partition", sources_}; }

 private:
  std::shared_ptr<const Instance> find(const Shape& sizes) const {
    const std::scoped_lock lock(cache_mutex_);
    const std::shared_ptr<const Instance>* found = instances_.find(sizes);
    return found == nullptr ? nullptr : *found;
  }

  const Device& device_;
  ir::Graph partition_;
  Dims symbols_;
  ir::Sources sources_;
  mutable std::mutex build_mutex_;
  mutable std::mutex cache_mutex_;
  mutable LruCache<Shape, std::shared_ptr<const Instance>> instances_;
};

/// It holds no instance, because the core keeps many more kernels than a vendor's copies of the
/// weights would leave room for.
class Kernel final : public device::Kernel {
 public:
  Kernel(const Executable& executable, Shape sizes)
      : executable_(executable), sizes_(std::move(sizes)) {}

  std::size_t scratch_bytes() const override { return 0; }
  std::vector<device::StepInfo> steps() const override { return {executable_.step()}; }

  void enqueue(device::Stream& /*stream*/, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override {
    if (!state) {
      state = std::make_unique<Call>();
    }
    std::shared_ptr<const Instance> instance;
    try {
      instance = executable_.instance(sizes_);
    } catch (const device::CompileError& error) {
      throw device::RunRefusal(fmt::format("it failed to compile again: {}", error.what()));
    }
    const Stopwatch running;
    instance->run(arguments, static_cast<Call&>(*state));
    if (!arguments.step_seconds.empty()) {
      arguments.step_seconds[0] = running.seconds();
    }
  }

 private:
  const Executable& executable_;
  Shape sizes_;
};

std::unique_ptr<device::Kernel> Executable::specialise(const Bindings& bindings) const {
  Shape sizes = bindings(symbols_);
  instance(sizes);
  return std::make_unique<Kernel>(*this, std::move(sizes));
}

}  // namespace

std::unique_ptr<device::Executable> Device::compile(ir::Graph partition) const {
  return std::make_unique<Executable>(*this, std::move(partition));
}

}  // namespace offramp::whole_graph
