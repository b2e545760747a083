#pragma once

#include <cstddef>

#include "platform/thread_pool.hpp"

namespace offramp::gpu {

/// Shares large copies to and from staging memory among threads, since one core copies what is not
/// in its caches far slower than the bus takes it. Any thread may use it.
class HostCopier {
 public:
  /// `threads` is as in `Options`.
  explicit HostCopier(int threads);

  /// Runs `count` tasks that copy `bytes` in all.
  void share(std::size_t count, std::size_t bytes, FunctionRef<void(std::size_t)> task);
  void copy(const std::byte* from, std::byte* to, std::size_t bytes);
  ThreadPool& pool() { return pool_; }

 private:
  ThreadPool pool_;
};

}  // namespace offramp::gpu
