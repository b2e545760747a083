#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "offramp/model.hpp"

namespace offramp {

/// The threads behind `Model::submit`. They start when first needed.
class RequestQueue {
 public:
  using Request = std::packaged_task<NamedValues()>;

  RequestQueue() = default;
  RequestQueue(const RequestQueue&) = delete;
  RequestQueue& operator=(const RequestQueue&) = delete;
  /// Finishes every request first.
  ~RequestQueue();

  /// Blocks while the queue is full.
  std::future<NamedValues> submit(Request request);

 private:
  /// Enough for one request to upload, one to compute and one to download at once.
  static constexpr std::size_t max_workers = 3;
  static constexpr std::size_t max_waiting = 256;

  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> waiting_;
  std::vector<std::thread> workers_;
  std::size_t idle_workers_ = 0;
  bool closing_ = false;
};

}  // namespace offramp
