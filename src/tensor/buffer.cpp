#include "tensor/buffer.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#include "support/fail.hpp"

namespace offramp {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

class HeapBuffer final : public Buffer {
 public:
  HeapBuffer(const MemorySpace& space, void* block, void* address, std::size_t size)
      : Buffer(space, address, size), block_(block) {}
  ~HeapBuffer() override { std::free(block_); }

 private:
  void* block_;
};

class HostMemory final : public MemorySpace {
 public:
  std::string_view name() const override { return "host"; }
  std::size_t alignment() const override { return cache_line; }
  bool is_host() const override { return true; }

  // Aligned by hand: aligned_alloc splits blocks, so that malloc cannot reuse the memory of the
  // last run's outputs and each run faults fresh pages in.
  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    const std::size_t boundary = bytes >= huge_page ? huge_page : cache_line;
    std::size_t room = bytes + boundary;
    std::unique_ptr<void, decltype(&std::free)> block(room > bytes ? std::malloc(room) : nullptr,
                                                      &std::free);
    if (block == nullptr) {
      fail<DeviceError>("out of host memory: could not allocate {} bytes", bytes);
    }
    void* address = block.get();
    std::align(boundary, bytes, address, room);
#ifdef MADV_HUGEPAGE
    if (boundary == huge_page) {
      madvise(address, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    }
#endif
    auto buffer = std::make_shared<HeapBuffer>(*this, block.get(), address, bytes);
    std::ignore = block.release();
    return buffer;
  }
};

}  // namespace

MemorySpace& host_memory() {
  // Never destroyed: tensors in static objects may outlive any destructor.
  static auto* const memory = new HostMemory;
  return *memory;
}

}  // namespace offramp
