#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "runtime/environment.hpp"

namespace offramp::runtime {

/// Counts against `Limits::max_memory` until it is freed. `environment` must outlive it.
std::shared_ptr<Buffer> allocate_working_memory(MemoryId memory, std::size_t bytes,
                                                const Environment& environment);

/// Working memory on one device for the tensors that graphs hand to each other. A buffer may be
/// lent again while work on it is still queued, because one stream does all that work in order.
/// Equal runs get equal addresses, so recorded commands stay valid.
class BufferPool {
 public:
  /// The buffer returns to the pool with its last holder, which must come before the pool goes.
  /// `finish_work` is called before any memory is freed.
  std::shared_ptr<Buffer> lend(MemoryId memory, std::size_t bytes, const Environment& environment,
                               const std::function<void()>& finish_work);

 private:
  /// By size, and then by age.
  std::map<std::pair<std::size_t, std::uint64_t>, std::shared_ptr<Buffer>> idle_;
  std::uint64_t allocated_ = 0;
};

}  // namespace offramp::runtime
