#include "runtime/execute/caller_ports.hpp"

#include <set>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {

CallerPorts::CallerPorts(const ir::Graph& graph, const Environment& environment)
    : environment_(&environment), inputs_(graph.inputs()), outputs_(graph.outputs()) {}

void CallerPorts::admit(std::span<const Value> inputs, const Delivery& delivery,
                        Streams& streams) const {
  std::set<MemoryId> followed;
  const auto check = [&](const Tensor& tensor, std::string_view role, const ir::Port& port) {
    const MemoryId memory = streams.memory_of(tensor);
    if (memory == anywhere) {
      fail<InputError>("{} '{}' lies on {}, which is not among the model's devices", role,
                       port.name, tensor.location());
    }
    if (memory != on_host && !is_dense(tensor)) {
      fail<InputError>("{} '{}': a tensor on a device must be contiguous and aligned", role,
                       port.name);
    }
    if (memory != on_host) {
      followed.insert(memory);
    }
  };
  for (std::size_t i = 0; i < std::min(inputs.size(), inputs_.size()); ++i) {
    if (inputs[i].is_tensor()) {
      check(inputs[i].tensor(), "input", inputs_[i]);
    }
  }
  for (std::size_t i = 0; i < delivery.into.size(); ++i) {
    check(delivery.into[i], "output", outputs_[i]);
  }
  if (delivery.on_device) {
    followed.insert(first_device_with_memory());
  }
  for (const MemoryId memory : followed) {
    streams.for_work(memory).follow(delivery.stream);
  }
}

void CallerPorts::deliver(std::size_t i, Value& made, const Delivery& delivery,
                          Streams& streams) const {
  if (!delivery.into.empty() && delivery.into[i].dtype() != DType::Undefined) {
    const Tensor& given = delivery.into[i];
    if (!made.is_tensor() || made.tensor().dtype() != given.dtype() ||
        made.tensor().shape() != given.shape()) {
      fail<InputError>("output '{}' is {}, but the tensor given for it is {}", outputs_[i].name,
                       made.is_tensor() ? to_string(ir::Type::of(made.tensor()))
                                        : std::string(to_string(made.kind())),
                       ir::Type::of(given));
    }
    if (Storage::buffer(made.tensor()) != Storage::buffer(given) ||
        Storage::offset(made.tensor()) != Storage::offset(given)) {
      streams.copy(made.tensor(), given);
    }
    made = given;
  } else if (delivery.on_device && made.is_tensor() && is_plain(made.tensor().dtype())) {
    // A kernel that wrote into new memory each time could not replay what it has recorded.
    const Tensor lent = made.tensor();
    MemorySpace& space = environment_->space(first_device_with_memory());
    made = Storage::make(space.allocate(lent.byte_size()), 0, lent.dtype(), lent.shape(),
                         dense_strides(lent.shape()));
    streams.copy(lent, made.tensor());
  } else {
    streams.move(made, on_host);
  }
}

MemoryId CallerPorts::first_device_with_memory() const {
  for (int device = 0; device < std::ssize(environment_->devices); ++device) {
    if (environment_->memory_of(device) != on_host) {
      return device;
    }
  }
  throw InputError("on_device: none of the model's devices has memory of its own");
}

}  // namespace offramp::runtime
