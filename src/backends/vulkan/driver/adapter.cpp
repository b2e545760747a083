#include "backends/vulkan/driver/adapter.hpp"

#include <algorithm>
#include <bit>

#include "backends/vulkan/driver/compiler.hpp"
#include "support/fail.hpp"

namespace offramp::vulkan {
namespace {

// VK_KHR_cooperative_matrix, which Debian 12's headers are too old to have.
constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";
constexpr std::int32_t float16_component = 0;
constexpr std::int32_t float32_component = 1;
constexpr std::int32_t subgroup_scope = 3;

struct MatrixFeatures {
  std::int32_t type = 1000506000;
  void* next = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

struct MatrixProperties {
  std::int32_t type = 1000506001;
  void* next = nullptr;
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint32_t depth = 0;
  /// Of A, B, C and the result.
  std::array<std::int32_t, 4> components = {};
  VkBool32 saturates = VK_FALSE;
  std::int32_t scope = 0;
};

/// A chain of structures, which therefore cannot move.
struct Features {
  MatrixFeatures matrix;
  VkPhysicalDeviceVulkan13Features v13 = structure<VkPhysicalDeviceVulkan13Features>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES);
  VkPhysicalDeviceVulkan12Features v12 = structure<VkPhysicalDeviceVulkan12Features>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13);
  VkPhysicalDeviceVulkan11Features v11 = structure<VkPhysicalDeviceVulkan11Features>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12);
  VkPhysicalDeviceFeatures2 all =
      structure<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11);

  explicit Features(bool with_matrices) { v13.pNext = with_matrices ? &matrix : nullptr; }
  Features(const Features&) = delete;
};

bool has_extension(VkPhysicalDevice device, std::string_view name) {
  return std::ranges::any_of(
      enumerate(VkExtensionProperties{}, vkEnumerateDeviceExtensionProperties, device, nullptr),
      [&](const VkExtensionProperties& it) { return it.extensionName == name; });
}

template <class T>
T properties_of(VkPhysicalDevice device, VkStructureType type) {
  T wanted = structure<T>(type);
  auto all = structure<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                                    &wanted);
  vkGetPhysicalDeviceProperties2(device, &all);
  return wanted;
}

