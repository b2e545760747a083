#include "backends/cuda/execution/stream.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/checked.hpp"
#include "toolkits/gpu/host/faults.hpp"

namespace offramp::cuda {
namespace {

constexpr std::size_t upload_piece_bytes = std::size_t{256} << 10;
constexpr std::size_t slab_bytes = std::size_t{4} << 20;
/// A transfer beyond these waits for its start to end, and reuses the memory.
constexpr std::size_t most_slabs = 32;

/// Where `bytes` go when `used` are taken, counted across the slabs. No piece spans two.
std::size_t staging_offset(std::size_t used, std::size_t bytes) {
  return (used % slab_bytes) + bytes > slab_bytes ? round_up(used, slab_bytes) : used;
}

Owned<CUstream> create_stream(const Gpu& gpu) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {stream, {gpu.context()}};
}

}  // namespace

Stream::Stream(const Gpu& gpu)
    : gpu_(&gpu), stream_(create_stream(gpu)), faults_(gpu.allocate_pinned(sizeof(FaultRecord))) {
  *faults() = {};
}

Stream::~Stream() {
  const ContextScope scope(gpu_->context());
  driver().cuStreamSynchronize(handle());
}

bool Stream::is_staging_full(std::size_t bytes) const {
  return staging_offset(staged_bytes_, bytes) == most_slabs * slab_bytes;
}

std::byte* Stream::stage(std::size_t bytes) {
  if (is_staging_full(bytes)) {
    deliver_early(next_event_);
    check(driver().cuStreamSynchronize(handle()), "finish its work");
    deliver(next_event_);
  }
  staged_bytes_ = staging_offset(staged_bytes_, bytes);
  if (staged_bytes_ == slabs_.size() * slab_bytes) {
    slabs_.push_back(gpu_->allocate_pinned(slab_bytes));
  }
  std::byte* staged = slabs_[staged_bytes_ / slab_bytes].get() + (staged_bytes_ % slab_bytes);
  staged_bytes_ += round_up(bytes, gpu_->alignment());
  last_staging_ = next_event_;
  return staged;
}

void Stream::upload(const std::byte* from, device::Region to, std::size_t bytes) {
  const ContextScope scope(gpu_->context());
  const auto piece_at = [&](std::size_t at) { return std::min(upload_piece_bytes, bytes - at); };
  for (std::size_t done = 0; done < bytes;) {
    // All these pieces must be on the stream before the staging memory is reused.
    const std::size_t first = done;
    std::vector<std::byte*> staged;
    while (done < bytes && (staged.empty() || !is_staging_full(piece_at(done)))) {
      staged.push_back(stage(piece_at(done)));
      done += piece_at(done);
    }
    const auto send = [&](std::size_t piece) {
      const ContextScope on_this_thread(gpu_->context());
      const std::size_t at = first + (piece * upload_piece_bytes);
      std::memcpy(staged[piece], from + at, piece_at(at));
      check(driver().cuMemcpyHtoDAsync(device_pointer(to.address() + at), staged[piece],
                                       piece_at(at), handle()),
            "copy to the GPU");
    };
    copier().share(staged.size(), done - first, send);
  }
}

void Stream::download(device::Region from, std::byte* to, std::size_t bytes) {
  const ContextScope scope(gpu_->context());
  for (std::size_t done = 0; done < bytes; done += slab_bytes) {
    const std::size_t piece = std::min(slab_bytes, bytes - done);
    std::byte* staged = stage(piece);
    check(
        driver().cuMemcpyDtoHAsync(staged, device_pointer(from.address() + done), piece, handle()),
        "copy from the GPU");
    arrivals_.push_back({next_event_, staged, to + done, piece,
                         bytes > slab_bytes ? mark_now() : Owned<CUevent>()});
  }
}

void Stream::copy(device::Region from, device::Region to, std::size_t bytes) {
  const ContextScope scope(gpu_->context());
  if (bytes > 0) {
    check(driver().cuMemcpyDtoDAsync(device_pointer(to.address()), device_pointer(from.address()),
                                     bytes, handle()),
          "copy on the GPU");
  }
}

Owned<CUevent> Stream::mark_now() {
  if (spare_events_.empty()) {
    spare_events_.push_back(gpu_->create_event(false));
  }
  Owned<CUevent> event = std::move(spare_events_.back());
  spare_events_.pop_back();
  // If this fails the GPU is lost, which `wait` reports after it has let go of the caller's memory.
  if (driver().cuEventRecord(event.get(), handle()) != CUDA_SUCCESS) {
    event.reset();
  }
  return event;
}

Stream::Event Stream::record() {
  const ContextScope scope(gpu_->context());
  marks_.push_back({next_event_, mark_now()});
  return next_event_++;
}

void Stream::follow(void* callers_stream) {
  const ContextScope scope(gpu_->context());
  if (!callers_event_) {
    callers_event_ = gpu_->create_event(false);
  }
  check(driver().cuEventRecord(callers_event_.get(), callers_stream != nullptr
                                                         ? static_cast<CUstream>(callers_stream)
                                                         : CU_STREAM_LEGACY),
        "follow the caller's stream");
  check(driver().cuStreamWaitEvent(handle(), callers_event_.get(), 0),
        "follow the caller's stream");
}

void Stream::deliver_early(Event event) {
  for (Arrival& it : arrivals_) {
    if (it.event <= event && it.arrived &&
        driver().cuEventSynchronize(it.arrived.get()) == CUDA_SUCCESS) {
      copier().copy(it.staged, it.to, std::exchange(it.bytes, 0));
      spare_events_.push_back(std::move(it.arrived));
    }
  }
}

void Stream::deliver(Event event) {
  std::erase_if(arrivals_, [&](const Arrival& it) {
    if (it.event <= event) {
      copier().copy(it.staged, it.to, it.bytes);
    }
    return it.event <= event;
  });
  if (event >= last_staging_) {
    staged_bytes_ = 0;
  }
}

void Stream::wait(Event event) {
  const auto mark = std::ranges::find(marks_, event, &Mark::event);
  if (mark == marks_.end()) {
    return;
  }
  const ContextScope scope(gpu_->context());
  deliver_early(event);
  const CUresult result = mark->handle ? driver().cuEventSynchronize(mark->handle.get())
                                       : driver().cuStreamSynchronize(handle());
  std::for_each(marks_.begin(), mark + 1, [&](Mark& it) {
    if (it.handle) {
      spare_events_.push_back(std::move(it.handle));
    }
  });
  marks_.erase(marks_.begin(), mark + 1);
  deliver(event);
  check(result, "finish its work");
  if (faults()->kind != 0) {
    // Later work may be halfway through filling in the record.
    check(driver().cuStreamSynchronize(handle()), "finish its work");
    const auto [kind, site, found, limit] = std::exchange(*faults(), {});
    gpu::throw_fault({kind, site, found, limit});
  }
}

}  // namespace offramp::cuda
