#pragma once

#include <cstdint>
#include <vector>

#include "runtime/execute/streams.hpp"

namespace offramp::runtime {

/// One value that is kept from run to run, in the memory where a run wants it. What it allocates
/// counts against `Limits::max_memory`, so the environment must outlive it.
///
/// A key-value cache has room for more rows than it shows. The rows that no run has written read
/// as zeros, whatever the memory holds.
///
/// Methods that take streams may leave work in flight on them. If they throw, the value is as it
/// was.
class State {
 public:
  State() = default;
  /// Keeps the tensor, and never writes to it.
  explicit State(Tensor value) : storage_(std::move(value)) {}

  bool has_value() const { return storage_.dtype() != DType::Undefined; }
  /// A tensor of the value's type and shape, whose elements are not to be read.
  Tensor outline() const;
  /// The value, dense, in whichever memory it lies. Do not keep it past the run.
  Tensor read(Streams& streams) const;
  State copy(Streams& streams, const Environment& environment) const;
  /// The same as assigning `State(value)`, but memory for a cache is kept for reuse.
  void assign(Tensor value);

  /// Copies a value to `memory`, where it waits for `commit`.
  void stage(const Tensor& next, MemoryId memory, Streams& streams, const Environment& environment);
  void commit();

  // The rest is for values of [batch, head, row, column].

  bool is_cache() const { return is_cache_; }
  std::int64_t capacity() const { return is_cache_ ? storage_.shape()[2] : 0; }
  /// Makes it a cache in `memory` with exactly this capacity, and returns all its rows.
  const Tensor& reserve(std::int64_t capacity, MemoryId memory, Streams& streams,
                        const Environment& environment);
  /// Whether writing from these rows on would change what the cache shows now.
  bool is_overwritten_from(std::span<const std::int64_t> starts) const;
  /// Writes the zeros that lie before these rows, for a run to read.
  void fill_up_to(std::span<const std::int64_t> starts, Streams& streams);
  /// After a run has written `count` rows from each start on.
  void advance(std::span<const std::int64_t> starts, std::int64_t count, std::int64_t length);
  void truncate(std::int64_t length);

 private:
  /// The rows of each sample that hold data.
  std::vector<std::int64_t> filled_rows() const;

  Tensor storage_;
  bool is_cache_ = false;
  std::int64_t length_ = 0;
  std::vector<std::int64_t> filled_;
  Tensor staged_;
  /// Memory of its own that `storage_` does not use.
  std::shared_ptr<Buffer> spare_;
  bool owns_storage_ = false;
};

}  // namespace offramp::runtime
