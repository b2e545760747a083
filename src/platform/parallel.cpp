#include "platform/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "platform/machine.hpp"

namespace offramp {
#ifdef __EMSCRIPTEN__

// A browser starts no thread while this one waits for it.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& job,
                     std::size_t /*most_threads*/) {
  for (std::size_t i = 0; i < count; ++i) {
    job(i);
  }
}

#else
namespace {

std::size_t limit_to_cores(std::size_t wanted) {
  static const auto cores = static_cast<std::size_t>(usable_cores());
  return std::min(cores, wanted);
}

/// Fewer than `count` if the system has no more to give.
std::vector<std::jthread> start_threads(std::size_t count, const std::function<void()>& work) {
  std::vector<std::jthread> threads;
  try {
    while (threads.size() < count) {
      threads.emplace_back(work);
    }
  } catch (const std::system_error&) {
    return threads;
  }
  return threads;
}

}  // namespace

void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& job,
                     std::size_t most_threads) {
  if (count == 0) {
    return;
  }
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        job(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  {
    const auto helpers = start_threads(limit_to_cores(std::min(count, most_threads)) - 1, work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) {
      std::rethrow_exception(error);
    }
  }
}

#endif
}  // namespace offramp
