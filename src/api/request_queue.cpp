#include "api/request_queue.hpp"

namespace offramp {

RequestQueue::~RequestQueue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

std::future<NamedValues> RequestQueue::submit(Request request) {
  std::future<NamedValues> result = request.get_future();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_.size() < max_waiting; });
  if (idle_workers_ <= waiting_.size() && workers_.size() < max_workers) {
    workers_.emplace_back([this] { work(); });
  }
  waiting_.push_back(std::move(request));
  changed_.notify_all();
  return result;
}

void RequestQueue::work() {
  for (;;) {
    std::unique_lock lock(mutex_);
    ++idle_workers_;
    changed_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    --idle_workers_;
    if (waiting_.empty()) {
      return;
    }
    Request request = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    changed_.notify_all();
    request();
  }
}

}  // namespace offramp
