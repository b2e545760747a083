#include "backends/vulkan/driver/queue.hpp"

#include <algorithm>
#include <chrono>
#include <deque>

#include "backends/vulkan/driver/recorder.hpp"
#include "support/checked.hpp"
#include "support/log.hpp"

namespace offramp::vulkan {
namespace {

using device::Region;

/// A driver's own wait sleeps, and waking can take as long as a small model does.
constexpr std::chrono::milliseconds longest_spin{2};

/// Host memory that transfers pass through. It is handed out in order, and taken back all at once.
class Staging {
 public:
  explicit Staging(const Gpu& gpu) : gpu_(&gpu) {}

  Place take(std::size_t bytes) {
    constexpr std::size_t least_block = 1 << 20;
    const std::size_t padded = round_up(bytes, 64);
    if (blocks_.empty() || used_ + padded > blocks_.back().size) {
      blocks_.emplace_back(gpu_->adapter(), gpu_->device(), std::max(taken_ + padded, least_block),
                           Block::Place::Host);
      used_ = 0;
    }
    taken_ += padded;
    return {&blocks_.back(), std::exchange(used_, used_ + padded)};
  }

  /// Keeps the last block, which soon is large enough for a whole run.
  void reset() {
    while (blocks_.size() > 1) {
      blocks_.pop_front();
    }
    used_ = taken_ = 0;
  }

 private:
  const Gpu* gpu_;
  std::deque<Block> blocks_;
  /// Of the last block, and of all.
  std::size_t used_ = 0;
  std::size_t taken_ = 0;
};

class Queue final : public shader::Queue {
 public:
  explicit Queue(std::shared_ptr<Gpu> gpu)
      : shader::Queue(*gpu), gpu_(std::move(gpu)), staging_(*gpu_) {
    auto pool = structure<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
    pool.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
    pool.queueFamilyIndex = gpu_->adapter().queue_family;
    pool_ =
        create(gpu_->device(), vkCreateCommandPool, vkDestroyCommandPool, pool, "create a queue");
    auto type = structure<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
    timeline_ =
        create(gpu_->device(), vkCreateSemaphore, vkDestroySemaphore,
               structure<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type),
               "create a queue");
  }

  ~Queue() override { settle(); }

  void upload(const std::byte* from, Region to, std::size_t bytes) override {
    if (bytes > 0) {
      const Place stage = staging_.take(bytes);
      copier().copy(from, stage.block->mapped + stage.offset, bytes);
      transfer(stage, place_of(to), bytes, false);
    }
  }

  void download(Region from, std::byte* to, std::size_t bytes) override {
    if (bytes > 0) {
      const Place stage = staging_.take(bytes);
      transfer(place_of(from), stage, bytes, true);
      deliveries_.push_back({submitted_ + 1, stage.block->mapped + stage.offset, to, bytes});
    }
  }

  void copy(Region from, Region to, std::size_t bytes) override {
    if (bytes > 0) {
      transfer(place_of(from), place_of(to), bytes, false);
    }
  }

  std::unique_ptr<gpu::Recording> prepare(std::span<const shader::Dispatch> dispatches) override {
    return record_runs(dispatches, nullptr);
  }

  void submit(const gpu::Recording& commands) override {
    const std::deque<Recorder>& runs = static_cast<const Recorded&>(commands).runs;
    end_transfers();
    for (const Recorder& run : runs) {
      if (&run != &runs.front()) {
        mark();
      }
      batch_.push_back(run.handle());
    }
  }

  std::vector<double> time_each(std::span<const shader::Dispatch> dispatches) override {
    const Adapter& adapter = gpu_->adapter();
    if (adapter.timestamp_bits == 0) {
      return shader::Queue::time_each(dispatches);
    }
    std::vector<std::uint64_t> ticks(2 * dispatches.size());
    auto info = structure<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    info.queryType = VK_QUERY_TYPE_TIMESTAMP;
    info.queryCount = ticks.size();
    const auto queries =
        create(gpu_->device(), vkCreateQueryPool, vkDestroyQueryPool, info, "time kernels");
    const std::unique_ptr<gpu::Recording> commands = record_runs(dispatches, queries.get());
    submit(*commands);
    await(mark());
    check(vkGetQueryPoolResults(gpu_->device(), queries.get(), 0, ticks.size(),
                                std::span(ticks).size_bytes(), ticks.data(), sizeof ticks[0],
                                VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "time kernels");
    const std::uint64_t valid = ~std::uint64_t{0} >> (64 - adapter.timestamp_bits);
    std::vector<double> seconds(dispatches.size());
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      seconds[i] = static_cast<double>((ticks[(2 * i) + 1] - ticks[2 * i]) & valid) * 1e-9 *
                   adapter.properties.limits.timestampPeriod;
    }
    return seconds;
  }

 private:
  struct Recorded final : gpu::Recording {
    explicit Recorded(Queue& queue) : queue(&queue) {}
    ~Recorded() override { queue->settle(); }

