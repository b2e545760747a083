#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/execute/working_memory.hpp"

namespace offramp::runtime {

/// Where a dense tensor starts.
device::Region region_of(const Tensor& tensor);
/// Whether `region_of` can describe it.
bool is_dense(const Tensor& tensor);

/// The streams of one run in flight, which its nested graphs share, and the copies between their
/// memories. A copy to the host has arrived only after `await_downloads` or a drain.
class Streams {
 public:
  /// `environment` must outlive this.
  explicit Streams(const Environment& environment)
      : environment_(&environment), lanes_(environment.devices.size()) {}

  /// If not null, each copy waits for its end and is appended there.
  void profile_into(std::vector<StepTime>* profile) { profile_ = profile; }
  /// The stream of a device, which counts as busy until it is drained.
  device::Stream& for_work(int device);

  /// `anywhere` if no device has its memory.
  MemoryId memory_of(const Tensor& tensor) const;
  /// Uninitialised. On a device it is only lent, and must not outlive the run.
  Tensor allocate(MemoryId memory, DType dtype, const Shape& shape);
  /// On the host, for the caller to keep.
  Tensor allocate_download(DType dtype, const Shape& shape);

  /// From or to one device. Memory on the host must stay as it is until the copy has ended.
  void transfer(device::Region from, device::Region to, std::size_t bytes);
  /// Keeps a host tensor's memory until the device is drained.
  void hold(int device, const Tensor& tensor);
  /// Between tensors of one type and shape, in any two memories.
  void copy(const Tensor& from, const Tensor& to);
  bool lies_in(const Value& value, MemoryId memory) const;
  /// Replaces the value with a copy in `memory`, unless it lies there.
  void move(Value& value, MemoryId memory);

  /// Starts the downloads so far, so that the host can do other work meanwhile.
  void flush_downloads();
  void await_downloads();
  /// Waits for all work on the device, or on all devices, and throws its first error.
  void drain(int device);
  void drain();
  /// For a run that has failed: its first error is the one to report, but nothing may still write
  /// to what it frees.
  void drain_quietly() noexcept;

 private:
  struct Lane {
    std::unique_ptr<device::Stream> stream;
    bool is_busy = false;
    bool has_downloads = false;
    /// The event that follows all work, and the one that follows all downloads, once recorded.
    std::optional<device::Stream::Event> last_event;
    std::optional<device::Stream::Event> download_event;
    std::vector<std::shared_ptr<Buffer>> held;
    BufferPool pool;
  };

  Lane& lane_of(int device);

  const Environment* environment_;
  std::vector<StepTime>* profile_ = nullptr;
  /// Beside the devices.
  std::vector<Lane> lanes_;
  DownloadPool downloads_;
};

}  // namespace offramp::runtime
