#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace offramp::cli {

/// While it lives, shows on standard error what is being done and for how long. It stays silent
/// unless that is a terminal and the work is slow, and leaves nothing behind.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void show();

  std::string activity_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::thread thread_;
};

template <class Work>
auto with_progress(std::string activity, const Work& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace offramp::cli
