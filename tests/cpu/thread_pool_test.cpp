#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <limits>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

#include "platform/denormals.hpp"
#include "platform/thread_pool.hpp"

namespace offramp::cpu {
namespace {

using namespace std::chrono_literals;

bool runs_each_task_once(ThreadPool& pool, int count) {
  std::vector<std::atomic<int>> visits(count);
  std::vector<std::atomic<bool>> busy(pool.threads());
  Team(pool).run(count, [&](std::int64_t index, int thread) {
    visits[index] += busy.at(thread).exchange(true) ? 2 : 1;
    busy[thread] = false;
  });
  return std::all_of(visits.begin(), visits.end(), [](const auto& times) { return times == 1; });
}

/// Runs `action` on every thread of the pool, by making the tasks wait for each other.
template <class Action>
bool on_every_thread(ThreadPool& pool, const Action& action) {
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  Team(pool).run(pool.threads(), [&](std::int64_t /*index*/, int thread) {
    for (++arrived; arrived < pool.threads() && met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) {
        met = false;
      }
    }
    action(thread);
  });
  return met;
}

bool all_threads_meet(ThreadPool& pool) {
  return on_every_thread(pool, [](int /*thread*/) {});
}

bool flushes_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half == 0;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 40; ++round) {
      for (const int count : {0, 1, 2, 5, 17, 300}) {
        ASSERT_TRUE(runs_each_task_once(pool, count)) << threads << " threads, " << count;
      }
    }
  }
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ThreadPool pool(3);
  ASSERT_TRUE(all_threads_meet(pool));
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  EXPECT_TRUE(all_threads_meet(pool));
}

TEST(ThreadPool, CarriesAWorkersExceptionBack) {
  ThreadPool pool(3);
  const auto throw_on_workers = [](int thread) {
    if (thread > 0) {
      throw std::domain_error("from a worker");
    }
  };
  EXPECT_THROW(on_every_thread(pool, throw_on_workers), std::domain_error);
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, ACallerThatFindsItBusyWorksAlone) {
  ThreadPool pool(2);
  Team holder(pool);
  holder.run(2, [](std::int64_t /*index*/, int /*thread*/) {});
  std::vector<std::thread::id> threads;
  Team(pool).run(50, [&](std::int64_t /*index*/, int /*thread*/) {
    threads.push_back(std::this_thread::get_id());
  });
  EXPECT_EQ(threads, std::vector(50, std::this_thread::get_id()));
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(6);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int round = 0; round < 200; ++round) {
          failures += runs_each_task_once(pool, 33) ? 0 : 1;
        }
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, GetsNewWorkersAfterAFork) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer forbids new threads after a fork";
#endif
  if (std::getenv("OFFRAMP_UNDER_QEMU") != nullptr) {
    GTEST_SKIP() << "QEMU aborts when the child of a threaded process starts a thread";
  }
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(all_threads_meet(*pool));
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    const bool works = all_threads_meet(*pool);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(all_threads_meet(*pool));
}

TEST(Denormals, FollowTheInnermostScope) {
  ASSERT_FALSE(flushes_denormals());
  {
    const DenormalScope outer(Denormals::Flushed);
    EXPECT_TRUE(flushes_denormals());
    {
      const DenormalScope inner(Denormals::Kept);
      EXPECT_FALSE(flushes_denormals());
    }
    EXPECT_TRUE(flushes_denormals());
  }
  EXPECT_FALSE(flushes_denormals());
}

TEST(Denormals, AreTreatedOnWorkersAsOnTheCaller) {
  ThreadPool pool(3);
  for (const Denormals mode : {Denormals::Flushed, Denormals::Kept}) {
    const DenormalScope scope(mode);
    std::atomic<int> flushing = 0;
    ASSERT_TRUE(on_every_thread(pool, [&](int /*thread*/) { flushing += flushes_denormals(); }));
    EXPECT_EQ(flushing, mode == Denormals::Flushed ? 3 : 0);
  }
}

}  // namespace
}  // namespace offramp::cpu
