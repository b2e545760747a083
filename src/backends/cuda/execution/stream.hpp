#pragma once

#include <vector>

#include "backends/cuda/device/parameters.cuh"
#include "backends/cuda/execution/gpu.hpp"
#include "toolkits/gpu/host/queue.hpp"

namespace offramp::cuda {

/// The transfers and events of a queue. Host data pass through pinned memory in pieces, so that the
/// CPU copies one while the GPU copies the last. Several threads share the pieces of a large
/// transfer.
class Stream : public gpu::Queue {
 public:
  /// The context must be current.
  explicit Stream(const Gpu& gpu);
  ~Stream() override;

  void upload(const std::byte* from, device::Region to, std::size_t bytes) override;
  void download(device::Region from, std::byte* to, std::size_t bytes) override;
  void copy(device::Region from, device::Region to, std::size_t bytes) override;
  Event record() override;
  void wait(Event event) override;
  /// Null is the legacy default stream.
  void follow(void* callers_stream) override;

  const Gpu& gpu() const { return *gpu_; }
  CUstream handle() const { return stream_.get(); }
  FaultRecord* faults() const { return reinterpret_cast<FaultRecord*>(faults_.get()); }

 private:
  /// A piece of a download that has yet to leave the pinned memory.
  struct Arrival {
    /// The first event that covers it.
    Event event;
    const std::byte* staged;
    std::byte* to;
    std::size_t bytes;
    /// Follows a piece of a large download.
    Owned<CUevent> arrived;
  };
  struct Mark {
    Event event;
    Owned<CUevent> handle;
  };

  /// Whether staging `bytes` more has to wait for the earlier transfers, to reuse their memory.
  bool is_staging_full(std::size_t bytes) const;
  std::byte* stage(std::size_t bytes);
  /// An event after the work so far; null if the GPU is lost.
  Owned<CUevent> mark_now();
  /// Passes on the pieces of large downloads up to `event`, each as it arrives.
  void deliver_early(Event event);
  /// Completes the downloads up to `event`, whose work has ended.
  void deliver(Event event);

  const Gpu* gpu_;
  Owned<CUstream> stream_;
  Owned<std::byte*> faults_;

  std::vector<Owned<std::byte*>> slabs_;
  /// Counted across the slabs.
  std::size_t staged_bytes_ = 0;
  /// The first event that covers every use of the slabs.
  Event last_staging_ = 0;
  std::vector<Arrival> arrivals_;

  Event next_event_ = 1;
  /// Those not yet waited for, oldest first.
  std::vector<Mark> marks_;
  std::vector<Owned<CUevent>> spare_events_;
  Owned<CUevent> callers_event_;
};

}  // namespace offramp::cuda
