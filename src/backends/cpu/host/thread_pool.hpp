#pragma once

#include <atomic>
#include <cstdint>

#include "backends/cpu/host/function_ref.hpp"

namespace offramp::cpu {

class Workers;

/// Persistent threads that spin briefly between jobs and then sleep. They start with the first job,
/// and again in the child of a fork. Work reaches them through a Team.
class ThreadPool {
 public:
  /// `threads` includes the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

 private:
  friend class Team;

  Workers& workers();

  int threads_;
  std::atomic<Workers*> workers_;
};

/// The calling thread, with the pool's workers whenever no other team holds them.
class Team {
 public:
  /// `thread` is below the pool's size, and no two tasks of a team run with the same one at once.
  using Task = FunctionRef<void(std::int64_t index, int thread)>;

  explicit Team(ThreadPool& pool) : pool_(&pool) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Runs tasks 0 to `count - 1` and rethrows the first exception. Each thread starts on its own
  /// contiguous share, so that it meets the same rows layer after layer, and then takes from the
  /// far end of the others'. Nobody waits for a worker that has not turned up.
  void run(std::int64_t count, Task task);

 private:
  bool hire();

  ThreadPool* pool_;
  Workers* workers_ = nullptr;
};

}  // namespace offramp::cpu
