#include "tensor/buffer.hpp"

#include <cstdint>
#include <cstdlib>
#include <utility>

#include "platform/pages.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;
/// From this size on, glibc's malloc never reuses a block.
constexpr std::size_t never_reused = std::size_t{32} << 20;

[[noreturn]] void fail_to_allocate(std::size_t bytes) {
  fail<DeviceError>("out of host memory: could not allocate {} bytes", bytes);
}

/// Lies within a block that a smart pointer owns.
template <class Block>
class AlignedBuffer final : public Buffer {
 public:
  AlignedBuffer(const MemorySpace& space, Block block, void* address, std::size_t size)
      : Buffer(space, address, size), block_(std::move(block)) {}

 private:
  Block block_;
};

/// The first `bytes` from a multiple of `boundary` on, in a block of `bytes + boundary`.
template <class Block>
std::shared_ptr<Buffer> align_in(const MemorySpace& space, Block block, std::size_t boundary,
                                 std::size_t bytes) {
  void* address = block.get();
  std::size_t room = bytes + boundary;
  std::align(boundary, bytes, address, room);
  return std::make_shared<AlignedBuffer<Block>>(space, std::move(block), address, bytes);
}

// Aligned by hand: aligned_alloc splits blocks, so that malloc cannot reuse the memory of the last
// run's outputs and each run faults fresh pages in.
std::shared_ptr<Buffer> on_the_heap(const MemorySpace& space, std::size_t bytes) {
  const std::size_t room = bytes + cache_line;
  std::unique_ptr<void, decltype(&std::free)> block(room > bytes ? std::malloc(room) : nullptr,
                                                    &std::free);
  if (block == nullptr) {
    fail_to_allocate(bytes);
  }
  return align_in(space, std::move(block), cache_line, bytes);
}

// In a mapping of its own, because the advice outlives the buffer: on the heap, the kernel would go
// on filling in huge pages around whatever small things the application put there next.
std::shared_ptr<Buffer> on_huge_pages(const MemorySpace& space, std::size_t bytes) {
  if (!has_huge_pages) {
    return on_the_heap(space, bytes);
  }
  const std::size_t room = bytes + huge_page;
  Pages pages = room > bytes ? map_pages(room) : Pages();
  if (pages == nullptr) {
    fail_to_allocate(bytes);
  }
  auto buffer = align_in(space, std::move(pages), huge_page, bytes);
  prefer_huge_pages(buffer->address(), bytes / huge_page * huge_page);
  return buffer;
}

class HostMemory final : public MemorySpace {
 public:
  std::string_view name() const override { return "host"; }
  std::size_t alignment() const override { return cache_line; }
  bool is_host() const override { return true; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    return bytes < never_reused ? on_the_heap(*this, bytes) : on_huge_pages(*this, bytes);
  }
  std::shared_ptr<Buffer> allocate_lasting(std::size_t bytes) override {
    return bytes < huge_page ? on_the_heap(*this, bytes) : on_huge_pages(*this, bytes);
  }
};

}  // namespace

MemorySpace& host_memory() {
  // Never destroyed: tensors in static objects may outlive any destructor.
  static auto* const memory = new HostMemory;
  return *memory;
}

}  // namespace offramp
