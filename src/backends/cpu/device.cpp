#include "backends/cpu/device.hpp"

#include <algorithm>

#include "backends/cpu/executable.hpp"
#include "backends/cpu/kernels/integer_kernels.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

class CpuDevice final : public device::Device {
 public:
  CpuDevice(std::string name, const Processor& target)
      : name_(std::move(name)), target_(target), pool_(target.threads) {
    if (target_.integer_kernels == nullptr) {
      target_.integer_kernels = &integer_kernels_for(*target_.kernels);
    }
  }

  std::string name() const override { return name_; }
  std::string description() const override {
    // The integer kernels' name adds any extension that they use, such as VNNI.
    const IntegerKernels& integers = *target_.integer_kernels;
    const std::string_view isa = target_.kernels->name;
    return fmt::format("{}, {}, {} thread{}, {}", processor_name(),
                       integers.isa == isa ? integers.name : isa, target_.threads,
                       target_.threads == 1 ? "" : "s",
                       target_.bfloat16 != nullptr ? "bf16" : "fp32");
  }
  Properties properties() const override {
    return {.is_cpu = true,
            .uses_driver = false,
            .compiles_per_shape = false,
            .writes_caches_in_place = true};
  }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    try {
      WeightStore unused;
      Lowering(graph, graph.node(node), target_, unused).lower();
      return std::nullopt;
    } catch (const UnsupportedError& reason) {
      return reason.what();
    }
  }

  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return compile_partition(std::move(partition), target_, pool_);
  }

 private:
  std::string name_;
  Processor target_;
  mutable ThreadPool pool_;
};

}  // namespace

std::shared_ptr<device::Device> make_device(std::string name, const Processor& target) {
  return std::make_shared<CpuDevice>(std::move(name), target);
}

}  // namespace offramp::cpu