    Queue* queue;
    /// Each is a submission of its own.
    std::deque<Recorder> runs;
  };

  /// The second half of a download.
  struct Delivery {
    Event event;
    const std::byte* from;
    std::byte* to;
    std::size_t bytes;
  };

  /// `timestamps`, if not null, has two for each dispatch.
  std::unique_ptr<gpu::Recording> record_runs(std::span<const shader::Dispatch> dispatches,
                                              VkQueryPool timestamps) {
    auto commands = std::make_unique<Recorded>(*this);
    for (const auto run : split_for_watchdog(dispatches, gpu_->capabilities().hardware.cores)) {
      Recorder& recorder = commands->runs.emplace_back(*gpu_, pool_.get());
      recorder.begin(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
      recorder.full_barrier();
      recorder.dispatch(run, timestamps, 2 * (run.data() - dispatches.data()));
      recorder.end();
    }
    return commands;
  }

  void transfer(Place from, Place to, std::size_t bytes, bool is_download) {
    const bool continues = transfers_ != nullptr;
    if (!continues) {
      if (used_recorders_ == recorders_.size()) {
        recorders_.emplace_back(*gpu_, pool_.get());
      }
      recorders_[used_recorders_].begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
      transfers_ = &recorders_[used_recorders_++];
    }
    // Two downloads cannot get in each other's way.
    if (!(continues && is_download && last_was_download_)) {
      transfers_->full_barrier();
    }
    transfers_->copy(from, to, bytes);
    last_was_download_ = is_download;
  }

  void end_transfers() {
    if (Recorder* open = std::exchange(transfers_, nullptr)) {
      if (!deliveries_.empty()) {
        open->full_barrier();
      }
      open->end();
      batch_.push_back(open->handle());
    }
  }

  Event mark() override {
    end_transfers();
    if (batch_.empty()) {
      return submitted_;
    }
    const Event event = submitted_ + 1;
    auto values =
        structure<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    values.signalSemaphoreValueCount = 1;
    values.pSignalSemaphoreValues = &event;
    VkSemaphore timeline = timeline_.get();
    auto info = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO, &values);
    info.commandBufferCount = batch_.size();
    info.pCommandBuffers = batch_.data();
    info.signalSemaphoreCount = 1;
    info.pSignalSemaphores = &timeline;
    try {
      gpu_->submit(info);
    } catch (const DeviceError&) {
      batch_.clear();
      deliveries_.clear();
      throw;
    }
    batch_.clear();
    return submitted_ = event;
  }

  VkResult wait_for(Event event) {
    VkSemaphore timeline = timeline_.get();
    const auto deadline = std::chrono::steady_clock::now() + longest_spin;
    while (gpu_->capabilities().is_hardware && std::chrono::steady_clock::now() < deadline) {
      Event passed = 0;
      const VkResult result = vkGetSemaphoreCounterValue(gpu_->device(), timeline, &passed);
      if (result != VK_SUCCESS || passed >= event) {
        return result;
      }
    }
    auto info = structure<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
    info.semaphoreCount = 1;
    info.pSemaphores = &timeline;
    info.pValues = &event;
    return vkWaitSemaphores(gpu_->device(), &info, UINT64_MAX);
  }

  void await(Event event) override {
    const VkResult result = wait_for(event);
    std::erase_if(deliveries_, [&](const Delivery& it) {
      if (it.event <= event && result == VK_SUCCESS) {
        copier().copy(it.from, it.to, it.bytes);
      }
      return it.event <= event;
    });
    check(result, "finish its work");
    if (event == submitted_ && batch_.empty() && transfers_ == nullptr) {
      staging_.reset();
      used_recorders_ = 0;
    }
    throw_if_invalid();
  }

  /// Lets all commands finish, so that they can be destroyed. A lost device shows again later.
  void settle() noexcept {
    try {
      check(wait_for(mark()), "finish its work");
    } catch (const DeviceError& error) {
      log(LogLevel::Debug, error.what());
    }
  }

  std::shared_ptr<Gpu> gpu_;
  Owned<VkCommandPool> pool_;
  /// Its value is the last Event that has passed.
  Owned<VkSemaphore> timeline_;
  Event submitted_ = 0;
  /// What the next `mark` submits.
  std::vector<VkCommandBuffer> batch_;

  Staging staging_;
  std::vector<Delivery> deliveries_;
  /// For transfers. They are used again once the queue has been idle.
  std::deque<Recorder> recorders_;
  std::size_t used_recorders_ = 0;
  Recorder* transfers_ = nullptr;
  bool last_was_download_ = false;
};

}  // namespace

std::unique_ptr<shader::Queue> create_queue(std::shared_ptr<Gpu> gpu) {
  return std::make_unique<Queue>(std::move(gpu));
}

}  // namespace offramp::vulkan
