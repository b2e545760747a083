#include "api/request_queue.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "platform/fork.hpp"
#include "support/fail.hpp"

namespace offramp {

class RequestQueue::Workers : public std::enable_shared_from_this<Workers> {
 public:
  bool is_in_this_process() const { return generation_ == process_generation(); }

  void add(Request request) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return waiting_.size() < max_waiting; });
    if (idle_workers_ <= waiting_.size() && workers_.size() < max_workers) {
      hire();
    }
    waiting_.push_back(std::move(request));
    changed_.notify_all();
  }

  void finish() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& worker : workers_) {
      if (worker.get_id() == std::this_thread::get_id()) {
        worker.detach();
        work();
      } else {
        worker.join();
      }
    }
  }

 private:
  /// Enough for one request to upload, one to compute and one to download at once.
  static constexpr std::size_t max_workers = 3;
  static constexpr std::size_t max_waiting = 256;

  void hire() {
    try {
      workers_.emplace_back([workers = shared_from_this()] { workers->work(); });
    } catch (const std::system_error& error) {
      if (workers_.empty()) {
        fail<DeviceError>("cannot start a thread for the request: {}", error.what());
      }
    }
  }

  void work() {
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

  unsigned generation_ = process_generation();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> waiting_;
  std::vector<std::thread> workers_;
  std::size_t idle_workers_ = 0;
  bool closing_ = false;
};

RequestQueue::RequestQueue()
    : workers_(new std::shared_ptr<Workers>(std::make_shared<Workers>())) {}

RequestQueue::~RequestQueue() {
  if (std::shared_ptr<Workers>* workers = workers_; (*workers)->is_in_this_process()) {
    (*workers)->finish();
    delete workers;
  }
}

std::future<NamedValues> RequestQueue::submit(Request request) {
  std::shared_ptr<Workers>* workers = workers_;
  if (!(*workers)->is_in_this_process()) {
    auto fresh = std::make_unique<std::shared_ptr<Workers>>(std::make_shared<Workers>());
    if (workers_.compare_exchange_strong(workers, fresh.get())) {
      workers = fresh.release();
    }
  }
  std::future<NamedValues> result = request.get_future();
  (*workers)->add(std::move(request));
  return result;
}

}  // namespace offramp
