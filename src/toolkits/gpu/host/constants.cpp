#include "toolkits/gpu/host/constants.hpp"

#include <algorithm>
#include <array>

#include "platform/parallel.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "support/hash.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::gpu {

std::shared_ptr<Buffer> Constants::add(const Tensor& tensor, const AxisOrder& order, DType dtype) {
  if (space_ == nullptr) {
    return nullptr;
  }
  std::shared_ptr<Buffer> buffer = space_->allocate(storage_size(dtype, tensor.size()));
  pending_.push_back({transposed_view(tensor, order), dtype, buffer});
  return buffer;
}

std::shared_ptr<Buffer> Constants::find_or_add(const std::string& name, const AxisOrder& order,
                                               DType dtype, const std::function<Tensor()>& make) {
  std::shared_ptr<Buffer>& buffer = kept_[fmt::format("{} {} {}", name, bracketed(order), dtype)];
  if (!buffer && space_ != nullptr) {
    buffer = add(make(), order, dtype);
  }
  return buffer;
}

std::shared_ptr<Buffer> Constants::find_or_add(const Tensor& tensor, const AxisOrder& order,
                                               DType dtype) {
  std::string key(1, '\0');
  append_bytes(key, std::array<std::int64_t, 4>{
                        reinterpret_cast<std::intptr_t>(Storage::buffer(tensor).get()),
                        Storage::offset(tensor), static_cast<std::int64_t>(tensor.dtype()),
                        static_cast<std::int64_t>(dtype)});
  for (const int axis : order) {
    append_bytes(key, std::array{tensor.shape()[axis], tensor.strides()[axis]});
  }
  std::shared_ptr<Buffer>& buffer = kept_[key];
  return buffer = buffer ? buffer : add(tensor, order, dtype);
}

void Constants::flush(const Writer& write) {
  // Small enough for the heap to reuse, and for all threads to share one large tensor.
  constexpr std::int64_t slab_elements = 1 << 21;
  std::vector<std::pair<Pending, std::size_t>> slabs;
  for (const auto& [tensor, dtype, buffer] : pending_) {
    if (tensor.size() <= slab_elements || !is_plain(dtype)) {
      slabs.push_back({{tensor, dtype, buffer}, 0});
      continue;
    }
    const std::int64_t rows = tensor.shape()[0];
    const std::int64_t row = tensor.size() / rows;
    const std::int64_t step = divide_up(slab_elements, row);
    for (std::int64_t first = 0; first < rows; first += step) {
      slabs.push_back(
          {{narrowed_view(tensor, 0, first, std::min(step, rows - first)), dtype, buffer},
           storage_size(dtype, first * row)});
    }
  }
  run_in_parallel(slabs.size(), [&](std::size_t i) {
    const auto& [tensor, dtype, buffer] = slabs[i].first;
    write(tensor.dtype() == dtype ? tensor.contiguous() : cast(tensor, dtype),
          {buffer.get(), slabs[i].second});
  });
  pending_.clear();
}

}  // namespace offramp::gpu
