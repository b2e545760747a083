#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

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

/// Host memory for large downloads. The system takes several times as long to hand out fresh pages
/// as the bus takes to fill them, so the last few buffers that their owners let go of are kept.
class DownloadPool {
 public:
  static constexpr std::size_t least_bytes = std::size_t{16} << 20;

  /// It may outlive the pool, and be released on any thread.
  std::shared_ptr<Buffer> take(std::size_t bytes);

 private:
  struct Idle {
    std::mutex mutex;
    /// The newest last.
    std::vector<std::shared_ptr<Buffer>> buffers;
  };

  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

}  // namespace offramp::runtime
