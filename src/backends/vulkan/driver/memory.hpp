#pragma once

#include "backends/vulkan/driver/adapter.hpp"

namespace offramp::vulkan {

/// One allocation, and a buffer over all of it.
struct Block {
  enum class Place : std::uint8_t {
    /// Only commands can reach it. It lies in another heap if the device's own is full.
    Device,
    /// It is mapped and coherent.
    Host,
    /// The same, but in the device's own heap if that can be mapped. The host reads it slowly.
    Upload,
  };

  /// Throws a DeviceError if there is not enough memory.
  Block(const Adapter& adapter, VkDevice device, std::size_t size, Place place);

  std::size_t size;
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  VkDeviceAddress address = 0;
  std::byte* mapped = nullptr;
};

}  // namespace offramp::vulkan
