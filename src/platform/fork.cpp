#include "platform/fork.hpp"

#include <pthread.h>

#include <atomic>

namespace offramp {
namespace {

std::atomic<unsigned> fork_count{0};

}  // namespace

unsigned process_generation() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
  return fork_count.load(std::memory_order_relaxed);
}

}  // namespace offramp
