#include "backends/halide/execution/kernel.hpp"

#include <algorithm>
#include <chrono>

#include "backends/halide/execution/jit.hpp"
#include "backends/halide/execution/memory.hpp"
#include "platform/parallel.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"

namespace offramp::halide {
namespace {

/// Bools and 16-bit floats are stored as unsigned integers.
halide_type_t stored_type(DType dtype) {
  const bool is_real = is_float(dtype) && gpu::arithmetic_type(dtype) == dtype;
  return {is_real                    ? halide_type_float
          : is_signed_integer(dtype) ? halide_type_int
                                     : halide_type_uint,
          static_cast<std::uint8_t>(8 * element_size(dtype))};
}

struct Call {
  device::StepInfo info;
  /// The store last.
  std::vector<gpu::Access> accesses;
  std::optional<int> fault_site;
  std::shared_ptr<const Pipeline> pipeline = {};
};

/// Room for the arguments of any of a kernel's calls.
struct Frame final : device::KernelState {
  Frame(std::size_t accesses, std::size_t rank)
      : buffers(accesses + 1), offsets(accesses), extents(accesses + rank) {
    arguments.reserve((2 * accesses) + 2);
  }

  std::vector<halide_buffer_t> buffers;
  std::vector<std::int32_t> offsets;
  /// One for each buffer, and spares: on a CPU, a pipeline may read more, and ignores them.
  std::vector<halide_dimension_t> extents;
  std::vector<void*> arguments;
};

class Kernel final : public device::Kernel {
 public:
  Kernel(Plan plan, const ScheduleOverrides& overrides, const Machine& machine)
      : set_threads_(OFFRAMP_HALIDE_RUNTIME(halide_set_num_threads)), threads_(machine.threads) {
    std::vector<Schedule> schedules;
    std::map<std::string, std::vector<std::size_t>> alike;
    for (const Step& step : plan.steps) {
      const Schedule& schedule = schedules.emplace_back(
          overrides.apply(default_schedule(step.kernel, machine), step.sources));
      alike[Pipeline::name_of(step.kernel, schedule, machine)].push_back(calls_.size());
      add_call(step, schedule);
    }
    run_in_parallel(alike.size(), [&](std::size_t i) {
      const std::vector<std::size_t>& users = std::next(alike.begin(), i)->second;
      const auto pipeline = std::make_shared<const Pipeline>(plan.steps[users[0]].kernel,
                                                             schedules[users[0]], machine);
      for (const std::size_t user : users) {
        calls_[user].pipeline = pipeline;
      }
    });
    places_ = std::move(static_cast<gpu::Places&>(plan));
  }

  std::size_t scratch_bytes() const override { return places_.layout.scratch_bytes(); }

  std::vector<device::StepInfo> steps() const override {
    std::vector<device::StepInfo> infos(calls_.size());
    std::ranges::transform(calls_, infos.begin(), &Call::info);
    return infos;
  }

  /// Halide's runtime shows no clock of the device, so a step is timed around a wait for it.
  void enqueue(device::Stream& base, const device::Arguments& arguments,
               std::unique_ptr<device::KernelState>& state) const override {
    using Clock = std::chrono::steady_clock;
    auto& stream = static_cast<Stream&>(base);
    if (!state) {
      state = std::make_unique<Frame>(most_accesses_, most_axes_);
    }
    set_threads_(threads_);
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      const Clock::time_point start = Clock::now();
      run(calls_[i], stream, arguments, static_cast<Frame&>(*state));
      if (!arguments.step_seconds.empty()) {
        stream.finish();
        arguments.step_seconds[i] = std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
  }

 private:
  void add_call(const Step& step, const Schedule& schedule) {
    Call& call = calls_.emplace_back(Call{
        {fmt::format("{} ({})", step.name, schedule), step.sources}, step.kernel.accesses(), {}});
    std::ranges::stable_partition(call.accesses,
                                  [](const gpu::Access& it) { return !it.is_store; });
    if (step.kernel.checks_data()) {
      call.fault_site = gpu::fault_site(step.name, step.sources);
    }
    most_accesses_ = std::max(most_accesses_, call.accesses.size());
    most_axes_ = std::max(most_axes_, stored_axes(step.kernel).size());
  }

  void run(const Call& call, Stream& stream, const device::Arguments& arguments,
           Frame& frame) const {
    const auto buffer = [&](std::size_t i, device::Region region, DType dtype) {
      const std::size_t bytes = region.buffer != nullptr ? region.buffer->size() : 0;
      frame.extents[i] = {0, static_cast<std::int32_t>(bytes / element_size(dtype)), 1};
      frame.buffers[i] = {};
      frame.buffers[i].type = stored_type(dtype);
      frame.buffers[i].dimensions = 1;
      frame.buffers[i].dim = &frame.extents[i];
      return point_at(frame.buffers[i], region);
    };
    const std::size_t count = call.accesses.size();
    frame.arguments.clear();
    for (std::size_t i = 0; i < count; ++i) {
      const gpu::Access& access = call.accesses[i];
      frame.offsets[i] = static_cast<std::int32_t>(
          buffer(i, places_.resolve(access.location, arguments), access.dtype) /
          element_size(access.dtype));
      if (!access.is_store) {
        frame.arguments.push_back(&frame.buffers[i]);
      }
      frame.arguments.push_back(&frame.offsets[i]);
    }
    std::int32_t site = call.fault_site.value_or(0);
    frame.arguments.insert(frame.arguments.end(), {&site, &frame.buffers[count - 1]});
    if (call.fault_site) {
      buffer(count, stream.faults(), DType::Int64);
      frame.arguments.push_back(&frame.buffers[count]);
    }
    call.pipeline->run(frame.arguments.data());
  }

  gpu::Places places_;
  std::vector<Call> calls_;
  std::size_t most_accesses_ = 0;
  /// Every output has at least three.
  std::size_t most_axes_ = 3;
  int (*set_threads_)(int);
  int threads_;
};

}  // namespace

std::unique_ptr<device::Kernel> make_kernel(Plan plan, const ScheduleOverrides& overrides,
                                            const Machine& machine) {
  return std::make_unique<Kernel>(std::move(plan), overrides, machine);
}

}  // namespace offramp::halide
