#include "backends/cuda/execution/queue.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "backends/cuda/execution/graph_capture.hpp"
#include "backends/cuda/execution/launches.hpp"
#include "backends/cuda/execution/stream.hpp"
#include "support/format.hpp"
#include "support/log.hpp"

namespace offramp::cuda {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

struct GraphRecording final : gpu::Recording {
  Owned<CUgraphExec> graph;
  /// Each failure doubles the runs until the next attempt.
  std::uint64_t runs = 0;
};

class Queue final : public Stream {
 public:
  explicit Queue(const Gpu& gpu)
      : Stream(gpu),
        dnn_(gpu.context(), handle()),
        start_(gpu.create_event(true)),
        end_(gpu.create_event(true)) {}

  void launch(const gpu::Batch& batch, std::unique_ptr<gpu::Recording>& recording) override {
    const ContextScope scope(gpu().context());
    auto* seen = static_cast<GraphRecording*>(recording.get());
    if (seen == nullptr) {
      recording = std::make_unique<GraphRecording>();
    } else if (!seen->graph && std::has_single_bit(++seen->runs)) {
      try {
        seen->graph = capture(batch);
      } catch (const DeviceError& error) {
        log(seen->runs == 1 ? LogLevel::Warning : LogLevel::Debug,
            fmt::format("running without a CUDA graph: {}", error.what()));
      }
    }
    seen != nullptr && seen->graph ? launch_graph(seen->graph) : launch_steps(batch, handle());
  }

  /// Steps overlap, and an event between two would keep them apart. So a step's time is what it
  /// adds to a graph of the steps before it, and the times add up to that of the whole.
  std::vector<double> time(const gpu::Batch& batch) override {
    const ContextScope scope(gpu().context());
    launch_steps(batch, handle());
    std::vector<double> seconds(batch.steps.size());
    double before = 0;
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      const Owned<CUgraphExec> graph = capture(batch.with(batch.steps.first(i + 1)));
      launch_graph(graph);  // The first launch also uploads the graph.
      double least = never;
      for (int round = 0; round < 3; ++round) {
        least = std::min(least, measure([&] { launch_graph(graph); }));
      }
      seconds[i] = std::max(least - before, 0.0);
      before = std::max(before, least);
    }
    return seconds;
  }

  std::vector<double> compare(const gpu::Batch& candidates) override {
    const ContextScope scope(gpu().context());
    std::vector<double> seconds(candidates.steps.size(), never);
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      seconds[i] =
          time_repeats(candidates.with(candidates.steps.subspan(i, 1)), std::ranges::min(seconds));
    }
    return seconds;
  }

  std::uint64_t identify(const Buffer& buffer) const override {
    return reinterpret_cast<std::uintptr_t>(buffer.address());
  }

 private:
  void launch_steps(const gpu::Batch& batch, CUstream stream) {
    const auto address_of = [](device::Region it) {
      return it.buffer != nullptr ? it.address() : nullptr;
    };
    const LaunchFrame frame{
        stream, &dnn_, [&](Location location) { return address_of(batch.resolve(location)); },
        address_of({batch.arguments->scratch.buffer,
                    batch.arguments->scratch.offset + batch.places->workspace_offset()})};
    dnn_.set_stream(stream);
    for (std::size_t i = 0; i < batch.steps.size(); ++i) {
      batch.step<Launches>(i).enqueue(frame, faults());
    }
    dnn_.set_stream(handle());  // Other queues record on the same stream.
  }

  /// Times a step as it will run: back to back in a graph. Gives up early if it cannot beat `best`.
  double time_repeats(const gpu::Batch& step, double best) {
    constexpr double launch_overhead = 50e-6;
    launch_steps(step, handle());
    const double rough = measure([&] { launch_steps(step, handle()); });
    if (rough > (2 * best) + launch_overhead) {
      return rough;
    }
    const int repeats = std::clamp(static_cast<int>(500e-6 / rough), 2, 16);
    const Owned<CUgraphExec> graph = capture(step, repeats);
    double fastest = never;
    for (int round = 0; round < 4; ++round) {
      launch_graph(graph);  // Keeps the GPU busy while the host enqueues what is timed.
      fastest = std::min(fastest, measure([&] { launch_graph(graph); }) / repeats);
    }
    return fastest;
  }

  double measure(const std::function<void()>& enqueue) {
    check(driver().cuEventRecord(start_.get(), handle()), "time a kernel");
    enqueue();
    check(driver().cuEventRecord(end_.get(), handle()), "time a kernel");
    check(driver().cuEventSynchronize(end_.get()), "finish its work");
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "time a kernel");
    return std::max(milliseconds, 1e-4F) / 1000.0;
  }

  Owned<CUgraphExec> capture(const gpu::Batch& batch, int repeats = 1) {
    return capture_graph(gpu(), handle(), [&](CUstream stream) {
      for (int i = 0; i < repeats; ++i) {
        launch_steps(batch, stream);
      }
    });
  }

  void launch_graph(const Owned<CUgraphExec>& graph) {
    check(driver().cuGraphLaunch(graph.get(), handle()), "launch a graph");
  }

  DnnHandle dnn_;
  Owned<CUevent> start_;
  Owned<CUevent> end_;
};

}  // namespace

std::unique_ptr<gpu::Queue> create_queue(const Gpu& gpu) {
  const ContextScope scope(gpu.context());
  return std::make_unique<Queue>(gpu);
}

}  // namespace offramp::cuda
