#include "runtime/execute/streams.hpp"

#include <utility>

#include "ir/evaluation.hpp"
#include "support/log.hpp"
#include "support/timing.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {

device::Region region_of(const Tensor& tensor) {
  return {Storage::buffer(tensor).get(),
          static_cast<std::size_t>(Storage::offset(tensor) * element_size(tensor.dtype()))};
}

bool is_dense(const Tensor& tensor) {
  return tensor.is_contiguous() && Storage::offset(tensor) >= 0;
}

Streams::Lane& Streams::lane_of(int device) {
  const MemoryId memory = environment_->memory_of(device);
  return lanes_[memory == on_host ? device : memory];
}

device::Stream& Streams::for_work(int device) {
  Lane& lane = lane_of(device);
  if (!lane.stream) {
    lane.stream = environment_->devices[device]->create_stream();
  }
  lane.is_busy = true;
  lane.last_event.reset();
  return *lane.stream;
}

MemoryId Streams::memory_of(const Tensor& tensor) const {
  const std::shared_ptr<Buffer>& buffer = Storage::buffer(tensor);
  return buffer ? environment_->find(buffer->space()) : on_host;
}

Tensor Streams::allocate(MemoryId memory, DType dtype, const Shape& shape) {
  if (memory == on_host) {
    return uninitialized(dtype, shape);
  }
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  if (environment_->limits.max_allocation != 0) {
    ir::check_allocation(bytes, environment_->limits.max_allocation);
  }
  return Storage::make(lanes_[memory].pool.lend(memory, std::max<std::size_t>(bytes, 1),
                                                *environment_, [&] { drain(memory); }),
                       0, dtype, shape, dense_strides(shape));
}

Tensor Streams::allocate_download(DType dtype, const Shape& shape) {
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  if (bytes < DownloadPool::least_bytes) {
    return uninitialized(dtype, shape);
  }
  return Storage::make(downloads_.take(bytes), 0, dtype, shape, dense_strides(shape));
}

void Streams::transfer(device::Region from, device::Region to, std::size_t bytes) {
  if (bytes == 0) {
    return;
  }
  const bool is_upload = from.buffer->space().is_host();
  const bool is_download = to.buffer->space().is_host();
  const MemoryId device = environment_->find((is_upload ? to : from).buffer->space());
  const auto enqueue = [&] {
    device::Stream& stream = for_work(device);
    is_upload     ? stream.upload(from.address(), to, bytes)
    : is_download ? stream.download(from, to.address(), bytes)
                  : stream.copy(from, to, bytes);
  };
  enqueue();
  if (profile_ != nullptr) {
    // The second time it is as warm as in a steady stream of runs.
    drain(device);
    const Stopwatch stopwatch;
    enqueue();
    drain(device);
    profile_->push_back({.device = environment_->devices[device]->name(),
                         .kernel = is_upload     ? "upload"
                                   : is_download ? "download"
                                                 : "copy",
                         .nodes = {},
                         .seconds = stopwatch.seconds(),
                         .bytes = static_cast<double>(bytes)});
  } else if (is_download) {
    lanes_[device].has_downloads = true;
    lanes_[device].download_event.reset();
  }
}

void Streams::hold(int device, const Tensor& tensor) {
  for_work(device);
  lane_of(device).held.push_back(Storage::buffer(tensor));
}

void Streams::copy(const Tensor& from, const Tensor& to) {
  const MemoryId source = memory_of(from);
  const MemoryId target = memory_of(to);
  if (source == on_host && target == on_host) {
    copy_elements(from, to);
  } else if (source == on_host) {
    const Tensor dense = is_dense(from) ? from : from.clone();
    hold(target, dense);
    transfer(region_of(dense), region_of(to), to.byte_size());
  } else if (target == source) {
    transfer(region_of(from), region_of(to), to.byte_size());
  } else if (target == on_host && is_dense(to)) {
    hold(source, to);
    transfer(region_of(from), region_of(to), to.byte_size());
  } else {
    Value staged = from;
    move(staged, on_host);
    await_downloads();
    copy(staged.tensor(), to);
  }
}

bool Streams::lies_in(const Value& value, MemoryId memory) const {
  return memory == anywhere || !value.is_tensor() || memory_of(value.tensor()) == memory;
}

void Streams::move(Value& value, MemoryId memory) {
  if (!lies_in(value, memory)) {
    const Tensor& from = value.tensor();
    Tensor moved = memory == on_host ? allocate_download(from.dtype(), from.shape())
                                     : allocate(memory, from.dtype(), from.shape());
    copy(from, moved);
    value = std::move(moved);
  }
}

void Streams::flush_downloads() {
  for (Lane& lane : lanes_) {
    if (lane.has_downloads && !lane.download_event) {
      lane.last_event = lane.download_event = lane.stream->record();
    }
  }
}

void Streams::await_downloads() {
  flush_downloads();
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    if (Lane& lane = lanes_[device]; std::exchange(lane.has_downloads, false)) {
      lane.last_event ? drain(device) : lane.stream->wait(lane.download_event.value());
    }
  }
}

void Streams::drain(int device) {
  Lane& lane = lane_of(device);
  if (std::exchange(lane.is_busy, false)) {
    lane.has_downloads = false;
    const auto held = std::exchange(lane.held, {});
    lane.stream->wait(lane.last_event ? *lane.last_event : lane.stream->record());
  }
}

void Streams::drain() {
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    drain(device);
  }
}

void Streams::drain_quietly() noexcept {
  for (int device = 0; device < std::ssize(lanes_); ++device) {
    try {
      drain(device);
    } catch (const std::exception& error) {
      log(LogLevel::Debug, error.what());
    }
  }
}

}  // namespace offramp::runtime
