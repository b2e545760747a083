#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "offramp/error.hpp"
#include "tensor/buffer.hpp"

// What a back end implements. Policy (placement, fallback, transfers, caching) is the core's.
//
//   Device      once per loaded model     accepts nodes, compiles partitions
//   Executable  once per partition        owns packed weights; shapes are still symbolic
//   Kernel      once per shape            owns algorithms and offsets
//   Stream      once per request in flight, with the KernelStates that belong to it
//
// The first three are shared by threads, so their const methods must be thread-safe. Each is
// destroyed before what made it, a KernelState before its Stream, and none while it has work
// queued.

namespace offramp::device {

/// A place in a buffer.
struct Region {
  const Buffer* buffer = nullptr;
  std::size_t offset = 0;

  /// For spaces whose buffer addresses are pointers.
  std::byte* address() const { return static_cast<std::byte*>(buffer->address()) + offset; }
};

/// An in-order queue of work on one device, used by one thread at a time, though not always the
/// same one. Its calls may return before the work is done.
class Stream {
 public:
  /// A point in the queue.
  using Event = std::uint64_t;

  virtual ~Stream() = default;

  /// The core leaves `from` unchanged until it has waited for a later event.
  virtual void upload(const std::byte* from, Region to, std::size_t bytes) = 0;
  /// `to` holds the bytes once a later event has been waited for.
  virtual void download(Region from, std::byte* to, std::size_t bytes) = 0;
  /// Within the device's memory. The regions do not overlap.
  virtual void copy(Region from, Region to, std::size_t bytes) = 0;

  virtual Event record() = 0;
  /// Blocks until the work before `event` is complete, then throws that work's first error, if any:
  /// a DeviceError, or an InputError for bad data. The stream is usable afterwards.
  virtual void wait(Event event) = 0;

  /// Makes later work wait for what a stream of the caller's has queued. Devices that override this
  /// also take the caller's own pointers, as the addresses of buffers in another space of the same
  /// name.
  virtual void follow(void* /*callers_stream*/) {
    throw InputError("this device takes and gives tensors in host memory only");
  }
};

/// For a device that works in host memory, and has done so when `Kernel::enqueue` returns.
class BlockingStream final : public Stream {
 public:
  void upload(const std::byte* from, Region to, std::size_t bytes) override {
    std::copy_n(from, bytes, to.address());
  }
  void download(Region from, std::byte* to, std::size_t bytes) override {
    std::copy_n(from.address(), bytes, to);
  }
  void copy(Region from, Region to, std::size_t bytes) override {
    download(from, to.address(), bytes);
  }
  Event record() override { return 0; }
  void wait(Event /*event*/) override {}
};

/// One launch or library call inside a kernel, for reports.
struct StepInfo {
  /// Such as "conv 3x3 winograd".
  std::string kernel;
  ir::Sources sources;
};

/// The tensors of one call, in the order of the partition's ports: dense, row-major, of the model's
/// own types, aligned at least for their elements, and not overlapping what is written, except as
/// `ir::CacheWrite` says. Regions in device memory usually stay the same from call to call, but
/// need not.
struct Arguments {
  std::span<const Region> inputs;
  std::span<const Region> outputs;
  /// `Kernel::scratch_bytes` of memory with arbitrary contents, aligned as its space aligns.
  Region scratch;
  /// If not empty, the call waits for its work and stores the time that each of its steps took.
  std::span<double> step_seconds = {};
};

/// What a kernel keeps for one stream between calls, such as recorded commands.
class KernelState {
 public:
  virtual ~KernelState() = default;
};

/// A partition at concrete shapes. Any of its tensors may be empty.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// The arena for inner values and workspaces. The core lends it for each call.
  virtual std::size_t scratch_bytes() const = 0;
  virtual std::vector<StepInfo> steps() const = 0;
  /// `state` starts null and belongs to this kernel on this stream. A warm call allocates nothing.
  virtual void enqueue(Stream& stream, const Arguments& arguments,
                       std::unique_ptr<KernelState>& state) const = 0;
};

/// Thrown by `compile`, `wait_until_ready` or `specialise` when the device cannot build code for
/// what it accepted. The core finds the nodes at fault and moves them to the next device.
class CompileError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

class Executable {
 public:
  virtual ~Executable() = default;

  /// For compilers that work in the background: the core starts every partition, then awaits each.
  virtual void wait_until_ready() {}
  /// All guards hold for `bindings`. Never repacks weights.
  virtual std::unique_ptr<Kernel> specialise(const Bindings& bindings) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// As the user would write it, such as "cuda" or "cuda:1".
  virtual std::string name() const = 0;
  /// The hardware, and the precision in which it will compute.
  virtual std::string description() const = 0;
  /// Devices whose memories have one name, other than the host's, share a stream as well.
  virtual MemorySpace& memory() const { return host_memory(); }
  virtual std::unique_ptr<Stream> create_stream() const {
    return std::make_unique<BlockingStream>();
  }

  /// Why the device cannot run this node, in words for the user; nothing if it can, at any shape.
  /// Answer by trying the lowering itself. The core asks only about nodes over tensors of known
  /// rank, without strings, that define no symbols and own no graphs.
  virtual std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const = 0;

  /// Takes a compact graph of accepted nodes, to fuse and lay out as it likes. Outputs are
  /// distinct, and each is produced by a node. Inputs and outputs are plain (see `is_plain`).
  virtual std::unique_ptr<Executable> compile(ir::Graph partition) const = 0;

  struct Properties {
    /// Whether it is the host's own kernels: the device that `keep_on_cpu` means.
    bool is_cpu = false;
    /// Whether it has threads or locks of a driver's, which a fork would lose.
    bool uses_driver = true;
    /// Whether `specialise` may read the graph's constants, or fail and leave them to others.
    bool compiles_per_shape = true;
    /// Whether it has kernels for the ops of `ir/ops/kv_cache.hpp`, and for `ir::Rotary`.
    bool writes_caches_in_place = false;
  };
  virtual Properties properties() const { return {}; }

  /// Rough rates from which the core judges whether a small partition repays its transfers.
  struct Costs {
    double flops_per_second = 0;
    double transfer_bytes_per_second = 0;
    double round_trip_seconds = 0;
  };
  /// None keeps every partition on the device.
  virtual std::optional<Costs> costs() const { return std::nullopt; }
};

}  // namespace offramp::device
