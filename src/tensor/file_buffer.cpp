#include "tensor/file_buffer.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/input_file.hpp"
#include "support/memory_limit.hpp"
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
  /// In pieces, each hashed while it is still in the processor's cache.
  Fingerprint read_into(char* to) const {
    constexpr std::size_t piece = std::size_t{256} << 10;
    std::string hashes;
    for (std::size_t done = 0; done < size_; done += piece) {
      const std::size_t bytes = std::min(piece, size_ - done);
      file_->read(offset_ + done, bytes, to + done);
      append_bytes(hashes, fingerprint({to + done, bytes}));
    }
    return fingerprint(hashes);
  }

  std::shared_ptr<const InputFile> file_;
  std::size_t offset_;
  std::size_t size_;
  std::mutex mutex_;
  std::optional<Fingerprint> expected_;
  std::atomic<bool> has_failed_ = false;
};

class LeasedBuffer final : public Buffer {
 public:
  explicit LeasedBuffer(std::shared_ptr<FileRange> range)
      : Buffer(range->size()), range_(std::move(range)) {}

  bool is_owned() const override { return false; }

 private:
  void* fetch() const override {
    if (bytes_ == nullptr) {
      const std::scoped_lock lock(mutex_);
      memory_ = memory_ ? memory_ : range_->read();
      bytes_ = memory_->address();
    }
    return bytes_;
  }

  std::shared_ptr<FileRange> range_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Buffer> memory_;
  mutable std::atomic<void*> bytes_ = nullptr;
};

/// Gives everyone the same lease on a range, so that its bytes are in memory at most once.
class Lender {
 public:
  explicit Lender(std::shared_ptr<FileRange> range) : range_(std::move(range)) {}

  const FileRange& range() const { return *range_; }

  std::shared_ptr<Buffer> lease() {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Buffer> leased = lease_.lock();
    if (!leased) {
      lease_ = leased = std::make_shared<LeasedBuffer>(range_);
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
  mutable std::mutex mutex_;
  std::weak_ptr<Buffer> lease_;
  std::shared_ptr<Buffer> pinned_;
};

/// It holds a lease for those who read it directly, as passes do.
class FileBuffer final : public Buffer {
 public:
  explicit FileBuffer(std::shared_ptr<Lender> lender)
      : Buffer(lender->range().size()), lender_(std::move(lender)) {}

  static FileBuffer* of(const std::shared_ptr<Buffer>& buffer) {
    return buffer && buffer->is_lazy() ? dynamic_cast<FileBuffer*>(buffer.get()) : nullptr;
  }

  const std::shared_ptr<Lender>& lender() const { return lender_; }
  bool is_owned() const override { return false; }

  void let_go() {
    const std::scoped_lock lock(mutex_);
    own_lease_.reset();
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
    in_file->let_go();
    // Some errors are caught on the way, such as those of a branch that may never be taken.
    if (Lender& lender = *in_file->lender(); lender.is_leased() || lender.range().has_failed()) {
      lender.lease()->address();
    }
  }
}

}  // namespace offramp
