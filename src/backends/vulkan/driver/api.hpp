#pragma once

#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "backends/vulkan/driver/loader.hpp"

namespace offramp::vulkan {

/// Throws a DeviceError such as "Vulkan failed to `action`: the device was lost".
void check(VkResult result, std::string_view action);

/// One of Vulkan's structures, zeroed but for its type.
template <class T>
T structure(VkStructureType type, void* next = nullptr) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): those are filled in later.
  T made{};
  made.sType = type;
  made.pNext = next;
  return made;
}

template <class Handle>
struct Destroyer {
  VkDevice device = nullptr;
  void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*) = nullptr;

  void operator()(Handle handle) const { destroy(device, handle, nullptr); }
};

/// An object of a device, which must outlive it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle>>;

template <class Handle, class Info>
Owned<Handle> create(VkDevice device,
                     VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                     void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                     const Info& info, std::string_view action) {
  Handle handle = nullptr;
  check(make(device, &info, nullptr, &handle), action);
  return {handle, {device, destroy}};
}

/// The process's one instance. With OFFRAMP_VULKAN_VALIDATE set, it has the validation layer.
VkInstance instance();

/// Throws a DeviceError if the validation layer has said anything since the last call.
void throw_if_invalid();

/// Calls one of Vulkan's functions that take `(..., count, items)` twice.
template <class T, class Function, class... Arguments>
std::vector<T> enumerate(const T& blank, Function function, Arguments... arguments) {
  std::uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<T> items(count, blank);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

}  // namespace offramp::vulkan
