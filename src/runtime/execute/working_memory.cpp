#include "runtime/execute/working_memory.hpp"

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

}  // namespace offramp::runtime
