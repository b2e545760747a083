#include "kernel.hpp"

#include <algorithm>
#include <chrono>
#include <random>

#include "device/layout_planner.hpp"
#include "ir/evaluation.hpp"
#include "memory.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::test_device {
namespace {

using device::Arguments;
using device::LayoutPlanner;
using device::Region;
using device::View;

class Kernel final : public device::Kernel {
 public:
  Kernel(const ir::Graph& graph, const Constants& constants, Bindings bindings, std::uint64_t seed,
         Faults faults)
      : graph_(&graph), bindings_(std::move(bindings)), faults_(std::move(faults)) {
    LayoutPlanner planner(
        graph, bindings_, 64,
        {.copy = [&](const View& from,
                     const View& to) { steps_.push_back({nullptr, {from}, {to}}); },
         .constant = [&](ir::ValueId value) { return Region{constants.at(value).get()}; }});
    std::mt19937_64 random(seed);
    for (const ir::NodeId id : graph.nodes()) {
      if (!planner.try_alias(graph.node(id))) {
        plan_node(planner, graph.node(id), random);
      }
    }
    layout_ = planner.finish();
  }

  std::size_t scratch_bytes() const override { return layout_.scratch_bytes(); }

  std::vector<device::StepInfo> steps() const override {
    std::vector<device::StepInfo> infos;
    infos.reserve(steps_.size());
    for (const Step& step : steps_) {
      infos.push_back(step.node == nullptr ? device::StepInfo{"copy", {}}
                                           : device::StepInfo{std::string(step.node->op.name()),
                                                              step.node->sources});
    }
    return infos;
  }

  void enqueue(device::Stream& stream, const Arguments& arguments,
               std::unique_ptr<device::KernelState>& /*state*/) const override {
    LateStream::check(arguments.scratch, scratch_bytes());
    static_cast<LateStream&>(stream).enqueue(
        [this, inputs = std::vector(arguments.inputs.begin(), arguments.inputs.end()),
         outputs = std::vector(arguments.outputs.begin(), arguments.outputs.end()),
         scratch = arguments.scratch,
         seconds = arguments.step_seconds] { run({inputs, outputs, scratch, seconds}); });
    if (!arguments.step_seconds.empty()) {
      stream.wait(stream.record());
    }
  }

 private:
  /// A copy if there is no node.
  struct Step {
    const ir::Node* node;
    std::vector<std::optional<View>> inputs = {};
    std::vector<View> outputs = {};
  };

  void plan_node(LayoutPlanner& planner, const ir::Node& node, std::mt19937_64& random) {
    const auto any_order = [&](ir::ValueId value) {
      AxisOrder order = row_major(graph_->type(value).rank());
      if (random() % 2 == 0) {
        std::shuffle(order.begin(), order.end(), random);
      }
      return order;
    };
    Step step{&node};
    for (const ir::ValueId input : node.inputs) {
      step.inputs.emplace_back();
      if (input != ir::ValueId::None) {
        step.inputs.back() =
            random() % 2 == 0 ? planner.input(input) : planner.input(input, any_order(input));
      }
    }
    for (const ir::ValueId output : node.outputs) {
      step.outputs.push_back(
          planner.output(output, any_order(output), LayoutPlanner::Gaps::Allowed));
    }
    steps_.push_back(std::move(step));
    planner.end_step();
  }

  Tensor tensor(const View& view, const Arguments& arguments) const {
    const Region region = layout_.resolve(view.location, arguments);
    LateStream::check(region, 0);
    return Tensor::borrow(view.dtype, view.shape, region.address(), view.strides);
  }

  void run(const Arguments& arguments) const {
    if (faults_.fails) {
      throw DeviceError("the test device failed while running");
    }
    std::memset(arguments.scratch.address(), 0xFF, scratch_bytes());
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      run_step(steps_[i], arguments);
      if (!arguments.step_seconds.empty()) {
        arguments.step_seconds[i] =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      }
    }
  }

  void run_step(const Step& step, const Arguments& arguments) const {
    // Outputs are spoilt first, as a real kernel would spoil an input that overlapped one.
    for (const View& output : step.outputs) {
      copy_elements(Tensor(output.dtype, output.shape), tensor(output, arguments));
    }
    std::vector<Value> values;
    values.reserve(step.inputs.size());
    for (const std::optional<View>& input : step.inputs) {
      values.push_back(input ? Value(tensor(*input, arguments)) : Value());
    }
    if (step.node != nullptr) {
      values = evaluate(*step.node, std::move(values));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      copy_elements(values[i].tensor(), tensor(step.outputs[i], arguments));
    }
  }

  std::vector<Value> evaluate(const ir::Node& node, std::vector<Value> inputs) const {
    std::vector<const ir::Type*> types;
    types.reserve(node.outputs.size());
    for (const ir::ValueId output : node.outputs) {
      types.push_back(&graph_->type(output));
    }
    ir::Evaluation evaluation(std::move(inputs), std::move(types), bindings_);
    try {
      node.op.evaluate(evaluation);
    } catch (const Error&) {
      rethrow_with_context(describe(node));
    }
    std::vector<Value> outputs = evaluation.take_outputs();
    if (const auto error = faults_.errors.find(node.output()); error != faults_.errors.end()) {
      outputs.front() = shifted(outputs.front().tensor(), error->second);
    }
    return outputs;
  }

  static Tensor shifted(const Tensor& tensor, double amount) {
    std::vector<double> values = to_doubles(tensor);
    std::ranges::for_each(values, [&](double& value) { value += amount; });
    return from_doubles(tensor.dtype(), tensor.shape(), values);
  }

  const ir::Graph* graph_;
  Bindings bindings_;
  Faults faults_;
  std::vector<Step> steps_;
  device::Layout layout_;
};

}  // namespace

std::unique_ptr<device::Kernel> make_kernel(const ir::Graph& graph, const Constants& constants,
                                            const Bindings& bindings, std::uint64_t seed,
                                            Faults faults) {
  return std::make_unique<Kernel>(graph, constants, bindings, seed, std::move(faults));
}

}  // namespace offramp::test_device
