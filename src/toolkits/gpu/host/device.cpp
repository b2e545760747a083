#include "toolkits/gpu/host/device.hpp"

#include <cmath>

#include "support/fail.hpp"
#include "support/log.hpp"
#include "toolkits/gpu/host/probe_shapes.hpp"
#include "toolkits/gpu/host/replay.hpp"

namespace offramp::gpu {

class Device::Executable final : public device::Executable {
 public:
  Executable(const Device& device, ir::Graph accepted)
      : device_(&device),
        probes_(accepted),
        partition_(device.prepare(std::move(accepted))),
        constants_(device.memory()) {}

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    const Device& device = *device_;
    const std::scoped_lock lock(device.mutex_);
    Plan plan = device.lower(partition_, bindings, constants_);
    device.upload(constants_);
    CompiledSteps steps = device.forced_route_ ? device.tuner_.force(plan, *device.forced_route_)
                                               : choose(plan, bindings);
    return replay(std::move(steps), std::move(plan.places), device.memory());
  }

 private:
  CompiledSteps choose(const Plan& plan, const Bindings& bindings) const {
    Tuner& tuner = device_->tuner_;
    const auto wanted = static_cast<std::size_t>(device_->tuned_shapes_);
    if (tuned_.size() == wanted) {
      return tuner.choose(plan, wanted == 0 ? Tuner::Effort::Estimated : Tuner::Effort::Hurried);
    }
    CompiledSteps steps = tuner.choose(plan, Tuner::Effort::Timed);
    tuned_.push_back(bindings);
    // Not sooner, because most models only ever meet one shape.
    if (tuned_.size() == wanted && !partition_.is_static) {
      prepare(tuned_, &Tuner::prepare_for_new_shapes);
      prepare(probes_.around(tuned_), &Tuner::prepare_for_new_forms);
    }
    return steps;
  }

  /// A shape past the device's limits is an error only once it is asked for.
  void prepare(std::span<const Bindings> shapes, void (Tuner::*compile)(const Plan&) const) const {
    Constants none;
    for (const Bindings& shape : shapes) {
      try {
        (device_->tuner_.*compile)(device_->lower(partition_, shape, none));
      } catch (const Error& error) {
        log(LogLevel::Debug, error.what());
      }
    }
  }

  const Device* device_;
  ProbeShapes probes_;
  FusedGraph partition_;
  // The device's mutex guards these.
  mutable Constants constants_;
  mutable std::vector<Bindings> tuned_;
};

Device::Device(const device::DeviceConfig& config, MemorySpace& memory, std::string machine,
               bool is_hardware, std::optional<std::size_t> forced_route)
    : name_(config.name),
      memory_(&memory),
      tuned_shapes_(config.number("tuned_shapes", is_hardware ? 3 : 0)),
      forced_route_(forced_route),
      copier_(std::make_shared<HostCopier>(config.threads)),
      tuner_(*this, memory, pool(), std::move(machine)) {
  if (tuned_shapes_ < 0 || tuned_shapes_ > INT32_MAX ||
      tuned_shapes_ != std::floor(tuned_shapes_)) {
    fail<InputError>("the option {}.tuned_shapes must be a count, but is {}",
                     name_.substr(0, name_.find(':')), tuned_shapes_);
  }
}

std::unique_ptr<device::Stream> Device::create_stream() const {
  std::unique_ptr<Queue> queue = create_queue();
  queue->copy_with(copier_);
  return queue;
}

std::unique_ptr<device::Executable> Device::compile(ir::Graph partition) const {
  return std::make_unique<Executable>(*this, std::move(partition));
}

void Device::upload(Constants& constants) const {
  std::mutex mutex;
  std::unique_ptr<Queue> queue;
  constants.flush([&](const Tensor& from, device::Region to) {
    const std::scoped_lock lock(mutex);
    if (!queue) {
      queue = create_queue();
    }
    queue->upload(from.bytes(), to, from.byte_size());
    queue->wait(queue->record());
  });
}

}  // namespace offramp::gpu
