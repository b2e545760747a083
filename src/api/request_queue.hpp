#pragma once

#include <atomic>
#include <future>
#include <memory>

#include "offramp/value.hpp"

namespace offramp {

/// The threads behind `Model::submit`. They start when first needed, and again in the child of a
/// fork, which does not inherit the requests.
class RequestQueue {
 public:
  using Request = std::packaged_task<NamedValues()>;

  RequestQueue();
  RequestQueue(const RequestQueue&) = delete;
  RequestQueue& operator=(const RequestQueue&) = delete;
  /// Finishes every request first. A request may itself hold the last reference to this.
  ~RequestQueue();

  /// Blocks while the queue is full.
  std::future<NamedValues> submit(Request request);

 private:
  class Workers;

  /// Workers keep their workers alive. One from before a fork is left as it is.
  std::atomic<std::shared_ptr<Workers>*> workers_;
};

}  // namespace offramp
