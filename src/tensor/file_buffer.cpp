#include "tensor/file_buffer.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "platform/input_file.hpp"
#include "platform/memory_limit.hpp"
#include "platform/parallel.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp {
namespace {

/// A range of a file, and what it held.
class FileRange {
 public:
  FileRange(std::shared_ptr<const InputFile> file, std::size_t offset, std::size_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}

  std::shared_ptr<Buffer> read() {
    const std::scoped_lock lock(mutex_);
    has_failed_ = true;
    if (size_ > memory_limit()) {
      fail<ModelError>("a weight takes {} bytes, but this process may use only {}", size_,
                       memory_limit());
    }
    std::shared_ptr<Buffer> memory = host_memory().allocate(size_);
    const Fingerprint found = read_into(static_cast<char*>(memory->address()));
    if (!expected_) {
      file_->require_unchanged();
      expected_ = found;
    } else if (found != *expected_) {
      file_->fail_as_changed();
    }
    has_failed_ = false;
    return memory;
  }

  const InputFile& file() const { return *file_; }
  std::size_t size() const { return size_; }
  bool has_failed() const { return has_failed_; }

 private:
  /// In pieces, each hashed while it is still in the processor's cache. One thread would take far
  /// longer over a large weight than the system needs.
  Fingerprint read_into(char* to) const {
    constexpr std::size_t piece = std::size_t{256} << 10;
    constexpr std::size_t pieces_per_job = 16;
    constexpr std::size_t worth_sharing = std::size_t{8} << 20;
    std::vector<Fingerprint> hashes(divide_up(size_, piece));
    const auto job = [&](std::size_t number) {
      const std::size_t end = std::min(hashes.size(), (number + 1) * pieces_per_job);
      for (std::size_t i = number * pieces_per_job; i < end; ++i) {
        const std::size_t bytes = std::min(piece, size_ - (i * piece));
        file_->read(offset_ + (i * piece), bytes, to + (i * piece));
        hashes[i] = fingerprint({to + (i * piece), bytes});
      }
    };
    run_in_parallel(divide_up(hashes.size(), pieces_per_job), job,
                    size_ < worth_sharing ? 1 : most_compiler_threads);
    return fingerprint(
        {reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(Fingerprint)});
  }

  std::shared_ptr<const InputFile> file_;
  std::size_t offset_;
  std::size_t size_;
  std::mutex mutex_;
  std::optional<Fingerprint> expected_;
  std::atomic<bool> has_failed_ = false;
};

using Reader = std::function<std::shared_ptr<Buffer>()>;

class Lender;

/// The 16-bit floats that some float32 elements are made from.
struct NarrowOrigin {
  std::shared_ptr<Lender> lender;
  DType dtype = DType::Undefined;
};

class LeasedBuffer final : public Buffer {
 public:
  LeasedBuffer(std::size_t size, Reader read, NarrowOrigin origin)
      : Buffer(size), read_(std::move(read)), origin_(std::move(origin)) {}

  const NarrowOrigin& origin() const { return origin_; }
  bool is_owned() const override { return false; }

 private:
  void* fetch() const override {
    if (bytes_ == nullptr) {
      const std::scoped_lock lock(mutex_);
      memory_ = memory_ ? memory_ : read_();
      bytes_ = memory_->address();
    }
    return bytes_;
  }

  Reader read_;
  NarrowOrigin origin_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Buffer> memory_;
  mutable std::atomic<void*> bytes_ = nullptr;
};

/// Gives everyone the same lease on a range, so that its bytes are in memory at most once.
class Lender {
 public:
  explicit Lender(const std::shared_ptr<FileRange>& range)
      : range_(range), size_(range->size()), read_([range] { return range->read(); }) {}

  /// Lends as float32 the 16-bit floats that `narrow` lends.
  Lender(const std::shared_ptr<Lender>& narrow, DType dtype)
      : range_(narrow->range_),
        size_(2 * narrow->size_),
        read_([narrow, dtype] {
          const auto count = static_cast<std::int64_t>(narrow->size_ / 2);
          const Tensor stored = Storage::make(narrow->lease(), 0, dtype, {count}, {1});
          return Storage::buffer(cast(stored, DType::Float32));
        }),
        origin_{narrow, dtype} {}

  const FileRange& range() const { return *range_; }
  std::size_t size() const { return size_; }

  std::shared_ptr<Buffer> lease() {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Buffer> leased = lease_.lock();
    if (!leased) {
      lease_ = leased = std::make_shared<LeasedBuffer>(size_, read_, origin_);
    }
    return leased;
  }

  bool is_leased() const {
    const std::scoped_lock lock(mutex_);
    return !lease_.expired();
  }

  void pin() {
    std::shared_ptr<Buffer> leased = lease();
    leased->address();
    const std::scoped_lock lock(mutex_);
    pinned_ = std::move(leased);
  }

 private:
  std::shared_ptr<FileRange> range_;
  std::size_t size_;
  Reader read_;
  NarrowOrigin origin_;
  mutable std::mutex mutex_;
  std::weak_ptr<Buffer> lease_;
  std::shared_ptr<Buffer> pinned_;
};

/// It holds a lease for those who read it directly, as passes do.
class FileBuffer final : public Buffer {
 public:
  explicit FileBuffer(std::shared_ptr<Lender> lender)
      : Buffer(lender->size()), lender_(std::move(lender)) {}

