#pragma once

#include <map>

#include "backends/vulkan/driver/memory.hpp"
#include "device/disk_cache.hpp"
#include "toolkits/gpu/shader/gpu.hpp"

namespace offramp::vulkan {

struct Pipeline final : shader::Pipeline {
  Owned<VkPipeline> handle;
};

/// Where a region lies.
struct Place {
  const Block* block;
  VkDeviceSize offset;
};

/// The region's buffer is a Gpu's.
Place place_of(device::Region region);

class Gpu final : public shader::Gpu, public std::enable_shared_from_this<Gpu> {
 public:
  /// `unit` is a position in `adapters()`.
  explicit Gpu(std::size_t unit);
  ~Gpu() override { forget_pipelines(); }

  const Adapter& adapter() const { return *adapter_; }
  VkDevice device() const { return device_.get(); }
  /// Of every pipeline: all the push constants that the device has.
  VkPipelineLayout layout() const { return layout_.get(); }
  /// To the one queue, from any thread.
  void submit(const VkSubmitInfo& info);

  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    return allocate(bytes, Block::Place::Device);
  }
  std::shared_ptr<Buffer> allocate(std::size_t bytes, Block::Place place);
  std::size_t alignment() const override { return 256; }

  const shader::Capabilities& capabilities() const override { return adapter_->capabilities; }
  std::string model() const override { return adapter_->properties.deviceName; }
  std::string identity() const override;
  std::unique_ptr<shader::Queue> create_queue() override;

 private:
  struct DeviceDestroyer {
    void operator()(VkDevice device) const { vkDestroyDevice(device, nullptr); }
  };

  /// A block that small buffers are being cut from.
  struct OpenBlock {
    std::weak_ptr<const Block> block;
    std::size_t used = 0;
  };

  std::vector<std::unique_ptr<shader::Pipeline>> build(
      std::span<const shader::Shader* const> shaders) override;
  std::unique_ptr<Pipeline> build_one(const shader::Shader& shader) const;
  Owned<VkPipeline> create_pipeline(const std::string& spirv, bool uses_subgroups,
                                    VkPipelineCache cache) const;

  const Adapter* adapter_;
  std::unique_ptr<VkDevice_T, DeviceDestroyer> device_;
  Owned<VkPipelineLayout> layout_;
  device::DiskCache disk_{"vulkan-kernels"};

  std::mutex queue_mutex_;
  VkQueue queue_ = nullptr;

  std::mutex memory_mutex_;
  std::map<Block::Place, OpenBlock> open_blocks_;
};

}  // namespace offramp::vulkan
