#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "tensor/buffer.hpp"
#include "tensor/shape.hpp"

namespace offramp::gpu {

/// The weights of one partition in device memory, each packed once for all shapes. Memory is handed
/// out at once and filled later, all together, because converting is what takes the time.
class Constants {
 public:
  using Writer = std::function<void(const Tensor& from, device::Region to)>;

  explicit Constants(MemorySpace& space) : space_(&space) {}
  /// For a plan that will never run: it hands out null, and makes nothing.
  Constants() = default;

  /// Memory that will hold `tensor` dense in `order`, as `dtype`.
  std::shared_ptr<Buffer> add(const Tensor& tensor, const AxisOrder& order, DType dtype);
  /// The same, but kept: `make` is called only the first time that `name` is asked for like this.
  std::shared_ptr<Buffer> find_or_add(const std::string& name, const AxisOrder& order, DType dtype,
                                      const std::function<Tensor()>& make);
  /// The same for a tensor that outlives this. Views that give the same bytes share their memory,
  /// as tied embeddings do.
  std::shared_ptr<Buffer> find_or_add(const Tensor& tensor, const AxisOrder& order, DType dtype);
  /// Writes what has been added since the last call. `write` is called from several threads.
  void flush(const Writer& write);

 private:
  struct Pending {
    Tensor tensor;
    DType dtype;
    std::shared_ptr<Buffer> buffer;
  };

  MemorySpace* space_ = nullptr;
  std::map<std::string, std::shared_ptr<Buffer>> kept_;
  std::vector<Pending> pending_;
};

}  // namespace offramp::gpu
