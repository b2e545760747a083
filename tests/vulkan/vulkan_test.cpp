// With OFFRAMP_VULKAN_VALIDATE set, any message of the validation layer fails the test it comes in.

#include <atomic>
#include <cstdlib>

#include "backends/vulkan/driver/backend.hpp"
#include "backends/vulkan/driver/gpu.hpp"
#include "gpu_toolkit/suite/suite.hpp"
#include "harness/layers.hpp"
#include "harness/required_devices.hpp"

namespace {
bool is_lost = false;
/// While this is true, the first type of memory is full, and the last is a twin of it.
bool is_heap_full = false;
constexpr std::uint32_t twin_type = VK_MAX_MEMORY_TYPES - 1;
std::atomic<int> submissions = 0;

#define REAL(name) reinterpret_cast<PFN_##name>(offramp::vulkan::loader().find(#name))

VkResult submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  ++submissions;
  return is_lost ? VK_ERROR_DEVICE_LOST : REAL(vkQueueSubmit)(queue, count, work, fence);
}

void describe_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
  if (is_heap_full) {
    memory->memoryTypeCount = twin_type + 1;
    memory->memoryTypes[twin_type] = {0, memory->memoryTypes[0].heapIndex};
  }
}

void describe_buffer(VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
  REAL(vkGetBufferMemoryRequirements)(device, buffer, needs);
  needs->memoryTypeBits = is_heap_full ? 1U | (1U << twin_type) : needs->memoryTypeBits;
}

VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo* info,
                         const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  VkMemoryAllocateInfo real = *info;
  real.memoryTypeIndex %= twin_type;
  return is_heap_full && info->memoryTypeIndex == 0
             ? VK_ERROR_OUT_OF_DEVICE_MEMORY
             : REAL(vkAllocateMemory)(device, &real, allocator, memory);
}

[[gnu::constructor]] void stand_in_front_of_the_loader() {
  offramp::vulkan::vkQueueSubmit = submit;
  offramp::vulkan::vkGetPhysicalDeviceMemoryProperties = describe_memory;
  offramp::vulkan::vkGetBufferMemoryRequirements = describe_buffer;
  offramp::vulkan::vkAllocateMemory = allocate_memory;
}
}  // namespace

namespace offramp::testing {
namespace {

OFFRAMP_DIFFERENTIAL_SUITE(Vulkan, targets_of("vulkan", {Precision::Fp32}), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanDecoder, targets_of("vulkan", {Precision::Fp32}), decoder_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanIrregular, targets_of("vulkan", {Precision::Fp32}),
                           irregular_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanEdges, targets_of("vulkan", {Precision::Fp32}),
                           scalar_edge_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanDetection, targets_of("vulkan", {Precision::Fp32}),
                           detection_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanRecurrent, targets_of("vulkan", {Precision::Fp32}),
                           recurrent_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16Recurrent, targets_of("vulkan", {Precision::Fp16}),
                           all_if_quick(vulkan::backend(), recurrent_cases(), {"gru"}));
OFFRAMP_DIFFERENTIAL_SUITE(VulkanTiled, targets_of("vulkan", {Precision::Fp32}), tiled_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16Tiled, targets_of("vulkan", {Precision::Fp16}),
                           all_if_quick(vulkan::backend(), tiled_cases(),
                                        {"attention_with_hidden_tiles"}));
OFFRAMP_DIFFERENTIAL_SUITE(VulkanExtremes, targets_of("vulkan", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16Extremes, targets_of("vulkan", {Precision::Fp16}),
                           extreme_half_cases());
OFFRAMP_DIFFERENTIAL_SUITE(VulkanBf16Extremes, targets_of("vulkan", {Precision::Bf16}),
                           Cases{extreme_half_cases().back()});
OFFRAMP_DIFFERENTIAL_SUITE(VulkanFp16, targets_of("vulkan", {Precision::Fp16}),
                           all_if_quick(vulkan::backend(), all_cases(),
                                        {"mobile_block", "attention_masks"}));
OFFRAMP_DIFFERENTIAL_SUITE(VulkanBf16, targets_of("vulkan", {Precision::Bf16}),
                           all_if_quick(vulkan::backend(), all_cases(), {"residual_block"}));
INSTANTIATE_TEST_SUITE_P(Vulkan, GeneratedKernels, ::testing::Values("vulkan"));
INSTANTIATE_TEST_SUITE_P(Vulkan, ShaderKernels,
                         ::testing::Values(ShaderBackend{"vulkan", &vulkan::backend(), &is_lost}));

class VulkanDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    need_device({.devices = {"vulkan"}});
    if (!IsSkipped() && !HasFailure()) {
      gpu_ = shader::shared_gpu<vulkan::Gpu>(0);
    }
  }

  std::shared_ptr<vulkan::Gpu> gpu_;
};

TEST_F(VulkanDriver, TakesAnotherHeapWhenItsOwnIsFull) {
  is_heap_full = true;
  EXPECT_NO_THROW(gpu_->allocate(32 << 20));
  is_heap_full = false;
}

TEST_F(VulkanDriver, TunesWithoutTimestamps) {
  TestGraph g;
  g.output(linear(g, g.input({8, 24}), 8));
  auto& adapter = const_cast<vulkan::Adapter&>(gpu_->adapter());
  const std::uint32_t bits = std::exchange(adapter.timestamp_bits, 0);
  const auto device =
      vulkan::backend().open({"vulkan", "0", Precision::Fp32, 0, {{"tuned_shapes", "1"}}});
  EXPECT_NO_THROW(expect_matches_reference(*load_on(g, device), g, tolerance_of(Precision::Fp32)));
  adapter.timestamp_bits = bits;
}

TEST_F(VulkanDriver, SubmitsLongWorkInParts) {
  TestGraph g;
  g.output(linear(g, linear(g, linear(g, g.input({8, 24}), 8), 8), 8));
  const auto program = load_on(
      g, vulkan::backend().open({"vulkan", "0", Precision::Fp32, 0, {{"tuned_shapes", "0"}}}));
  const auto count = [&](const runtime::Program& it) {
    expect_matches_reference(it, g, tolerance_of(Precision::Fp32));
    submissions = 0;
    it.run(g.inputs(0));
    return submissions.load();
  };
  const int whole = count(*program);
  // For a GPU without cores, any work is long.
  const auto other = load_on(
      g, vulkan::backend().open_with({"vulkan", "0", Precision::Fp32, 0, {{"tuned_shapes", "0"}}},
                                     {.capabilities = gpu_->capabilities()}));
  int& cores = const_cast<int&>(gpu_->capabilities().hardware.cores);
  const int real_cores = std::exchange(cores, 0);
  EXPECT_EQ(count(*other), whole + 2);
  cores = real_cores;
}

TEST(VulkanValidation, FailsTheNextWait) {
  if (std::getenv("OFFRAMP_VULKAN_VALIDATE") == nullptr) {
    GTEST_SKIP() << "OFFRAMP_VULKAN_VALIDATE is not set";
  }
  const auto gpu = shader::shared_gpu<vulkan::Gpu>(0);
  const auto queue = gpu->create_queue();
  const auto mislabelled =
      vulkan::structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_EVENT_CREATE_INFO);
  VkFence fence = nullptr;
  vulkan::vkCreateFence(gpu->device(), &mislabelled, nullptr, &fence);
  vulkan::vkDestroyFence(gpu->device(), fence, nullptr);
  const std::string message = message_of<DeviceError>([&] { queue->wait(queue->record()); });
  EXPECT_TRUE(message.starts_with("Vulkan's validation layer says")) << message;
}

}  // namespace
}  // namespace offramp::testing
