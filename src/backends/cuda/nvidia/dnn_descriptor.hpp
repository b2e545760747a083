#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cuda/nvidia/library.hpp"

namespace offramp::cuda {

struct Dnn {
  SharedLibrary library = open_library(
      {"libcudnn.so.9"}, "cuDNN 9 is missing: install it in the system or as NVIDIA's pip package");

  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendCreateDescriptor);
  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendDestroyDescriptor);
  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendExecute);
  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendFinalize);
  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendGetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cudnnBackendSetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cudnnCreate);
  OFFRAMP_LIBRARY_FUNCTION(cudnnDestroy);
  OFFRAMP_LIBRARY_FUNCTION(cudnnGetErrorString);
  OFFRAMP_LIBRARY_FUNCTION(cudnnGetVersion);
  OFFRAMP_LIBRARY_FUNCTION(cudnnSetStream);
};

const Dnn& dnn();

/// Throws a DeviceError unless the call succeeded.
void check(cudnnStatus_t status);

/// An object of cuDNN's graph interface. Copies share it, and it keeps alive those it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->handle; }

  Descriptor& set(Name name, Type type, std::size_t count, const void* values);
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Name name, std::int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set(Name name, const std::vector<std::int64_t>& values);
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::span(&part, 1)); }
  Descriptor& set(Name name, std::span<const Descriptor> parts);

  /// False if cuDNN cannot do what has been described.
  bool try_finalize();
  Descriptor& finalize();

  /// Up to `most` values of an attribute.
  template <class T>
  std::vector<T> values(Name name, Type type, std::size_t most) const {
    std::vector<T> found(most);
    found.resize(read(name, type, most, found.data()));
    return found;
  }
  /// Up to `most` descriptors that an attribute lists.
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type,
                                std::size_t most) const;

 private:
  struct State {
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> kept;

    ~State();
  };

  std::size_t read(Name name, Type type, std::size_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace offramp::cuda
