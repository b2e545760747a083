#include "backends/halide/execution/memory.hpp"

#include <HalideRuntimeOpenCL.h>

#include <cstring>

#include "backends/halide/execution/jit.hpp"
#include "support/fail.hpp"

namespace offramp::halide {
namespace {

using device::Region;

const halide_device_interface_t& opencl() {
  static const halide_device_interface_t* const found =
      OFFRAMP_HALIDE_RUNTIME(halide_opencl_device_interface)();
  return *found;
}

/// Bytes [first, first + count) of something, as Halide describes them.
struct ByteBuffer {
  ByteBuffer(std::size_t first, std::size_t count)
      : extent(static_cast<int>(first), static_cast<int>(count), 1) {
    buffer.type = halide_type_of<std::uint8_t>();
    buffer.dimensions = 1;
    buffer.dim = &extent;
  }
  ByteBuffer(const ByteBuffer&) = delete;

  halide_dimension_t extent;
  halide_buffer_t buffer = {};
};

class GpuBuffer final : public Buffer {
 public:
  GpuBuffer(const MemorySpace& space, std::size_t size)
      : Buffer(space, &bytes_.buffer, size), bytes_(0, std::max<std::size_t>(size, 1)) {
    check_runtime(opencl().device_malloc(nullptr, &bytes_.buffer, &opencl()),
                  fmt::format("allocate {} bytes", size));
  }
  ~GpuBuffer() override { opencl().device_free(nullptr, &bytes_.buffer); }

 private:
  ByteBuffer bytes_;
};

class GpuMemory final : public MemorySpace {
 public:
  std::string_view name() const override { return "halide"; }
  std::size_t alignment() const override { return 128; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    if (bytes > INT32_MAX) {
      fail<DeviceError>("Halide failed to allocate {} bytes: its largest buffer has {}", bytes,
                        INT32_MAX);
    }
    return std::make_shared<GpuBuffer>(*this, bytes);
  }
};

halide_buffer_t* handle_of(Region region) {
  return static_cast<halide_buffer_t*>(region.buffer->address());
}

/// Bytes of the host or of the GPU, counted from zero, as one side of a copy.
struct Side : ByteBuffer {
  Side(const Bytes& bytes, std::size_t count) : ByteBuffer(0, count) {
    const Region* region = std::get_if<Region>(&bytes);
    if (region != nullptr && !region->buffer->space().is_host()) {
      extent.min = static_cast<int>(region->offset);
      check_runtime(opencl().device_crop(nullptr, handle_of(*region), &buffer), "copy");
      extent.min = 0;
    } else {
      const std::byte* host = region != nullptr ? region->address() : std::get<0>(bytes);
      buffer.host = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(host));
    }
  }
  ~Side() {
    if (buffer.device != 0) {
      opencl().device_release_crop(nullptr, &buffer);
    }
  }
};

}  // namespace

MemorySpace& gpu_memory() {
  static auto* const memory = new GpuMemory;
  memory->allocate(1);
  return *memory;
}

std::size_t point_at(halide_buffer_t& buffer, Region region) {
  buffer.flags = 0;
  if (region.buffer == nullptr) {
    return 0;
  }
  if (region.buffer->space().is_host()) {
    buffer.host = reinterpret_cast<std::uint8_t*>(region.address());
    return 0;
  }
  buffer.device = handle_of(region)->device;
  buffer.device_interface = &opencl();
  return region.offset;
}

void copy_bytes(Bytes from, Bytes to, std::size_t count) {
  if (count == 0) {
    return;
  }
  Side source(from, count);
  Side target(to, count);
  if (source.buffer.device == 0 && target.buffer.device == 0) {
    std::memcpy(target.buffer.host, source.buffer.host, count);
  } else {
    check_runtime(opencl().buffer_copy(nullptr, &source.buffer, target.buffer.device_interface,
                                       &target.buffer),
                  "copy");
  }
}

void finish_work(const Buffer& buffer) {
  if (!buffer.space().is_host()) {
    check_runtime(opencl().device_sync(nullptr, handle_of({&buffer})), "finish its work");
  }
}

}  // namespace offramp::halide
