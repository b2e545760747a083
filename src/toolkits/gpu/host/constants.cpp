#include "toolkits/gpu/host/constants.hpp"

#include "platform/parallel.hpp"
#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::gpu {

std::shared_ptr<Buffer> Constants::add(const Tensor& tensor, const AxisOrder& order, DType dtype) {
  std::shared_ptr<Buffer> buffer = space_->allocate(storage_size(dtype, tensor.size()));
  pending_.push_back({transposed_view(tensor, order), dtype, buffer});
  return buffer;
}

std::shared_ptr<Buffer> Constants::find_or_add(const std::string& name, const AxisOrder& order,
                                               DType dtype, const std::function<Tensor()>& make) {
  std::shared_ptr<Buffer>& buffer = kept_[fmt::format("{} {} {}", name, bracketed(order), dtype)];
  if (!buffer) {
    buffer = add(make(), order, dtype);
  }
  return buffer;
}

void Constants::flush(const Writer& write) {
  run_in_parallel(pending_.size(), [&](std::size_t i) {
    const auto& [tensor, dtype, buffer] = pending_[i];
    write(tensor.dtype() == dtype ? tensor.contiguous() : cast(tensor, dtype), *buffer);
  });
  pending_.clear();
}

}  // namespace offramp::gpu
