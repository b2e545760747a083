#include "cuda/offline.hpp"

#include "ir/ops/kv_cache.hpp"
#include "ir/ops/recurrent.hpp"
#include "ir/ops/rotary.hpp"
#include "passes/simplify.hpp"
#include "runtime/program.hpp"

namespace offramp::testing {
namespace {

/// A device that lowers what it is given, and then runs nothing. Going through the core gives it
/// the very partitions and shapes that a GPU would get.
class Planner final : public device::Device {
 public:
  Planner(const cuda::Settings& settings, std::vector<gpu::Plan>& plans)
      : settings_(settings), plans_(&plans) {}

  std::string name() const override { return "cuda"; }
  std::string description() const override { return "no GPU"; }
  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return cuda::refusal(graph, graph.node(node), settings_);
  }
  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return std::make_unique<Lowered>(cuda::prepare(std::move(partition), settings_), *this);
  }

 private:
  struct Idle final : device::Kernel {
    std::size_t scratch_bytes() const override { return 0; }
    std::vector<device::StepInfo> steps() const override { return {}; }
    void enqueue(device::Stream& /*stream*/, const device::Arguments& /*arguments*/,
                 std::unique_ptr<device::KernelState>& /*state*/) const override {}
  };

  struct Lowered final : device::Executable {
    Lowered(gpu::FusedGraph partition, const Planner& device)
        : partition(std::move(partition)), device(&device) {}

    std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
      gpu::Constants constants(host_memory());
      device->plans_->push_back(lower(partition, bindings, constants, device->settings_));
      return std::make_unique<Idle>();
    }

    gpu::FusedGraph partition;
    const Planner* device;
  };

  cuda::Settings settings_;
  std::vector<gpu::Plan>* plans_;
};

}  // namespace

std::vector<gpu::Plan> plan_offline(const TestGraph& graph, const cuda::Settings& settings) {
  std::vector<gpu::Plan> plans;
  const auto environment = std::make_shared<runtime::Environment>();
  environment->devices = {std::make_shared<Planner>(settings, plans)};
  environment->wanted_count = 1;
  environment->fallback = Fallback::Forbid;
  ir::Graph simplified = graph.graph();
  const auto takes = [&](const ir::Graph& it, ir::NodeId id) {
    const ir::Op& op = it.node(id).op;
    return (op.is<ir::Recurrent>() || op.is<ir::Rotary>() || op.is<ir::CachedAttention>()) &&
           !cuda::refusal(it, it.node(id), settings);
  };
  passes::simplify(simplified, {.keeps_layer = takes});
  const runtime::Program program(std::move(simplified), environment);
  for (int run = 0; run < graph.run_count(); ++run) {
    program.run(graph.inputs(run));
  }
  return plans;
}

}  // namespace offramp::testing
