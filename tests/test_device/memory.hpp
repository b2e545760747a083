#pragma once

#include <cstring>
#include <deque>
#include <exception>
#include <fstream>
#include <functional>
#include <utility>

#include "device/device.hpp"

namespace offramp::test_device {

/// Memory that the core may not touch. It starts as NaNs, so that reading too early shows.
class Memory final : public MemorySpace {
 public:
  explicit Memory(const std::string& unit) : name_("test:" + unit) {}

  std::string_view name() const override { return name_; }
  std::size_t alignment() const override { return 64; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    return std::make_shared<Block>(*this, host_memory().allocate(bytes));
  }

 private:
  class Block final : public Buffer {
   public:
    Block(const MemorySpace& space, std::shared_ptr<Buffer> storage)
        : Buffer(space, storage->address(), storage->size()), storage_(std::move(storage)) {
      std::memset(address(), 0xFF, size());
    }

   private:
    std::shared_ptr<Buffer> storage_;
  };

  std::string name_;
};

/// Does its work at the last moment that the contract allows: when someone waits for it.
class LateStream final : public device::Stream {
 public:
  /// If `journal` is not empty, each transfer and wait adds a line to that file.
  explicit LateStream(const std::string& journal) {
    if (!journal.empty()) {
      journal_.open(journal, std::ios::app);
    }
  }

  void enqueue(std::function<void()> work) {
    queue_.push_back(std::move(work));
    ++enqueued_;
  }

  void upload(const std::byte* from, device::Region to, std::size_t bytes) override {
    note("upload");
    check(to, bytes);
    enqueue([=] { std::memcpy(to.address(), from, bytes); });
  }

  void download(device::Region from, std::byte* to, std::size_t bytes) override {
    note("download");
    check(from, bytes);
    std::memset(to, 0xFF, bytes);
    enqueue([=] { std::memcpy(to, from.address(), bytes); });
  }

  void copy(device::Region from, device::Region to, std::size_t bytes) override {
    note("copy");
    check(from, bytes);
    check(to, bytes);
    enqueue([=] { std::memcpy(to.address(), from.address(), bytes); });
  }

  Event record() override { return enqueued_; }

  void wait(Event event) override {
    note("wait");
    std::exception_ptr first_error;
    for (; enqueued_ - queue_.size() < event; queue_.pop_front()) {
      try {
        queue_.front()();
      } catch (...) {
        first_error = first_error ? first_error : std::current_exception();
      }
    }
    if (first_error) {
      std::rethrow_exception(first_error);
    }
  }

  /// The caller's stream is a pointer to a std::function, which is work that is still to be done.
  void follow(void* callers_stream) override {
    if (callers_stream != nullptr) {
      enqueue(*static_cast<std::function<void()>*>(callers_stream));
    }
  }

  static void check(device::Region region, std::size_t bytes) {
    if (region.buffer->space().is_host() || region.offset + bytes > region.buffer->size()) {
      throw DeviceError("the test device was handed memory that is not its own");
    }
  }

 private:
  void note(const char* what) { journal_ << what << '\n' << std::flush; }

  std::ofstream journal_;
  std::deque<std::function<void()>> queue_;
  Event enqueued_ = 0;
};

}  // namespace offramp::test_device
