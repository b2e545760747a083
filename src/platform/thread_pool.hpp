#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "support/function_ref.hpp"

namespace offramp {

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

  /// A simulated team runs every task on the calling thread, and times it.
  explicit Team(ThreadPool& pool, bool is_simulated = false)
      : pool_(&pool), is_simulated_(is_simulated) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Runs tasks 0 to `count - 1` and rethrows the first exception. Each thread starts on its own
  /// contiguous share, so that it meets the same rows layer after layer, and then takes from the
  /// far end of the others'. Nobody waits for a worker that has not turned up.
  void run(std::int64_t count, Task task);

  /// Of a simulated team: how much sooner its jobs since the last call would have ended, had each
  /// task gone to the first free one of as many cores as the pool has threads.
  double take_saved_seconds() { return std::exchange(saved_seconds_, 0); }

 private:
  bool hire();
  void simulate(std::int64_t count, Task task);

  ThreadPool* pool_;
  bool is_simulated_;
  double saved_seconds_ = 0;
  Workers* workers_ = nullptr;
};

}  // namespace offramp