/// Only vendors' extensions tell; zero if none does.
int count_cores(VkPhysicalDevice device) {
  if (has_extension(device, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
    return static_cast<int>(
        properties_of<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
            device, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)
            .shaderSMCount);
  }
  if (has_extension(device, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) {
    return static_cast<int>(
        properties_of<VkPhysicalDeviceShaderCoreProperties2AMD>(
            device, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD)
            .activeComputeUnitCount);
  }
  return 0;
}

/// The largest of the shapes that divide the tilings.
std::optional<shader::MatrixShape> find_matrix_shape(VkPhysicalDevice device) {
  using List = VkResult (*)(VkPhysicalDevice, std::uint32_t*, MatrixProperties*);
  const auto list = reinterpret_cast<List>(
      vkGetInstanceProcAddr(instance(), "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) {
    return std::nullopt;
  }
  std::optional<shader::MatrixShape> best;
  const auto suits = [](std::uint32_t size) { return size == 8 || size == 16; };
  for (const MatrixProperties& it : enumerate(MatrixProperties{}, list, device)) {
    const shader::MatrixShape shape{static_cast<int>(it.rows), static_cast<int>(it.columns),
                                    static_cast<int>(it.depth)};
    if (it.components == std::array{float16_component, float16_component, float32_component,
                                    float32_component} &&
        it.scope == subgroup_scope && suits(it.rows) && suits(it.columns) && suits(it.depth) &&
        (!best ||
         shape.rows * shape.columns * shape.depth > best->rows * best->columns * best->depth)) {
      best = shape;
    }
  }
  return best;
}

shader::Capabilities capabilities_of(const Adapter& adapter, const Features& features) {
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  const auto v11 = properties_of<VkPhysicalDeviceVulkan11Properties>(
      adapter.handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  const auto v13 = properties_of<VkPhysicalDeviceVulkan13Properties>(
      adapter.handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
  shader::Capabilities it;
  it.is_hardware = adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
  it.max_threads = static_cast<int>(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  // The smallest workgroup must be made of whole subgroups.
  it.shuffles = (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0 &&
                v11.subgroupSize <= 64;
  if (it.shuffles) {
    it.hardware.subgroup = static_cast<int>(v11.subgroupSize);
    // AMD's drivers allow UINT32_MAX subgroups.
    it.max_threads = static_cast<int>(std::min<std::uint64_t>(
        it.max_threads, std::uint64_t{v13.maxComputeWorkgroupSubgroups} * v11.subgroupSize));
  }
  constexpr int typical_cores = 16;
  const int cores = it.is_hardware ? count_cores(adapter.handle) : 1;
  it.hardware.cores = cores > 0 ? cores : typical_cores;
  it.hardware.max_group =
      std::min<int>(it.hardware.max_group, std::bit_floor<unsigned>(it.max_threads));
  it.shared_bytes = static_cast<int>(limits.maxComputeSharedMemorySize);
  it.keeps_denormals = false;  // Vulkan lets any operation flush them.
  it.bytes = features.v12.storageBuffer8BitAccess != VK_FALSE;
  it.shorts = features.v11.storageBuffer16BitAccess != VK_FALSE;
  if (features.all.features.shaderFloat64 != VK_FALSE) {
    it.float64 = shader::Float64Support::Arithmetic;
  }
  it.max_buffer_bytes = std::min(v11.maxMemoryAllocationSize, v13.maxBufferSize);
  if (features.matrix.matrices != VK_FALSE && it.shuffles &&
      features.v12.shaderFloat16 != VK_FALSE && compiler().has_matrices()) {
    it.matrices = find_matrix_shape(adapter.handle);
  }
  return it;
}

/// Throws a DeviceError if the device lacks something that every kernel needs.
Adapter examine(VkPhysicalDevice handle) {
  Adapter adapter{handle};
  vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  const std::string_view name = adapter.properties.deviceName;
  if (const std::uint32_t version = adapter.properties.apiVersion; version < VK_API_VERSION_1_3) {
    fail<DeviceError>("{} has Vulkan 1.{}, and 1.3 is needed", name, VK_API_VERSION_MINOR(version));
  }
  Features features(has_extension(handle, matrix_extension));
  vkGetPhysicalDeviceFeatures2(handle, &features.all);
  const auto families =
      enumerate(VkQueueFamilyProperties{}, vkGetPhysicalDeviceQueueFamilyProperties, handle);
  const auto family = std::ranges::find_if(families, [](const VkQueueFamilyProperties& it) {
    return (it.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  });
  if (family == families.end() || features.all.features.shaderInt64 == VK_FALSE) {
    fail<DeviceError>("{} has no compute shaders with 64-bit integers", name);
  }
  adapter.queue_family = family - families.begin();
  adapter.timestamp_bits = family->timestampValidBits;
  const auto v12 = properties_of<VkPhysicalDeviceVulkan12Properties>(
      handle, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  adapter.driver = fmt::format("{} {}", v12.driverName, v12.driverInfo);
  adapter.nan_control = v12.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE;
  adapter.capabilities = capabilities_of(adapter, features);
  // A software driver takes the other way, so that tests without a GPU run it.
  adapter.rounding_control = v12.shaderRoundingModeRTEFloat16 != VK_FALSE &&
                             features.v12.shaderFloat16 != VK_FALSE &&
                             adapter.capabilities.is_hardware;
  return adapter;
}

std::vector<Adapter> find_adapters() {
  std::vector<Adapter> usable;
  std::vector<std::string> reasons;
  for (VkPhysicalDevice handle :
       enumerate(VkPhysicalDevice{}, vkEnumeratePhysicalDevices, instance())) {
    try {
      usable.push_back(examine(handle));
    } catch (const DeviceError& error) {
      reasons.emplace_back(error.what());
    }
  }
  if (usable.empty()) {
    throw DeviceError(reasons.empty() ? "Vulkan finds no device" : join(reasons, "; "));
  }
  std::ranges::stable_sort(usable, {}, [](const Adapter& it) {
    return std::pair(!it.capabilities.is_hardware,
                     it.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  return usable;
}

}  // namespace

VkDevice Adapter::create_device() const {
  const bool has_matrices = capabilities.matrices.has_value();
  Features features(has_matrices);
  features.all.features.shaderInt64 = VK_TRUE;
  features.all.features.shaderFloat64 = capabilities.float64 != shader::Float64Support::None;
  features.v11.storageBuffer16BitAccess = capabilities.shorts;
  features.v12.storageBuffer8BitAccess = capabilities.bytes;
  features.v12.shaderFloat16 = has_matrices || rounding_control;
  features.v12.bufferDeviceAddress = features.v12.timelineSemaphore = VK_TRUE;
  features.v12.shaderSubgroupExtendedTypes = features.v13.computeFullSubgroups = VK_TRUE;
  features.v12.vulkanMemoryModel = features.v12.vulkanMemoryModelDeviceScope = has_matrices;
  features.matrix.matrices = has_matrices;

  const float priority = 1;
  auto queue = structure<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto info = structure<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features.all);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = has_matrices ? 1 : 0;
  info.ppEnabledExtensionNames = &matrix_extension;
  VkDevice device = nullptr;
  check(vkCreateDevice(handle, &info, nullptr, &device), "open the device");
  return device;
}

std::string Adapter::description() const {
  return fmt::format("{}, {}{}", properties.deviceName, driver,
                     capabilities.matrices ? ", cooperative matrices" : "");
}

const std::vector<Adapter>& adapters() {
  compiler();  // Throws if there is none.
  static const auto* const found = new std::vector(find_adapters());
  return *found;
}

}  // namespace offramp::vulkan
