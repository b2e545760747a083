#include "backends/cpu/executable.hpp"

#include <chrono>

#include "backends/cpu/ops/lower_graph.hpp"
#include "platform/denormals.hpp"
#include "support/ranges.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

/// Names every node of the model that went into this one, since any of them may be at fault.
std::string describe_all(const ir::Node& node) {
  const auto names = transformed<std::vector<std::string>>(
      node.sources, [&](const ir::Source& source) { return describe({source}, node.op); });
  return names.empty() ? describe(node) : join(names, " or ");
}

class CpuKernel final : public device::Kernel {
 public:
  CpuKernel(const Processor& target, ThreadPool& pool, device::Layout layout, ThreadRegions regions,
            std::vector<Step> steps)
      : target_(&target),
        pool_(&pool),
        layout_(std::move(layout)),
        regions_(regions),
        steps_(std::move(steps)) {}

  std::size_t scratch_bytes() const override {
    return checked_add(regions_.start, checked_multiply(regions_.stride, target_->threads));
  }

  std::vector<device::StepInfo> steps() const override {
    std::vector<device::StepInfo> infos;
    infos.reserve(steps_.size());
    for (const Step& step : steps_) {
      infos.push_back({std::string(step.name), step.node ? step.node->sources : ir::Sources{}});
    }
    return infos;
  }

  void enqueue(device::Stream& /*stream*/, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& /*state*/) const override {
    using Clock = std::chrono::steady_clock;
    // Other libraries leave their own mode on the caller's thread.
    const DenormalScope scope(Denormals::Kept);
    Team team(*pool_, target_->simulates_threads);
    const Frame frame(*target_, layout_, regions_, arguments, team);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (i < arguments.step_seconds.size()) {
        const Clock::time_point start = Clock::now();
        run(steps_[i], frame);
        arguments.step_seconds[i] =
            std::chrono::duration<double>(Clock::now() - start).count() - team.take_saved_seconds();
      } else {
        run(steps_[i], frame);
      }
    }
  }

 private:
  static void run(const Step& step, const Frame& frame) {
    try {
      step.action(frame);
    } catch (const InputError&) {
      rethrow_with_context(describe_all(*step.node));
    }
  }

  const Processor* target_;
  ThreadPool* pool_;
  device::Layout layout_;
  ThreadRegions regions_;
  std::vector<Step> steps_;
};

class CpuExecutable final : public device::Executable {
 public:
  CpuExecutable(ir::Graph graph, const Processor& target, ThreadPool& pool)
      : graph_(std::move(graph)), target_(&target), pool_(&pool) {
    lower_graph(graph_, target, weights_);
    nodes_ = graph_.nodes();
    Team team(pool);
    weights_.pack(team);
    keep_constants();
  }

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    Planner planner(*target_, graph_, bindings, [this](ir::ValueId id) { return region_of(id); });
    const auto is_empty = [&](ir::ValueId id) { return element_count(planner.shape(id)) == 0; };
    for (const ir::NodeId id : nodes_) {
      const ir::Node& node = graph_.node(id);
      planner.begin_node(node);
      if (const auto* lowered = node.op.as<Lowered>(); lowered == nullptr) {
        planner.layout().try_alias(node);
      } else if (std::ranges::all_of(node.outputs, is_empty)) {
        for (const ir::ValueId output : node.outputs) {
          planner.layout().output(output, row_major(graph_.type(output).rank()));
        }
      } else {
        lowered->plan(planner, node);
      }
      planner.end_node();
    }
    device::Layout layout = planner.layout().finish();
    const ThreadRegions regions = planner.regions_after(layout);
    return std::make_unique<CpuKernel>(*target_, *pool_, std::move(layout), regions,
                                       planner.take_steps());
  }

 private:
  /// Makes the constants that no op took over dense and aligned.
  void keep_constants() {
    constants_.resize(graph_.value_count());
    for (std::size_t i = 0; i < constants_.size(); ++i) {
      if (const Tensor* constant = graph_.constant(static_cast<ir::ValueId>(i))) {
        constants_[i] = constant->contiguous();
      }
    }
  }

  device::Region region_of(ir::ValueId constant) const {
    const Tensor& tensor = constants_[index(constant)];
    const Buffer* buffer = Storage::buffer(tensor).get();
    return {buffer,
            static_cast<std::size_t>(tensor.bytes() - static_cast<std::byte*>(buffer->address()))};
  }

  WeightStore weights_;
  ir::Graph graph_;
  std::vector<ir::NodeId> nodes_;
  /// By value.
  std::vector<Tensor> constants_;
  const Processor* target_;
  ThreadPool* pool_;
};

}  // namespace

std::unique_ptr<device::Executable> compile_partition(ir::Graph graph, const Processor& target,
                                                      ThreadPool& pool) {
  return std::make_unique<CpuExecutable>(std::move(graph), target, pool);
}

}  // namespace offramp::cpu
