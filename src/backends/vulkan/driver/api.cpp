#include "backends/vulkan/driver/api.hpp"

#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "support/fail.hpp"
#include "support/log.hpp"

namespace offramp::vulkan {
namespace {

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST: return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start";
    case VK_ERROR_LAYER_NOT_PRESENT: return "the validation layer is not installed";
    case VK_ERROR_TOO_MANY_OBJECTS: return "the driver allows no more such objects";
    default: return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

struct Complaints {
  std::mutex mutex;
  std::string first;
};

/// Never destroyed, because a device may close while the process exits.
Complaints& complaints() {
  static auto* const shared = new Complaints;
  return *shared;
}

VkBool32 note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                        VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                        const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  log(LogLevel::Warning, data->pMessage);
  const std::scoped_lock lock(complaints().mutex);
  if (complaints().first.empty()) {
    complaints().first = data->pMessage;
  }
  return VK_FALSE;
}

void listen_to_validation(VkInstance made) {
  auto info = structure<VkDebugUtilsMessengerCreateInfoEXT>(
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  info.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  info.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT;
  info.pfnUserCallback = note_complaint;
  const auto create_messenger = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      vkGetInstanceProcAddr(made, "vkCreateDebugUtilsMessengerEXT"));
  VkDebugUtilsMessengerEXT messenger = nullptr;
  check(create_messenger(made, &info, nullptr, &messenger), "listen to the validation layer");
}

VkInstance create_instance() {
  auto application = structure<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Offramp";
  application.apiVersion = VK_API_VERSION_1_3;
  auto info = structure<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  const char* setting = std::getenv("OFFRAMP_VULKAN_VALIDATE");
  const bool validates = setting != nullptr && *setting != '\0';
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  info.enabledLayerCount = info.enabledExtensionCount = validates ? 1 : 0;
  info.ppEnabledLayerNames = &layer;
  info.ppEnabledExtensionNames = &extension;

  VkInstance made = nullptr;
  check(vkCreateInstance(&info, nullptr, &made), "start");
  if (validates) {
    listen_to_validation(made);
  }
  return made;
}

}  // namespace

const SharedLibrary& loader() {
  static const auto* const library = new SharedLibrary(
      {"libvulkan.so.1"}, "no Vulkan loader is installed: apt install libvulkan1");
  return *library;
}

void check(VkResult result, std::string_view action) {
  if (result < VK_SUCCESS) {
    fail<DeviceError>("Vulkan failed to {}: {}", action, describe(result));
  }
}

VkInstance instance() {
  static VkInstance shared = create_instance();
  return shared;
}

void throw_if_invalid() {
  const std::scoped_lock lock(complaints().mutex);
  if (!complaints().first.empty()) {
    fail<DeviceError>("Vulkan's validation layer says: {}", std::exchange(complaints().first, {}));
  }
}

}  // namespace offramp::vulkan
