#include "runtime/execute/working_memory.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::runtime {

std::shared_ptr<Buffer> allocate_working_memory(MemoryId memory, std::size_t bytes,
                                                const Environment& environment) {
  const std::size_t total = environment.working_bytes += bytes;
  const std::shared_ptr<std::shared_ptr<Buffer>> counted(
      new std::shared_ptr<Buffer>, [&environment, bytes](const std::shared_ptr<Buffer>* buffer) {
        delete buffer;
        environment.working_bytes -= bytes;
      });
  if (const std::size_t cap = environment.limits.max_memory; cap != 0 && total > cap) {
    ++environment.memory_refusals;
    fail<DeviceError>("the run needs at least {} bytes of working memory, but max_memory is {}",
                      total, cap);
  }
  *counted = environment.space(memory).allocate_lasting(bytes);
  return {counted, counted->get()};
}

std::shared_ptr<Buffer> BufferPool::lend(MemoryId memory, std::size_t bytes,
                                         const Environment& environment,
                                         const std::function<void()>& finish_work) {
  auto found = idle_.lower_bound({bytes, 0});
  if (found == idle_.end()) {
    // Replacing a buffer keeps the pool as small as the number of tensors alive together. The
    // margin makes that rare for a tensor that keeps growing.
    if (!idle_.empty()) {
      finish_work();
      bytes = std::max(bytes, idle_.extract(std::prev(found)).key().first / 2 * 3);
    }
    found = idle_
                .emplace(std::pair(bytes, ++allocated_),
                         allocate_working_memory(memory, bytes, environment))
                .first;
  }
  Buffer* const buffer = found->second.get();
  return {buffer, [this, entry = idle_.extract(found)](Buffer* /*buffer*/) mutable {
            idle_.insert(std::move(entry));
          }};
}

std::shared_ptr<Buffer> DownloadPool::take(std::size_t bytes) {
  constexpr std::size_t most_kept = 4;
  std::unique_lock lock(idle_->mutex);
  std::vector<std::shared_ptr<Buffer>>& buffers = idle_->buffers;
  buffers.reserve(most_kept);
  const auto found = std::ranges::find_if(
      buffers, [&](const auto& it) { return it->size() >= bytes && it->size() / 2 < bytes; });
  std::shared_ptr<Buffer> buffer = found != buffers.end() ? *found : host_memory().allocate(bytes);
  std::erase(buffers, buffer);
  lock.unlock();
  return {buffer.get(), [buffer, home = std::weak_ptr(idle_)](Buffer* /*buffer*/) mutable {
            if (const std::shared_ptr<Idle> idle = home.lock()) {
              const std::scoped_lock returning(idle->mutex);
              if (idle->buffers.size() == most_kept) {
                idle->buffers.erase(idle->buffers.begin());
              }
              idle->buffers.push_back(std::move(buffer));
            }
          }};
}

}  // namespace offramp::runtime
