#include "backends/cuda/lowering/plan.hpp"

namespace offramp::cuda {

Location Plan::add_buffer(std::shared_ptr<const Buffer> buffer) {
  buffers_.push_back(std::move(buffer));
  return {.block = -1 - static_cast<int>(buffers_.size())};
}

std::byte* Plan::address(Location location, const runtime::Arguments& arguments) const {
  if (location.block < -1) {
    return static_cast<std::byte*>(buffers_[-2 - location.block]->address()) + location.offset;
  }
  const runtime::Region region = layout.resolve(location, arguments);
  return region.buffer != nullptr ? region.address() : nullptr;
}

}  // namespace offramp::cuda
