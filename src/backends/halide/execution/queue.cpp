#include "backends/halide/execution/queue.hpp"

#include <algorithm>

#include "backends/halide/execution/jit.hpp"
#include "backends/halide/execution/memory.hpp"
#include "backends/halide/lowering/lower.hpp"
#include "platform/parallel.hpp"
#include "support/timing.hpp"
#include "tensor/dtype.hpp"

namespace offramp::halide {
namespace {

using device::Region;

/// Bools and 16-bit floats are stored as unsigned integers.
halide_type_t stored_type(DType dtype) {
  const bool is_real = is_float(dtype) && gpu::arithmetic_type(dtype) == dtype;
  return {is_real                    ? halide_type_float
          : is_signed_integer(dtype) ? halide_type_int
                                     : halide_type_uint,
          static_cast<std::uint8_t>(8 * element_size(dtype))};
}

struct Call final : gpu::CompiledStep {
  /// The store last.
  std::vector<gpu::Access> accesses;
  /// Every output has at least three.
  std::size_t axes = 3;
  std::optional<int> fault_site;
  std::shared_ptr<const Pipeline> pipeline;
};

class Queue final : public gpu::ReportingQueue {
 public:
  Queue(MemorySpace& memory, int threads)
      : ReportingQueue(memory),
        any_buffer_(memory.allocate(1)),
        set_threads_(OFFRAMP_HALIDE_RUNTIME(halide_set_num_threads)),
        threads_(threads) {}

  void upload(const std::byte* from, Region to, std::size_t bytes) override {
    copy_bytes(from, to, bytes);
  }
  void download(Region from, std::byte* to, std::size_t bytes) override {
    copy_bytes(from, to, bytes);
  }
  void copy(Region from, Region to, std::size_t bytes) override { copy_bytes(from, to, bytes); }

  void launch(const gpu::Batch& batch, std::unique_ptr<gpu::Recording>& /*recording*/) override {
    for (std::size_t i = 0; i < batch.steps.size(); ++i) {
      run(batch.step<Call>(i), batch);
    }
  }

  /// Halide's runtime shows no clock of the device, so a step is timed around a wait for it.
  std::vector<double> time(const gpu::Batch& batch) override {
    std::vector<double> seconds(batch.steps.size());
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      const Stopwatch stopwatch;
      run(batch.step<Call>(i), batch);
      finish_work(*any_buffer_);
      seconds[i] = stopwatch.seconds();
    }
    return seconds;
  }

  /// Nothing is recorded.
  std::uint64_t identify(const Buffer& /*buffer*/) const override { return 0; }

 private:
  Event mark() override { return 0; }
  void await(Event /*event*/) override { finish_work(*any_buffer_); }

  void run(const Call& call, const gpu::Batch& batch) {
    const std::size_t count = call.accesses.size();
    buffers_.assign(count + 1, {});
    offsets_.resize(count);
    extents_.resize(count + call.axes);
    arguments_.clear();
    const auto describe = [&](std::size_t i, Region region, DType dtype) {
      const std::size_t bytes = region.buffer != nullptr ? region.buffer->size() : 0;
      extents_[i] = {0, static_cast<std::int32_t>(bytes / element_size(dtype)), 1};
      buffers_[i].type = stored_type(dtype);
      buffers_[i].dimensions = 1;
      buffers_[i].dim = &extents_[i];
      return static_cast<std::int32_t>(point_at(buffers_[i], region) / element_size(dtype));
    };
    for (std::size_t i = 0; i < count; ++i) {
      const gpu::Access& access = call.accesses[i];
      offsets_[i] = describe(i, batch.resolve(access.location), access.dtype);
      if (!access.is_store) {
        arguments_.push_back(&buffers_[i]);
      }
      arguments_.push_back(&offsets_[i]);
    }
    std::int32_t site = call.fault_site.value_or(0);
    arguments_.insert(arguments_.end(), {&site, &buffers_[count - 1]});
    if (call.fault_site) {
      describe(count, faults(), DType::Int64);
      arguments_.push_back(&buffers_[count]);
    }
    set_threads_(threads_);
    call.pipeline->run(arguments_.data());
  }

  std::shared_ptr<Buffer> any_buffer_;
  int (*set_threads_)(int);
  int threads_;
  // The arguments of a call, kept for their storage.
  std::vector<halide_buffer_t> buffers_;
  std::vector<std::int32_t> offsets_;
  /// One for each buffer, and spares: on a CPU, a pipeline may read more, and ignores them.
  std::vector<halide_dimension_t> extents_;
  std::vector<void*> arguments_;
};

}  // namespace

std::vector<gpu::CompiledSteps> compile_calls(std::span<const gpu::StepCompiler::Request> requests,
                                              const Machine& machine) {
  std::vector<gpu::CompiledSteps> built;
  std::map<std::string, std::pair<ScheduledKernel, std::vector<Call*>>> alike;
  for (const auto& [step, route, algorithms, is_hurried, generated] : requests) {
    const auto& code = std::any_cast<const ScheduledKernel&>(generated);
    const auto call = std::make_shared<Call>();
    call->accesses = code.kernel.accesses();
    std::ranges::stable_partition(call->accesses,
                                  [](const gpu::Access& it) { return !it.is_store; });
    call->axes = std::max(call->axes, stored_axes(code.kernel).size());
    if (code.kernel.checks_data()) {
      call->fault_site = gpu::fault_site(step->name, step->sources);
    }
    auto& [first, users] = alike[Pipeline::name_of(code.kernel, code.schedule, machine)];
    first = code;
    users.push_back(call.get());
    built.push_back({call});
  }
  run_in_parallel(alike.size(), [&](std::size_t i) {
    const auto& [code, users] = std::next(alike.begin(), i)->second;
    const auto pipeline = std::make_shared<const Pipeline>(code.kernel, code.schedule, machine);
    for (Call* user : users) {
      user->pipeline = pipeline;
    }
  });
  return built;
}

std::unique_ptr<gpu::Queue> create_queue(MemorySpace& memory, int threads) {
  return std::make_unique<Queue>(memory, threads);
}

}  // namespace offramp::halide
