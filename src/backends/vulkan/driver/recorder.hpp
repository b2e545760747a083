#pragma once

#include "backends/vulkan/driver/gpu.hpp"

namespace offramp::vulkan {

/// A command buffer from a pool that outlives it.
class Recorder {
 public:
  Recorder(Gpu& gpu, VkCommandPool pool);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  VkCommandBuffer handle() const { return handle_; }

  /// Forgets what was recorded before.
  void begin(VkCommandBufferUsageFlags usage);
  void end();

  /// Orders all earlier work on the queue before all later work, and before the host's reads.
  void full_barrier();
  void copy(Place from, Place to, std::size_t bytes);
  /// With `timestamps`, every dispatch waits, and two are written for each, from `query` on.
  void dispatch(std::span<const shader::Dispatch> dispatches, VkQueryPool timestamps,
                std::uint32_t query);

 private:
  void barrier(VkPipelineStageFlags from_stages, VkAccessFlags from, VkPipelineStageFlags to_stages,
               VkAccessFlags to);
  void push_parameters(const std::string& bytes);

  Gpu* gpu_;
  VkCommandPool pool_;
  VkCommandBuffer handle_ = nullptr;
  /// The parameters that are too large to push.
  std::shared_ptr<Buffer> overflow_;
  std::size_t overflow_used_ = 0;
};

}  // namespace offramp::vulkan