  static FileBuffer* of(const std::shared_ptr<Buffer>& buffer) {
    return buffer && buffer->is_lazy() ? dynamic_cast<FileBuffer*>(buffer.get()) : nullptr;
  }

  const std::shared_ptr<Lender>& lender() const { return lender_; }
  bool is_owned() const override { return false; }

  void let_go() {
    const std::scoped_lock lock(mutex_);
    own_lease_.reset();
  }

  /// Null if the same bits have been widened as another type already.
  std::shared_ptr<FileBuffer> widened(DType dtype) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<FileBuffer> wide = widened_.lock();
    if (!wide) {
      widened_ = wide = std::make_shared<FileBuffer>(std::make_shared<Lender>(lender_, dtype));
      widened_from_ = dtype;
    }
    return widened_from_ == dtype ? wide : nullptr;
  }

  /// See `read_if_leased`.
  void settle() {
    let_go();
    // Some errors are caught on the way, such as those of a branch that may never be taken.
    if (lender_->is_leased() || lender_->range().has_failed()) {
      lender_->lease()->address();
    }
    std::unique_lock lock(mutex_);
    if (const std::shared_ptr<FileBuffer> wide = widened_.lock()) {
      lock.unlock();
      wide->settle();
    }
  }

 private:
  void* fetch() const override {
    const std::scoped_lock lock(mutex_);
    own_lease_ = own_lease_ ? own_lease_ : lender_->lease();
    return own_lease_->address();
  }

  std::shared_ptr<Lender> lender_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Buffer> own_lease_;
  std::weak_ptr<FileBuffer> widened_;
  DType widened_from_ = DType::Undefined;
};

Tensor over_buffer(const Tensor& tensor, std::shared_ptr<Buffer> buffer) {
  return Storage::make(std::move(buffer), Storage::offset(tensor), tensor.dtype(), tensor.shape(),
                       tensor.strides());
}

}  // namespace

std::shared_ptr<Buffer> file_buffer(std::shared_ptr<const InputFile> file, std::size_t offset,
                                    std::size_t size) {
  return std::make_shared<FileBuffer>(
      std::make_shared<Lender>(std::make_shared<FileRange>(std::move(file), offset, size)));
}

std::shared_ptr<Buffer> lease(const std::shared_ptr<Buffer>& buffer) {
  FileBuffer* in_file = FileBuffer::of(buffer);
  if (in_file == nullptr) {
    return buffer;
  }
  std::shared_ptr<Buffer> leased = in_file->lender()->lease();
  in_file->let_go();
  return leased;
}

Tensor lease(const Tensor& tensor) {
  return over_buffer(tensor, lease(Storage::buffer(tensor)));
}

Tensor with_own_buffer(const Tensor& tensor) {
  const FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor));
  return in_file == nullptr ? tensor
                            : over_buffer(tensor, std::make_shared<FileBuffer>(in_file->lender()));
}

std::optional<Tensor> widened_when_read(const Tensor& tensor) {
  FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor));
  std::shared_ptr<Buffer> wide = in_file != nullptr ? in_file->widened(tensor.dtype()) : nullptr;
  if (!wide) {
    return std::nullopt;
  }
  return Storage::make(std::move(wide), Storage::offset(tensor), DType::Float32, tensor.shape(),
                       tensor.strides());
}

Tensor before_widening(const Tensor& tensor) {
  const Buffer* buffer = Storage::buffer(tensor).get();
  const auto* leased =
      buffer != nullptr && buffer->is_lazy() ? dynamic_cast<const LeasedBuffer*>(buffer) : nullptr;
  if (leased == nullptr || !leased->origin().lender || tensor.dtype() != DType::Float32) {
    return tensor;
  }
  return Storage::make(leased->origin().lender->lease(), Storage::offset(tensor),
                       leased->origin().dtype, tensor.shape(), tensor.strides());
}

void pin(const Tensor& tensor) {
  if (const FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor))) {
    in_file->lender()->pin();
  }
}

void keep_readable(std::span<const Tensor> tensors) {
  constexpr std::size_t always_pinned = std::size_t{16} << 20;
  std::map<const InputFile*, std::size_t> bytes_in;
  std::size_t total = 0;
  for (const Tensor& tensor : tensors) {
    if (const FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor))) {
      bytes_in[&in_file->lender()->range().file()] += in_file->size();
      total += in_file->size();
    }
  }
  for (const auto& [file, bytes] : bytes_in) {
    if (total > always_pinned && bytes > file->size() / 4) {
      file->try_to_make_private();
    }
  }
  for (const Tensor& tensor : tensors) {
    const FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor));
    if (in_file != nullptr && !in_file->lender()->range().file().is_private()) {
      in_file->lender()->pin();
    }
  }
}

void read_if_leased(const Tensor& tensor) {
  if (FileBuffer* in_file = FileBuffer::of(Storage::buffer(tensor))) {
    in_file->settle();
  }
}

}  // namespace offramp
