#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace offramp {

class Buffer;

/// Where bytes live. Devices that share a space exchange tensors without copying.
class MemorySpace {
 public:
  virtual ~MemorySpace() = default;
  virtual std::string_view name() const = 0;
  /// Uninitialised, and aligned to `alignment()`. Throws a DeviceError when memory runs out.
  /// The buffer keeps alive whatever it needs to free itself.
  virtual std::shared_ptr<Buffer> allocate(std::size_t bytes) = 0;
  /// Likewise, for what many runs use: weights and arenas. It may be slower to get and faster to
  /// use.
  virtual std::shared_ptr<Buffer> allocate_lasting(std::size_t bytes) { return allocate(bytes); }
  virtual std::size_t alignment() const = 0;
  /// Whether the CPU can read and write its buffers through `Buffer::address`.
  virtual bool is_host() const { return false; }
};

/// Ordinary memory, aligned to 64 bytes; lasting blocks from 2 MiB on, and all from 32 MiB on, ask
/// for huge pages.
MemorySpace& host_memory();

/// A block of memory. Subclasses own it.
class Buffer {
 public:
  Buffer(const MemorySpace& space, void* address, std::size_t size)
      : space_(&space), address_(address), size_(size) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  const MemorySpace& space() const { return *space_; }
  /// A pointer in host memory; in another space, whatever that space uses as a handle.
  void* address() const { return is_lazy_ ? fetch() : address_; }
  std::size_t size() const { return size_; }
  /// Whether `address` may have to read the bytes from a file first, and so may throw a ModelError.
  /// Such a buffer is aligned for every type.
  bool is_lazy() const { return is_lazy_; }

  /// Whether the memory is Offramp's own, so that a sole holder may be given it to write to.
  virtual bool is_owned() const { return true; }

 protected:
  /// A lazy buffer in host memory, which overrides `fetch`.
  explicit Buffer(std::size_t size) : space_(&host_memory()), size_(size), is_lazy_(true) {}

 private:
  virtual void* fetch() const { return address_; }

  const MemorySpace* space_;
  void* address_ = nullptr;
  std::size_t size_;
  bool is_lazy_ = false;
};

}  // namespace offramp
