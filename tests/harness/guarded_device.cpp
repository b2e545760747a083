#include "harness/guarded_device.hpp"

#include <algorithm>

#include "ir/ops/kv_cache.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::testing {
namespace {

using device::Region;
using device::Stream;
using Bytes = std::vector<std::byte>;

constexpr std::size_t guard_size = 1024;
constexpr std::byte poison{0xFF};

void write(Stream& stream, std::span<const std::byte> bytes, Region to) {
  if (to.buffer->space().is_host()) {
    std::copy(bytes.begin(), bytes.end(), to.address());
  } else if (!bytes.empty()) {
    stream.upload(bytes.data(), to, bytes.size());
    stream.wait(stream.record());
  }
}

Bytes read(Stream& stream, const Buffer& from) {
  Bytes bytes(from.size());
  if (from.space().is_host()) {
    std::copy_n(static_cast<const std::byte*>(from.address()), bytes.size(), bytes.begin());
  } else {
    stream.download({&from}, bytes.data(), bytes.size());
    stream.wait(stream.record());
  }
  return bytes;
}

class Kernel final : public device::Kernel {
 public:
  Kernel(std::unique_ptr<device::Kernel> inner, std::vector<std::size_t> output_sizes,
         std::vector<std::size_t> caches, MemorySpace& memory)
      : inner_(std::move(inner)),
        sizes_(std::move(output_sizes)),
        caches_(std::move(caches)),
        memory_(&memory) {
    sizes_.push_back(inner_->scratch_bytes());
  }

  std::size_t scratch_bytes() const override { return 0; }
  std::vector<device::StepInfo> steps() const override { return inner_->steps(); }

  void enqueue(Stream& stream, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override {
    if (!state) {
      state = std::make_unique<State>();
    }
    auto& own = static_cast<State&>(*state);
    std::vector<Region> regions;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      if (i == own.buffers.size()) {
        own.buffers.push_back(memory_->allocate(sizes_[i] + (2 * guard_size)));
      }
      write(stream, Bytes(own.buffers[i]->size(), poison), {own.buffers[i].get()});
      regions.push_back({own.buffers[i].get(), guard_size});
    }
    for (const std::size_t i : caches_) {
      stream.copy(arguments.outputs[i], regions[i], sizes_[i]);
    }
    const std::size_t output_count = arguments.outputs.size();
    inner_->enqueue(stream,
                    {arguments.inputs, std::span(regions).first(output_count), regions.back(),
                     arguments.step_seconds},
                    own.inner);
    stream.wait(stream.record());

    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const Bytes bytes = read(stream, *own.buffers[i]);
      const auto is_intact = [](std::byte value) { return value == poison; };
      if (!std::all_of(bytes.begin(), bytes.begin() + guard_size, is_intact) ||
          !std::all_of(bytes.begin() + guard_size + sizes_[i], bytes.end(), is_intact)) {
        fail<DeviceError>("a kernel wrote outside its {}", i < output_count ? "output" : "scratch");
      }
      if (i < output_count) {
        write(stream, std::span(bytes).subspan(guard_size, sizes_[i]), arguments.outputs[i]);
      }
    }
  }

 private:
  struct State final : device::KernelState {
    std::vector<std::shared_ptr<Buffer>> buffers;
    std::unique_ptr<device::KernelState> inner;
  };

  std::unique_ptr<device::Kernel> inner_;
  /// Of each output, then of the scratch.
  std::vector<std::size_t> sizes_;
  /// The outputs that are written in place.
  std::vector<std::size_t> caches_;
  MemorySpace* memory_;
};

class Executable final : public device::Executable {
 public:
  Executable(const device::Device& device, ir::Graph graph) : memory_(&device.memory()) {
    for (const ir::Port& output : graph.outputs()) {
      if (graph.produced_by<ir::CacheWrite>(output.value) != nullptr &&
          ir::writes_in_place(graph, graph.producing_node(output.value))) {
        caches_.push_back(outputs_.size());
      }
      outputs_.push_back(graph.type(output.value));
    }
    inner_ = device.compile(std::move(graph));
  }

  void wait_until_ready() override { inner_->wait_until_ready(); }

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    std::vector<std::size_t> sizes;
    for (const ir::Type& output : outputs_) {
      sizes.push_back(storage_size(output.dtype, bindings(product(output.shape))));
    }
    return std::make_unique<Kernel>(inner_->specialise(bindings), std::move(sizes), caches_,
                                    *memory_);
  }

 private:
  MemorySpace* memory_;
  ir::Types outputs_;
  std::vector<std::size_t> caches_;
  std::unique_ptr<device::Executable> inner_;
};

class Device final : public device::Device {
 public:
  explicit Device(std::shared_ptr<device::Device> inner) : inner_(std::move(inner)) {}

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  MemorySpace& memory() const override { return inner_->memory(); }
  std::unique_ptr<Stream> create_stream() const override { return inner_->create_stream(); }
  Properties properties() const override { return inner_->properties(); }
  std::optional<Costs> costs() const override { return inner_->costs(); }
  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return inner_->refusal(graph, node);
  }
  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return std::make_unique<Executable>(*inner_, std::move(partition));
  }

 private:
  std::shared_ptr<device::Device> inner_;
};

}  // namespace

std::shared_ptr<device::Device> guarded(std::shared_ptr<device::Device> device) {
  return device->name().starts_with("test") ? device : std::make_shared<Device>(std::move(device));
}

}  // namespace offramp::testing
