// With OFFRAMP_VULKAN_VALIDATE set, any message of the validation layer fails the test it comes in.

#include <dlfcn.h>

#include <cstdlib>

#include "backends/vulkan/driver/backend.hpp"
#include "backends/vulkan/driver/gpu.hpp"
#include "gpu_toolkit/suite/suite.hpp"

namespace {
bool is_lost = false;
}  // namespace

/// Stands in front of the loader's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
VkResult vkQueueSubmit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* work,
                       VkFence fence) {
  const auto real = reinterpret_cast<PFN_vkQueueSubmit>(dlsym(RTLD_NEXT, "vkQueueSubmit"));
  return is_lost ? VK_ERROR_DEVICE_LOST : real(queue, count, work, fence);
}

namespace offramp::testing {
namespace {

OFFRAMP_DIFFERENTIAL_SUITE(Vulkan, targets_of("vulkan", {Precision::Fp32}), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanDecoder, targets_of("vulkan", {Precision::Fp32}), decoder_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanEdges, targets_of("vulkan", {Precision::Fp32}),
                           scalar_edge_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanExtremes, targets_of("vulkan", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16Extremes, targets_of("vulkan", {Precision::Fp16}),
                           extreme_half_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16, targets_of("vulkan", {Precision::Fp16}),
                           all_if_quick(vulkan::backend(), all_cases(),
                                        {"mobile_block", "attention_masks"}));
OFFRAMP_DIFFERENTIAL_SUITE(VulkanBf16, targets_of("vulkan", {Precision::Bf16}),
                           all_if_quick(vulkan::backend(), all_cases(), {"residual_block"}));
INSTANTIATE_TEST_SUITE_P(Vulkan, GeneratedKernels, ::testing::Values("vulkan"));
INSTANTIATE_TEST_SUITE_P(Vulkan, ShaderKernels,
                         ::testing::Values(ShaderBackend{"vulkan", &vulkan::backend(), &is_lost}));

TEST(VulkanValidation, FailsTheNextWait) {
  if (std::getenv("OFFRAMP_VULKAN_VALIDATE") == nullptr) {
    GTEST_SKIP() << "OFFRAMP_VULKAN_VALIDATE is not set";
  }
  const auto gpu = shader::shared_gpu<vulkan::Gpu>(0);
  const auto queue = gpu->create_queue();
  const auto mislabelled =
      vulkan::structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_EVENT_CREATE_INFO);
  VkFence fence = nullptr;
  vkCreateFence(gpu->device(), &mislabelled, nullptr, &fence);
  vkDestroyFence(gpu->device(), fence, nullptr);
  const std::string message = message_of<DeviceError>([&] { queue->wait(queue->record()); });
  EXPECT_TRUE(message.starts_with("Vulkan's validation layer says")) << message;
}

}  // namespace
}  // namespace offramp::testing
