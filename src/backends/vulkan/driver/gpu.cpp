#include "backends/vulkan/driver/gpu.hpp"

#include "backends/vulkan/driver/compiler.hpp"
#include "backends/vulkan/driver/glsl.hpp"
#include "backends/vulkan/driver/queue.hpp"
#include "platform/parallel.hpp"
#include "support/checked.hpp"

namespace offramp::vulkan {
namespace {

/// A device may allow as few as 4096 allocations, so small buffers share blocks of this size. A
/// block is freed with its last buffer.
constexpr std::size_t shared_block_bytes = 16 << 20;
constexpr std::size_t mapped_block_bytes = 1 << 20;

class Slice final : public shader::GpuBuffer {
 public:
  Slice(std::shared_ptr<const Gpu> gpu, std::shared_ptr<const Block> block, std::size_t offset,
        std::size_t size)
      : GpuBuffer(*gpu, size), gpu_(std::move(gpu)), block_(std::move(block)), offset_(offset) {}

  Place place(std::size_t offset) const { return {block_.get(), offset_ + offset}; }

 private:
  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<const Block> block_;
  std::size_t offset_;
};

}  // namespace

Place place_of(device::Region region) {
  return static_cast<const Slice*>(region.buffer)->place(region.offset);
}

Gpu::Gpu(std::size_t unit)
    : shader::Gpu("vulkan", unit),
      adapter_(&adapters().at(unit)),
      device_(adapter_->create_device()) {
  vkGetDeviceQueue(device(), adapter_->queue_family, 0, &queue_);
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                  adapter_->properties.limits.maxPushConstantsSize};
  auto info = structure<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  info.pushConstantRangeCount = 1;
  info.pPushConstantRanges = &range;
  layout_ =
      create(device(), vkCreatePipelineLayout, vkDestroyPipelineLayout, info, "open the device");
}

void Gpu::submit(const VkSubmitInfo& info) {
  const std::scoped_lock lock(queue_mutex_);
  check(vkQueueSubmit(queue_, 1, &info, nullptr), "start its work");
}

std::shared_ptr<Buffer> Gpu::allocate(std::size_t bytes, Block::Place place) {
  const auto new_block = [&](std::size_t size) {
    return std::make_shared<const Block>(*adapter_, device(), size, place);
  };
  const std::size_t block_bytes =
      place == Block::Place::Device ? shared_block_bytes : mapped_block_bytes;
  if (bytes > block_bytes / 4) {
    return std::make_shared<Slice>(shared_from_this(), new_block(bytes), 0, bytes);
  }
  const std::scoped_lock lock(memory_mutex_);
  OpenBlock& open = open_blocks_[place];
  std::shared_ptr<const Block> block = open.block.lock();
  const std::size_t padded = round_up(bytes + 1, alignment());
  if (!block || open.used + padded > block->size) {
    open = {block = new_block(block_bytes)};
  }
  const std::size_t offset = std::exchange(open.used, open.used + padded);
  return std::make_shared<Slice>(shared_from_this(), std::move(block), offset, bytes);
}

std::string Gpu::identity() const {
  return fmt::format("vulkan {} {} {} {}", model(), adapter_->driver,
                     adapter_->properties.driverVersion, compiler().signature());
}

std::unique_ptr<shader::Queue> Gpu::create_queue() {
  return vulkan::create_queue(shared_from_this());
}

std::vector<std::unique_ptr<shader::Pipeline>> Gpu::build(
    std::span<const shader::Shader* const> shaders) {
  std::vector<std::unique_ptr<shader::Pipeline>> pipelines(shaders.size());
  run_in_parallel(shaders.size(), [&](std::size_t i) { pipelines[i] = build_one(*shaders[i]); });
  return pipelines;
}

/// The disk holds both the SPIR-V and what the driver made of it.
std::unique_ptr<Pipeline> Gpu::build_one(const shader::Shader& shader) const {
  const std::string source = to_glsl(shader, *adapter_);
  const Fingerprint hash = fingerprint(source);
  const std::string key = fmt::format("{} {:x} {:x}", identity(), hash.low, hash.high);
  std::optional<std::string> spirv = disk_.load(key);
  if (!spirv) {
    spirv = compiler().compile(source);
    disk_.store(key, *spirv);
  }
  const std::string binary_key = key + " pipeline";
  const std::optional<std::string> binary = disk_.load(binary_key);
  auto info = structure<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  if (binary) {
    info.initialDataSize = binary->size();
    info.pInitialData = binary->data();
  }
  const auto cache =
      create(device(), vkCreatePipelineCache, vkDestroyPipelineCache, info, "build a kernel");
  auto pipeline = std::make_unique<Pipeline>();
  pipeline->handle = create_pipeline(*spirv, shader.uses_subgroups(), cache.get());
  if (std::size_t size = 0;
      !binary && vkGetPipelineCacheData(device(), cache.get(), &size, nullptr) == VK_SUCCESS) {
    std::string made(size, '\0');
    if (vkGetPipelineCacheData(device(), cache.get(), &size, made.data()) == VK_SUCCESS) {
      disk_.store(binary_key, made);
    }
  }
  return pipeline;
}

Owned<VkPipeline> Gpu::create_pipeline(const std::string& spirv, bool uses_subgroups,
                                       VkPipelineCache cache) const {
  auto code = structure<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = spirv.size();
  code.pCode = reinterpret_cast<const std::uint32_t*>(spirv.data());
  const auto module =
      create(device(), vkCreateShaderModule, vkDestroyShaderModule, code, "build a kernel");

  auto info =
      structure<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  // In SPIR-V 1.5 this also fixes the size of subgroups at the one that the device reports.
  info.stage.flags =
      uses_subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = module.get();
  info.stage.pName = "main";
  info.layout = layout();
  VkPipeline pipeline = nullptr;
  try {
    check(vkCreateComputePipelines(device(), cache, 1, &info, nullptr, &pipeline),
          "build a kernel");
  } catch (const DeviceError& error) {
    throw device::CompileError(error.what());
  }
  return {pipeline, {device(), vkDestroyPipeline}};
}

}  // namespace offramp::vulkan
