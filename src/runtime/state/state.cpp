#include "runtime/state/state.hpp"

#include <algorithm>
#include <utility>

#include "ir/evaluation.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {
namespace {

/// A dense tensor in `buffer`, which is replaced by one with at least `least_bytes` if it is too
/// small or lies elsewhere.
Tensor tensor_in(std::shared_ptr<Buffer>& buffer, MemoryId memory, DType dtype, const Shape& shape,
                 std::size_t least_bytes, const Environment& environment) {
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  if (!buffer || buffer->size() < bytes || environment.find(buffer->space()) != memory) {
    if (memory == on_host || environment.limits.max_allocation != 0) {
      ir::check_allocation(bytes, environment.limits.max_allocation);
    }
    buffer.reset();
    buffer = allocate_working_memory(memory, std::max({bytes, least_bytes, std::size_t{1}}),
                                     environment);
  }
  return Storage::make(buffer, 0, dtype, shape, dense_strides(shape));
}

Tensor rows_of(const Tensor& cache, std::int64_t sample, std::int64_t head, std::int64_t first,
               std::int64_t end) {
  const Strides& strides = cache.strides();
  return strided_view(cache, (sample * strides[0]) + (head * strides[1]) + (first * strides[2]),
                      {end - first, cache.shape()[3]}, {strides[2], strides[3]});
}

void copy_rows(const Tensor& from, const Tensor& to, std::span<const std::int64_t> counts,
               Streams& streams) {
  for (std::int64_t sample = 0; sample < std::ssize(counts); ++sample) {
    for (std::int64_t head = 0; counts[sample] > 0 && head < to.shape()[1]; ++head) {
      streams.copy(rows_of(from, sample, head, 0, counts[sample]),
                   rows_of(to, sample, head, 0, counts[sample]));
    }
  }
}

void clear_rows(const Tensor& cache, std::int64_t sample, std::int64_t first, std::int64_t end,
                Streams& streams) {
  if (first < end) {
    const Tensor zeros(cache.dtype(), {end - first, cache.shape()[3]});
    for (std::int64_t head = 0; head < cache.shape()[1]; ++head) {
      streams.copy(zeros, rows_of(cache, sample, head, first, end));
    }
  }
}

std::int64_t start_of(std::span<const std::int64_t> starts, std::size_t sample) {
  return starts[sample % starts.size()];
}

}  // namespace

Tensor State::outline() const {
  if (!is_cache_) {
    return storage_;
  }
  // A view of the cache would keep its memory while a run moves it to a larger one.
  Shape shape = storage_.shape();
  shape[2] = length_;
  return broadcast_view(Tensor(storage_.dtype(), {}), shape);
}

Tensor State::read(Streams& streams) const {
  if (!is_cache_) {
    return storage_;
  }
  Tensor dense = streams.allocate(streams.memory_of(storage_), storage_.dtype(), outline().shape());
  copy_rows(storage_, dense, filled_, streams);
  for (std::int64_t sample = 0; sample < std::ssize(filled_); ++sample) {
    clear_rows(dense, sample, filled_[sample], length_, streams);
  }
  return dense;
}

State State::copy(Streams& streams, const Environment& environment) const {
  State twin = *this;
  twin.staged_ = {};
  twin.spare_.reset();
  if (owns_storage_) {
    std::shared_ptr<Buffer> buffer;
    twin.storage_ = tensor_in(buffer, streams.memory_of(storage_), storage_.dtype(),
                              storage_.shape(), 0, environment);
    is_cache_ ? copy_rows(storage_, twin.storage_, filled_, streams)
              : streams.copy(storage_, twin.storage_);
    streams.drain();
  }
  return twin;
}

void State::assign(Tensor value) {
  if (std::exchange(owns_storage_, false)) {
    spare_ = Storage::buffer(storage_);
  }
  storage_ = std::move(value);
  is_cache_ = false;
}

void State::stage(const Tensor& next, MemoryId memory, Streams& streams,
                  const Environment& environment) {
  staged_ = {};
  // The margin makes allocating rare for a value that keeps growing.
  const bool grows = has_value() && next.size() > outline().size();
  staged_ = tensor_in(spare_, memory, next.dtype(), next.shape(),
                      grows ? next.byte_size() / 2 * 3 : 0, environment);
  streams.copy(next, staged_);
}

void State::commit() {
  spare_.reset();
  assign(std::exchange(staged_, {}));
  owns_storage_ = true;
}

std::vector<std::int64_t> State::filled_rows() const {
  return is_cache_ ? filled_ : std::vector(storage_.shape()[0], storage_.shape()[2]);
}

const Tensor& State::reserve(std::int64_t capacity, MemoryId memory, Streams& streams,
                             const Environment& environment) {
  if (this->capacity() == capacity && streams.memory_of(storage_) == memory) {
    return storage_;
  }
  Shape shape = outline().shape();
  const std::int64_t length = std::exchange(shape[2], capacity);
  Tensor room = tensor_in(spare_, memory, storage_.dtype(), shape, 0, environment);
  std::vector<std::int64_t> filled = filled_rows();
  copy_rows(storage_, room, filled, streams);
  if (owns_storage_) {
    streams.drain();  // Before the old memory is freed.
  }
  spare_.reset();
  storage_ = std::move(room);
  length_ = length;
  filled_ = std::move(filled);
  is_cache_ = owns_storage_ = true;
  return storage_;
}

bool State::is_overwritten_from(std::span<const std::int64_t> starts) const {
  for (std::size_t sample = 0; sample < filled_.size(); ++sample) {
    if (start_of(starts, sample) < filled_[sample]) {
      return true;
    }
  }
  return false;
}

void State::fill_up_to(std::span<const std::int64_t> starts, Streams& streams) {
  for (std::int64_t sample = 0; sample < std::ssize(filled_); ++sample) {
    clear_rows(storage_, sample, filled_[sample], start_of(starts, sample), streams);
  }
}

void State::advance(std::span<const std::int64_t> starts, std::int64_t count, std::int64_t length) {
  for (std::size_t sample = 0; sample < filled_.size(); ++sample) {
    filled_[sample] = start_of(starts, sample) + count;
  }
  length_ = length;
}

void State::truncate(std::int64_t length) {
  length_ = std::min(length_, length);
  for (std::int64_t& rows : filled_) {
    rows = std::min(rows, length);
  }
}

}  // namespace offramp::runtime
