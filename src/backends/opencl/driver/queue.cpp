#include "backends/opencl/driver/queue.hpp"

#include <algorithm>
#include <utility>

#include "backends/opencl/driver/compiler.hpp"

namespace offramp::opencl {
namespace {

using device::Region;

cl_mem memory_of(Region region) {
  return region.buffer != nullptr ? static_cast<const Memory*>(region.buffer)->handle() : nullptr;
}

/// A kernel object of its own, with its arguments set.
class BoundKernel {
 public:
  explicit BoundKernel(const shader::Dispatch& dispatch) {
    const auto& function = static_cast<const Function&>(*dispatch.pipeline);
    kernel_ =
        create("prepare a kernel", clCreateKernel, function.program.get(), function.name.c_str());
    local_ = function.threads;
    global_ = function.threads * dispatch.workgroups;
    cl_uint position = 0;
    const auto pass = [&](std::size_t size, const void* value) {
      check(clSetKernelArg(kernel_.get(), position++, size, value), "prepare a kernel");
    };
    for (const Region& region : dispatch.buffers) {
      cl_mem memory = memory_of(region);
      const auto offset = static_cast<cl_long>(region.offset);
      pass(sizeof(cl_mem), static_cast<const void*>(&memory));
      pass(sizeof offset, &offset);
    }
    for (const cl_int scalar : dispatch.scalars) {
      pass(sizeof scalar, &scalar);
    }
  }

  Owned<cl_event> enqueue(cl_command_queue queue) const {
    cl_event event = nullptr;
    check(clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &global_, &local_, 0, nullptr,
                                 &event),
          "launch a kernel");
    return Owned<cl_event>(event);
  }

 private:
  Owned<cl_kernel> kernel_;
  std::size_t global_;
  std::size_t local_;
};

struct Kernels final : gpu::Recording {
  explicit Kernels(std::span<const shader::Dispatch> dispatches)
      : all(dispatches.begin(), dispatches.end()) {}

  std::vector<BoundKernel> all;
};

/// A kernel that failed shows in its event, and need not in what `clFinish` gives.
void finish(cl_command_queue queue, std::span<const Owned<cl_event>> kernels) {
  check(clFinish(queue), "finish its work");
  for (const Owned<cl_event>& event : kernels) {
    cl_int status = CL_COMPLETE;
    check(clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                         nullptr),
          "finish its work");
    check(std::min(status, CL_SUCCESS), "run a kernel");
  }
}

double seconds_of(cl_event event) {
  const auto moment = [&](cl_profiling_info which) {
    cl_ulong nanoseconds = 0;
    check(clGetEventProfilingInfo(event, which, sizeof nanoseconds, &nanoseconds, nullptr),
          "time kernels");
    return nanoseconds;
  };
  return static_cast<double>(moment(CL_PROFILING_COMMAND_END) -
                             moment(CL_PROFILING_COMMAND_START)) *
         1e-9;
}

class Queue final : public shader::Queue {
 public:
  Queue(std::shared_ptr<shader::Gpu> gpu, cl_context context, cl_device_id device)
      : shader::Queue(*gpu),
        gpu_(std::move(gpu)),
        context_(context),
        device_(device),
        queue_(new_queue(0)) {}

  ~Queue() override { clFinish(queue_.get()); }

  void upload(const std::byte* from, Region to, std::size_t bytes) override {
    if (bytes > 0) {
      check(clEnqueueWriteBuffer(queue_.get(), memory_of(to), CL_FALSE, to.offset, bytes, from, 0,
                                 nullptr, nullptr),
            "copy to the device");
    }
  }

  void download(Region from, std::byte* to, std::size_t bytes) override {
    if (bytes > 0) {
      check(clEnqueueReadBuffer(queue_.get(), memory_of(from), CL_FALSE, from.offset, bytes, to, 0,
                                nullptr, nullptr),
            "copy from the device");
    }
  }

  void copy(Region from, Region to, std::size_t bytes) override {
    if (bytes > 0) {
      check(clEnqueueCopyBuffer(queue_.get(), memory_of(from), memory_of(to), from.offset,
                                to.offset, bytes, 0, nullptr, nullptr),
            "copy on the device");
    }
  }

  std::unique_ptr<gpu::Recording> prepare(std::span<const shader::Dispatch> dispatches) override {
    return std::make_unique<Kernels>(dispatches);
  }

  void submit(const gpu::Recording& commands) override {
    for (const BoundKernel& kernel : static_cast<const Kernels&>(commands).all) {
      running_.push_back(kernel.enqueue(queue_.get()));
    }
    // A long Loop does not wait between its trips.
    if (constexpr std::size_t most_events = 1 << 14; running_.size() > most_events) {
      await(mark());
    }
  }

  /// Profiling slows a queue down, so it gets one of its own.
  std::vector<double> time_each(std::span<const shader::Dispatch> dispatches) override {
    await(mark());
    const Owned<cl_command_queue> profiled = new_queue(CL_QUEUE_PROFILING_ENABLE);
    const Kernels kernels(dispatches);
    std::vector<Owned<cl_event>> events;
    events.reserve(kernels.all.size());
    for (const BoundKernel& kernel : kernels.all) {
      events.push_back(kernel.enqueue(profiled.get()));
    }
    finish(profiled.get(), events);
    std::vector<double> seconds(events.size());
    for (std::size_t i = 0; i < events.size(); ++i) {
      seconds[i] = seconds_of(events[i].get());
    }
    return seconds;
  }

 private:
  Owned<cl_command_queue> new_queue(cl_command_queue_properties properties) const {
    return create("create a queue", clCreateCommandQueue, context_, device_, properties);
  }

  Event mark() override {
    check(clFlush(queue_.get()), "start its work");
    return ++marked_;
  }

  /// Waiting for everything needs no marker, and the core seldom asks for less.
  void await(Event /*event*/) override { finish(queue_.get(), std::exchange(running_, {})); }

  std::shared_ptr<shader::Gpu> gpu_;
  cl_context context_;
  cl_device_id device_;
  Owned<cl_command_queue> queue_;
  Event marked_ = 0;
  std::vector<Owned<cl_event>> running_;
};

}  // namespace

std::unique_ptr<shader::Queue> create_queue(std::shared_ptr<shader::Gpu> gpu, cl_context context,
                                            cl_device_id device) {
  return std::make_unique<Queue>(std::move(gpu), context, device);
}

}  // namespace offramp::opencl
