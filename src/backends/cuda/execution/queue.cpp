#include "backends/cuda/execution/queue.hpp"

#include <algorithm>
#include <bit>
#include <limits>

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
        seen->graph = capture([&] { launch_steps(batch); });
      } catch (const DeviceError& error) {
        log(seen->runs == 1 ? LogLevel::Warning : LogLevel::Debug,
            fmt::format("running without a CUDA graph: {}", error.what()));
      }
    }
    seen != nullptr && seen->graph ? launch_graph(seen->graph) : launch_steps(batch);
  }

  /// Steps overlap, and an event between two would keep them apart. So a step's time is what it
  /// adds to a graph of the steps before it, and the times add up to that of the whole.
  std::vector<double> time(const gpu::Batch& batch) override {
    const ContextScope scope(gpu().context());
    launch_steps(batch);
    std::vector<double> seconds(batch.steps.size());
    double before = 0;
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      const Owned<CUgraphExec> graph =
          capture([&] { launch_steps(batch.with(batch.steps.first(i + 1))); });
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
  void launch_steps(const gpu::Batch& batch) {
    const auto address_of = [](device::Region it) {
      return it.buffer != nullptr ? it.address() : nullptr;
    };
    const LaunchFrame frame{
        handle(), &dnn_, [&](Location location) { return address_of(batch.resolve(location)); },
        address_of({batch.arguments->scratch.buffer,
                    batch.arguments->scratch.offset + batch.places->workspace_offset()})};
    for (std::size_t i = 0; i < batch.steps.size(); ++i) {
      batch.step<Launches>(i).enqueue(frame, faults());
    }
  }

  /// Times a step as it will run: back to back in a graph. Gives up early if it cannot beat `best`.
  double time_repeats(const gpu::Batch& step, double best) {
    constexpr double launch_overhead = 50e-6;
    launch_steps(step);
    const double rough = measure([&] { launch_steps(step); });
    if (rough > (2 * best) + launch_overhead) {
      return rough;
    }
    const int repeats = std::clamp(static_cast<int>(500e-6 / rough), 2, 16);
    const Owned<CUgraphExec> graph = capture([&] {
      for (int i = 0; i < repeats; ++i) {
        launch_steps(step);
      }
    });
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

  /// Records what `enqueue` does instead of running it. Other threads are free to use CUDA
  /// meanwhile, but one that waits for the whole device spoils the recording.
  Owned<CUgraphExec> capture(const std::function<void()>& enqueue) {
    for (int attempts_left = 8; attempts_left > 0; --attempts_left) {
      if (Owned<CUgraphExec> graph = try_capture(enqueue)) {
        return graph;
      }
    }
    throw DeviceError("CUDA could not record a graph: other work kept interrupting it");
  }

  Owned<CUgraphExec> try_capture(const std::function<void()>& enqueue) {
    check(driver().cuStreamBeginCapture(handle(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
          "record a graph");
    std::exception_ptr error;
    try {
      enqueue();
    } catch (...) {
      error = std::current_exception();
    }
    CUgraph recorded = nullptr;
    const CUresult ended = driver().cuStreamEndCapture(handle(), &recorded);
    const Owned<CUgraph> graph(recorded, {gpu().context()});
    if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
      return nullptr;
    }
    if (error) {
      std::rethrow_exception(error);
    }
    check(ended, "record a graph");
    CUgraphExec ready = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&ready, graph.get(), 0), "prepare a graph");
    return {ready, {gpu().context()}};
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
