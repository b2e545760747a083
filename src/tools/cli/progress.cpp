#include "tools/cli/progress.hpp"

#include <cstdio>

#include "platform/process.hpp"
#include "support/timing.hpp"

namespace offramp::cli {

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  if (errors_go_to_terminal()) {
    thread_ = std::thread([this] { show(); });
  }
}

Progress::~Progress() {
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void Progress::show() {
  const Stopwatch elapsed;
  std::unique_lock lock(mutex_);
  bool has_shown = false;
  while (!ended_.wait_for(lock, std::chrono::seconds(1), [&] { return has_ended_; })) {
    // The cursor goes back to the start, so that a line of the log simply overwrites this.
    std::fprintf(stderr, "%s... %.0f s\r", activity_.c_str(), elapsed.seconds());
    has_shown = true;
  }
  if (has_shown) {
    std::fputs("\x1b[K", stderr);
  }
}

}  // namespace offramp::cli
