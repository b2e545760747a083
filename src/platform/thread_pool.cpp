#include "platform/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <exception>
#include <limits>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "platform/denormals.hpp"
#include "platform/fork.hpp"
#include "support/timing.hpp"

namespace offramp {
namespace {

/// Long enough to bridge serial steps and back-to-back runs, since waking a sleeper takes tens of
/// microseconds; short enough that an idle model costs nothing.
constexpr std::chrono::microseconds spin_time{500};
/// Yielding is a system call, which the short waits between the steps of a run should not pay for.
constexpr std::chrono::microseconds time_before_yielding{20};
constexpr int spins_between_clocks = 32;
constexpr std::size_t cache_line = 64;

void pause() {
#if defined(__SSE2__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// False if `spin_time` passes first. Yielding hands the core to whoever else needs it.
template <class Condition>
bool spin_until(const Condition& holds) {
  std::optional<std::chrono::steady_clock::time_point> start;
  while (true) {
    for (int spin = 0; spin < spins_between_clocks; ++spin) {
      if (holds()) {
        return true;
      }
      pause();
    }
    const auto now = std::chrono::steady_clock::now();
    start = start.value_or(now);
    if (now - *start > spin_time) {
      return false;
    }
    if (now - *start > time_before_yielding) {
      std::this_thread::yield();
    }
  }
}

}  // namespace

/// The tasks that remain of one thread's part of a job.
class alignas(cache_line) Share {
 public:
  void reset(std::int64_t begin, std::int64_t end) {
    range_.store({static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)},
                 std::memory_order_relaxed);
  }

  std::optional<std::int64_t> take(bool from_front) {
    Range range = range_.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest =
          from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed)) {
        return from_front ? range.begin : rest.end;
      }
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    std::int32_t begin;
    std::int32_t end;
  };
  std::atomic<Range> range_{Range{0, 0}};
};

/// The workers of one pool in one process.
class Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) {
      worker.join();
    }
  }

  bool is_in_this_process() const { return generation_ == process_generation(); }
  bool try_hire() { return !hired_.exchange(true, std::memory_order_acquire); }
  void dismiss() { hired_.store(false, std::memory_order_release); }

  void run(std::int64_t count, const Team::Task& task) {
    if (!std::exchange(started_, true)) {
      start_workers();
    }
    const auto threads = static_cast<std::int64_t>(shares_.size());
    for (std::int64_t i = 0; i < threads; ++i) {
      shares_[i].reset((count * i + threads - 1) / threads,
                       (count * (i + 1) + threads - 1) / threads);
    }
    task_ = &task;
    denormals_ = denormal_mode();
    door_.store(door_open, std::memory_order_release);
    announce();
    work(0);
    close_door();
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  static constexpr std::uint32_t door_open = 1U << 31U;

  void start_workers() {
    try {
      for (int thread = 1; thread < shares_.size(); ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads to give. Those there are take the others' shares.
    }
  }

  void announce() {
    ++job_;
    if (sleepers_ > 0) {
      job_.notify_all();
    }
  }

  void close_door() {
    door_.fetch_and(~door_open, std::memory_order_relaxed);
    const auto all_left = [this] { return door_.load(std::memory_order_acquire) == 0; };
    if (!spin_until(all_left)) {
      for (std::uint32_t inside = door_; inside != 0; inside = door_) {
        door_.wait(inside);
      }
    }
  }

  bool try_enter() {
    std::uint32_t door = door_.load(std::memory_order_relaxed);
    while ((door & door_open) != 0) {
      if (door_.compare_exchange_weak(door, door + 1, std::memory_order_acquire)) {
        return true;
      }
    }
    return false;
  }

  void serve(int thread) {
    for (std::uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return job_.load(std::memory_order_relaxed) != seen; })) {
        ++sleepers_;
        job_.wait(seen);
        --sleepers_;
      }
      seen = job_;
      if (try_enter()) {
        const DenormalScope scope(denormals_);
        work(thread);
        if (door_.fetch_sub(1) == 1) {
          door_.notify_one();
        }
      }
    }
  }

  void work(int thread) {
    try {
      for (std::size_t offset = 0; offset < shares_.size(); ++offset) {
        Share& share = shares_[(thread + offset) % shares_.size()];
        while (const auto index = share.take(offset == 0)) {
          (*task_)(*index, thread);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) {
        error_ = std::current_exception();
      }
    }
  }

  /// Counts the jobs announced so far.
  alignas(cache_line) std::atomic<std::uint32_t> job_{0};
  /// The number of workers inside the job, plus `door_open` while more may enter.
  std::atomic<std::uint32_t> door_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  Denormals denormals_ = Denormals::Kept;
  const Team::Task* task_ = nullptr;
  std::vector<Share> shares_;

  alignas(cache_line) std::atomic<bool> hired_{false};
  std::atomic<bool> failed_{false};
  bool started_ = false;
  unsigned generation_ = process_generation();
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads)
    : threads_(std::max(threads, 1)), workers_(new Workers(threads_)) {}

ThreadPool::~ThreadPool() {
  if (const Workers* workers = workers_; workers->is_in_this_process()) {
    delete workers;
  }
}

Workers& ThreadPool::workers() {
  Workers* workers = workers_.load(std::memory_order_acquire);
  if (!workers->is_in_this_process()) {
    // The old workers is abandoned: its threads are in the parent and can never be joined.
    auto fresh = std::make_unique<Workers>(threads_);
    if (workers_.compare_exchange_strong(workers, fresh.get())) {
      workers = fresh.release();
    }
  }
  return *workers;
}

Team::~Team() {
  if (workers_ != nullptr) {
    workers_->dismiss();
  }
}

bool Team::hire() {
  if (workers_ == nullptr && pool_->threads() > 1) {
    Workers& workers = pool_->workers();
    workers_ = workers.try_hire() ? &workers : nullptr;
  }
  return workers_ != nullptr;
}

void Team::simulate(std::int64_t count, Task task) {
  const Stopwatch job;
  std::vector<double> busy(pool_->threads());
  for (std::int64_t index = 0; index < count; ++index) {
    // The clock is the finer measure, but would count a pause for another process.
    const std::clock_t start = std::clock();
    const Stopwatch watch;
    task(index, 0);
    const double elapsed = watch.seconds();
    const double used = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    *std::ranges::min_element(busy) += std::min(elapsed, used);
  }
  saved_seconds_ += job.seconds() - std::ranges::max(busy);
}

void Team::run(std::int64_t count, Task task) {
  if (is_simulated_) {
    simulate(count, task);
    return;
  }
  if (count > 1 && count <= std::numeric_limits<std::int32_t>::max() && hire()) {
    workers_->run(count, task);
    return;
  }
  for (std::int64_t index = 0; index < count; ++index) {
    task(index, 0);
  }
}

}  // namespace offramp
