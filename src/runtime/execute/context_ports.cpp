// The part of Context that deals with the caller's own tensors: inputs that lie on a device, and
// outputs that are wanted there or in given memory. Kernels use these where they lie. What the
// schedule does not allow for passes through the host.

#include <algorithm>

#include "runtime/execute/context.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {
namespace {

bool is_on_host(const Tensor& tensor) {
  return Storage::buffer(tensor)->space().is_host();
}

bool can_hold(const Tensor& tensor, DType dtype, const Shape& shape) {
  return tensor.dtype() == dtype && tensor.shape() == shape;
}

}  // namespace

void Context::take_ports(std::span<const Value> inputs, const Delivery& delivery) {
  delivery_ = &delivery;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SlotId id = schedule_->inputs[i];
    slots_[id].value = &inputs[i];
    if (inputs[i].is_tensor() && !is_on_host(inputs[i].tensor())) {
      const Tensor& tensor = inputs[i].tensor();
      set_resident(id, tensor, device_holding(tensor, "input", schedule_->slots[id].name));
    }
  }
  for (std::size_t i = 0; i < delivery.into.size(); ++i) {
    if (const Tensor& tensor = delivery.into[i]; tensor.dtype() != DType::Undefined) {
      SlotState& slot = slots_[schedule_->outputs[i]];
      slot.destination = &tensor;
      slot.destination_device = device_holding(tensor, "output", schedule_->output_names[i]);
    }
  }
  if (delivery.on_device) {
    follow_caller(first_device_with_memory());
  }
}

int Context::device_holding(const Tensor& tensor, std::string_view role, const std::string& name) {
  if (is_on_host(tensor)) {
    return -1;
  }
  for (int device = 0; device < std::ssize(environment_->devices); ++device) {
    if (environment_->devices[device]->memory().name() != tensor.location()) {
      continue;
    }
    if (!tensor.is_contiguous()) {
      fail<InputError>("{} '{}': a tensor on a device must be contiguous and aligned", role, name);
    }
    follow_caller(device);
    return device;
  }
  fail<InputError>("{} '{}' lies on {}, which is not among the model's devices", role, name,
                   tensor.location());
}

int Context::first_device_with_memory() const {
  for (int device = 0; device < std::ssize(environment_->devices); ++device) {
    if (!environment_->devices[device]->memory().is_host()) {
      return device;
    }
  }
  throw InputError("on_device: none of the model's devices has memory of its own");
}

void Context::follow_caller(int device) {
  if (!queues_[device].follows_caller) {
    stream_for_work(device).follow(delivery_->stream);
    queues_[device].follows_caller = true;
  }
}

void Context::set_resident(SlotId id, Tensor tensor, int device) {
  slots_[id].value = nullptr;
  slots_[id].resident = std::move(tensor);
  slots_[id].resident_device = device;
}

void Context::fetch_resident(SlotId id) {
  const SlotState& slot = slots_[id];
  set(id, uninitialized(slot.resident.dtype(), slot.resident.shape()));
  if (const Tensor& copy = slot.owned.tensor(); copy.size() > 0) {
    stream_for_work(slot.resident_device)
        .download(region_of(slot.resident), copy.bytes(), copy.byte_size());
    drain(slot.resident_device);
  }
}

Tensor Context::allocate_on(int device, DType dtype, const Shape& shape) {
  follow_caller(device);
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  return Storage::make(environment_->devices[device]->memory().allocate(bytes), 0, dtype, shape,
                       dense_strides(shape));
}

void Context::redirect_to_output(SlotId id, const Shape& shape) {
  const SlotId twin = slots_[id].output_twin;
  const Slot& source = schedule_->slots[id];
  const Tensor* destination = slots_[twin].destination;
  if (destination == nullptr && delivery_->on_device) {
    set_resident(twin, allocate_on(source.device, source.type.dtype, shape), source.device);
  } else if (destination != nullptr && slots_[twin].destination_device == source.device &&
             can_hold(*destination, source.type.dtype, shape)) {
    set_resident(twin, *destination, source.device);
  } else {
    return;
  }
  slots_[id].region = region_of(slots_[twin].resident);
}

Tensor Context::host_tensor_for(SlotId id, const Shape& shape) const {
  const DType dtype = schedule_->slots[id].type.dtype;
  const SlotState& slot = slots_[id];
  const bool in_place = slot.destination != nullptr && slot.destination_device < 0 &&
                        can_hold(*slot.destination, dtype, shape) &&
                        slot.destination->is_contiguous();
  return in_place ? *slot.destination : uninitialized(dtype, shape);
}

Value Context::deliver(std::size_t output) {
  const SlotId id = schedule_->outputs[output];
  const SlotState& slot = slots_[id];
  Tensor into = delivery_->into.empty() ? Tensor() : delivery_->into[output];
  const bool is_given = into.dtype() != DType::Undefined;
  if (slot.resident_device >= 0) {
    const std::shared_ptr<Buffer>& buffer = Storage::buffer(slot.resident);
    if (is_given ? buffer == Storage::buffer(into)
                 : delivery_->on_device && buffer.use_count() == 1 &&
                       schedule_->slots[id].home != Slot::Home::Input) {
      return slot.resident;
    }
  }
  await(id);
  const Value& made = *slot.value;
  if (is_given) {
    copy_output(output, made, into);
  } else if (delivery_->on_device && made.is_tensor() && is_plain(made.tensor().dtype())) {
    into = allocate_on(first_device_with_memory(), made.tensor().dtype(), made.tensor().shape());
    copy_output(output, made, into);
  } else {
    return made;
  }
  return into;
}

void Context::copy_output(std::size_t output, const Value& made, const Tensor& into) {
  const std::string& name = schedule_->output_names[output];
  if (!made.is_tensor() || !can_hold(into, made.tensor().dtype(), made.tensor().shape())) {
    fail<InputError>("output '{}' is {}, but the tensor given for it is {}", name,
                     made.is_tensor() ? to_string(ir::Type::of(made.tensor()))
                                      : std::string(to_string(made.kind())),
                     ir::Type::of(into));
  }
  if (const int device = device_holding(into, "output", name); device >= 0 && into.size() > 0) {
    const Tensor dense = made.tensor().contiguous();
    stream_for_work(device).upload(dense.bytes(), region_of(into), dense.byte_size());
    drain(device);
  } else if (device < 0 && made.tensor().pointer() != into.pointer()) {
    copy_elements(made.tensor(), into);
  }
}

}  // namespace offramp::runtime
