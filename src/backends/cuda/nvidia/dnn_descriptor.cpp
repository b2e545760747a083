#include "backends/cuda/nvidia/dnn_descriptor.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::cuda {

const Dnn& dnn() {
  // Never destroyed, so that models held in static variables can still free their plans.
  static const Dnn* const loaded = new Dnn;
  return *loaded;
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    fail<DeviceError>("cuDNN failed: {}", dnn().cudnnGetErrorString(status));
  }
}

Descriptor::State::~State() {
  if (handle != nullptr) {
    dnn().cudnnBackendDestroyDescriptor(handle);
  }
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(dnn().cudnnBackendCreateDescriptor(type, &state_->handle));
}

Descriptor& Descriptor::set(Name name, Type type, std::size_t count, const void* values) {
  check(
      dnn().cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values));
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<std::int64_t>& values) {
  return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
}

Descriptor& Descriptor::set(Name name, std::span<const Descriptor> parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.get());
    state_->kept.push_back(part);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(),
             static_cast<const void*>(handles.data()));
}

bool Descriptor::try_finalize() {
  return dnn().cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS;
}

Descriptor& Descriptor::finalize() {
  check(dnn().cudnnBackendFinalize(get()));
  return *this;
}

std::size_t Descriptor::read(Name name, Type type, std::size_t most, void* values) const {
  std::int64_t count = 0;
  check(dnn().cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(most), &count,
                                       values));
  return std::min<std::size_t>(count, most);
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type,
                                          std::size_t most) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (std::size_t i = 0; i < most; ++i) {
    handles.push_back(found.emplace_back(type).get());
    found.back().state_->kept.push_back(*this);
  }
  const std::size_t count =
      read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  found.erase(found.begin() + static_cast<std::ptrdiff_t>(count), found.end());
  return found;
}

}  // namespace offramp::cuda
