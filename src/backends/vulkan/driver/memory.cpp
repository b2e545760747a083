#include "backends/vulkan/driver/memory.hpp"

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::vulkan {
namespace {

/// The best first. Drivers list the faster of two types first.
std::vector<std::uint32_t> memory_types(const Adapter& adapter, std::uint32_t allowed,
                                        Block::Place place, std::size_t size) {
  constexpr VkMemoryPropertyFlags mappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  // The others need features that are not enabled.
  constexpr VkMemoryPropertyFlags ordinary =
      mappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const VkMemoryPropertyFlags best = place == Block::Place::Host
                                         ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                         : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const VkMemoryPropertyFlags needed = place == Block::Place::Device ? 0 : mappable;
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(adapter.handle, &memory);
  std::vector<std::uint32_t> types;
  for (const VkMemoryPropertyFlags wanted : {needed | best, needed}) {
    for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      const auto& [flags, heap] = memory.memoryTypes[type];
      if (((allowed >> type) & 1) != 0 && (flags & wanted) == wanted &&
          size <= memory.memoryHeaps[heap].size && (flags & ~ordinary) == 0 &&
          !contains(types, type)) {
        types.push_back(type);
      }
    }
  }
  if (types.empty()) {
    fail<DeviceError>("Vulkan failed to allocate {} bytes: the device has no heap that large",
                      size);
  }
  return types;
}

}  // namespace

Block::Block(const Adapter& adapter, VkDevice device, std::size_t size, Place place) : size(size) {
  const std::string action = fmt::format("allocate {} bytes", size);
  if (size > adapter.capabilities.max_buffer_bytes) {
    fail<DeviceError>("Vulkan failed to {}: the device's largest buffer has {}", action,
                      adapter.capabilities.max_buffer_bytes);
  }
  auto info = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  buffer = create(device, vkCreateBuffer, vkDestroyBuffer, info, action);

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer.get(), &needs);
  auto flags = structure<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto allocation = structure<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags);
  allocation.allocationSize = needs.size;
  VkDeviceMemory handle = nullptr;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const std::uint32_t type : memory_types(adapter, needs.memoryTypeBits, place, needs.size)) {
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) {
      allocation.memoryTypeIndex = type;
      result = vkAllocateMemory(device, &allocation, nullptr, &handle);
    }
  }
  check(result, action);
  memory = {handle, {device, vkFreeMemory}};
  check(vkBindBufferMemory(device, buffer.get(), memory.get(), 0), action);

  auto query = structure<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  query.buffer = buffer.get();
  address = vkGetBufferDeviceAddress(device, &query);
  if (place != Place::Device) {
    check(vkMapMemory(device, memory.get(), 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&mapped)),
          action);
  }
}

}  // namespace offramp::vulkan
