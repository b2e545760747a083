#include "backends/vulkan/driver/recorder.hpp"

#include <cstring>

#include "backends/vulkan/driver/glsl.hpp"
#include "support/checked.hpp"

namespace offramp::vulkan {
namespace {

constexpr std::int64_t parameter_alignment = 16;
constexpr VkPipelineStageFlags work_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

std::string parameters_of(const shader::Dispatch& dispatch) {
  std::string bytes;
  for (const device::Region& region : dispatch.buffers) {
    VkDeviceAddress address = 0;
    if (region.buffer != nullptr) {
      const Place place = place_of(region);
      address = place.block->address + place.offset;
    }
    append_bytes(bytes, address);
  }
  for (const std::int32_t scalar : dispatch.scalars) {
    append_bytes(bytes, scalar);
  }
  append_bytes(bytes, static_cast<std::int32_t>(dispatch.workgroups));
  return bytes;
}

std::size_t overflow_bytes(std::span<const shader::Dispatch> dispatches, std::size_t push_limit) {
  std::size_t total = 0;
  for (const shader::Dispatch& dispatch : dispatches) {
    const std::size_t bytes = parameter_bytes(dispatch.buffers.size(), dispatch.scalars.size());
    total += bytes > push_limit ? round_up(bytes, parameter_alignment) : 0;
  }
  return total;
}

}  // namespace

Recorder::Recorder(Gpu& gpu, VkCommandPool pool) : gpu_(&gpu), pool_(pool) {
  auto info =
      structure<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = pool;
  info.commandBufferCount = 1;
  check(vkAllocateCommandBuffers(gpu.device(), &info, &handle_), "record commands");
}

Recorder::~Recorder() {
  vkFreeCommandBuffers(gpu_->device(), pool_, 1, &handle_);
}

void Recorder::begin(VkCommandBufferUsageFlags usage) {
  auto info = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  info.flags = usage;
  check(vkBeginCommandBuffer(handle_, &info), "record commands");
}

void Recorder::end() {
  check(vkEndCommandBuffer(handle_), "record commands");
}

void Recorder::barrier(VkPipelineStageFlags from_stages, VkAccessFlags from,
                       VkPipelineStageFlags to_stages, VkAccessFlags to) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, from, to};
  vkCmdPipelineBarrier(handle_, from_stages, to_stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

void Recorder::full_barrier() {
  barrier(work_stages, VK_ACCESS_MEMORY_WRITE_BIT, work_stages | VK_PIPELINE_STAGE_HOST_BIT,
          VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
}

void Recorder::copy(Place from, Place to, std::size_t bytes) {
  const VkBufferCopy range{from.offset, to.offset, bytes};
  vkCmdCopyBuffer(handle_, from.block->buffer.get(), to.block->buffer.get(), 1, &range);
}

void Recorder::push_parameters(const std::string& bytes) {
  if (bytes.size() <= gpu_->adapter().properties.limits.maxPushConstantsSize) {
    vkCmdPushConstants(handle_, gpu_->layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, bytes.size(),
                       bytes.data());
    return;
  }
  const auto [block, offset] = place_of({overflow_.get(), overflow_used_});
  std::memcpy(block->mapped + offset, bytes.data(), bytes.size());
  std::string address;
  append_bytes(address, block->address + offset);
  overflow_used_ += round_up(bytes.size(), parameter_alignment);
  push_parameters(address);
}

void Recorder::dispatch(std::span<const shader::Dispatch> dispatches, VkQueryPool timestamps,
                        std::uint32_t query) {
  const VkPhysicalDeviceLimits& limits = gpu_->adapter().properties.limits;
  if (const std::size_t bytes = overflow_bytes(dispatches, limits.maxPushConstantsSize);
      bytes > 0) {
    overflow_ = gpu_->allocate(bytes, Block::Place::Upload);
    overflow_used_ = 0;
  }
  if (timestamps != nullptr) {
    vkCmdResetQueryPool(handle_, timestamps, query, 2 * dispatches.size());
  }
  const auto stamp = [&] {
    if (timestamps != nullptr) {
      vkCmdWriteTimestamp(handle_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps, query++);
    }
  };
  for (const shader::Dispatch& dispatch : dispatches) {
    stamp();
    vkCmdBindPipeline(handle_, VK_PIPELINE_BIND_POINT_COMPUTE,
                      static_cast<const Pipeline*>(dispatch.pipeline)->handle.get());
    push_parameters(parameters_of(dispatch));
    if (dispatch.waits || timestamps != nullptr) {
      barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
              VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    }
    const std::int64_t rows = divide_up(dispatch.workgroups, limits.maxComputeWorkGroupCount[0]);
    vkCmdDispatch(handle_, divide_up(dispatch.workgroups, rows), rows, 1);
    stamp();
  }
}

}  // namespace offramp::vulkan
