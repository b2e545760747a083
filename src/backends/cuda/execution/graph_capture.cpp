#include "backends/cuda/execution/graph_capture.hpp"

#include <map>
#include <mutex>
#include <vector>

#include "support/format.hpp"
#include "support/log.hpp"

// Another thread may wait for the whole device at any time, as torch.cuda.synchronize does. If a
// stream of the primary context is then being captured, the wait fails and spoils the capture, and
// driver 580 can crash in it. It does not see a capture in a green context, so that is tried first.

namespace offramp::cuda {
namespace {

using Enqueue = std::function<void(CUstream)>;

#if CUDA_VERSION >= 12050
struct GreenContexts {
  SharedLibrary library;

  OFFRAMP_LIBRARY_FUNCTION(cuDeviceGetDevResource);
  OFFRAMP_LIBRARY_FUNCTION(cuDevResourceGenerateDesc);
  OFFRAMP_LIBRARY_FUNCTION(cuGreenCtxCreate);
  OFFRAMP_LIBRARY_FUNCTION(cuGreenCtxStreamCreate);
};

/// In a green context that has all the GPU's multiprocessors. Both last as long as the process.
CUstream create_green_stream(const Gpu& gpu) {
  const GreenContexts api{driver().library};
  CUdevResource all{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  CUstream stream = nullptr;
  constexpr std::string_view action = "make a green context";
  check(api.cuDeviceGetDevResource(gpu.device(), &all, CU_DEV_RESOURCE_TYPE_SM), action);
  check(api.cuDevResourceGenerateDesc(&description, &all, 1), action);
  check(api.cuGreenCtxCreate(&context, description, gpu.device(), CU_GREEN_CTX_DEFAULT_STREAM),
        action);
  check(api.cuGreenCtxStreamCreate(&stream, context, CU_STREAM_NON_BLOCKING, 0), action);
  return stream;
}
#else
CUstream create_green_stream(const Gpu& /*gpu*/) {
  throw DeviceError("green contexts need the headers of CUDA 12.5");
}
#endif

/// A recorded kernel would otherwise run in the context of the stream that it was recorded on.
void move_kernels(CUgraph graph, CUcontext to) {
  constexpr std::string_view action = "record a graph";
  std::size_t count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &count), action);
  std::vector<CUgraphNode> nodes(count);
  check(count == 0 ? CUDA_SUCCESS : driver().cuGraphGetNodes(graph, nodes.data(), &count), action);
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    check(driver().cuGraphNodeGetType(node, &type), action);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      CUDA_KERNEL_NODE_PARAMS launch{};
      check(driver().cuGraphKernelNodeGetParams(node, &launch), action);
      launch.ctx = to;
      check(driver().cuGraphKernelNodeSetParams(node, &launch), action);
    }
  }
}

/// Null if another thread has spoiled it.
Owned<CUgraph> try_capture(const Gpu& gpu, CUstream stream, const Enqueue& enqueue) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        "record a graph");
  std::exception_ptr error;
  try {
    enqueue(stream);
  } catch (...) {
    error = std::current_exception();
  }
  CUgraph recorded = nullptr;
  const CUresult ended = driver().cuStreamEndCapture(stream, &recorded);
  Owned<CUgraph> graph(recorded, {gpu.context()});
  if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    return nullptr;
  }
  if (error) {
    std::rethrow_exception(error);
  }
  check(ended, "record a graph");
  return graph;
}

/// Null if the driver has no green contexts, or a library refuses their streams.
Owned<CUgraph> try_capture_unseen(const Gpu& gpu, const Enqueue& enqueue) {
  // One thread may use a green context at a time.
  static std::mutex mutex;
  static auto* const streams = new std::map<const Gpu*, CUstream>;
  const std::scoped_lock lock(mutex);
  try {
    const auto [entry, is_new] = streams->try_emplace(&gpu, nullptr);
    if (is_new) {
      entry->second = create_green_stream(gpu);
    }
    Owned<CUgraph> graph =
        entry->second != nullptr ? try_capture(gpu, entry->second, enqueue) : nullptr;
    if (graph) {
      move_kernels(graph.get(), gpu.context());
    }
    return graph;
  } catch (const DeviceError& error) {
    log(LogLevel::Debug, fmt::format("recording in the primary context: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream own, const Enqueue& enqueue) {
  Owned<CUgraph> graph = try_capture_unseen(gpu, enqueue);
  for (int attempts_left = 8; !graph && attempts_left > 0; --attempts_left) {
    graph = try_capture(gpu, own, enqueue);
  }
  if (!graph) {
    throw DeviceError("CUDA could not record a graph: other work kept interrupting it");
  }
  CUgraphExec ready = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&ready, graph.get(), 0), "prepare a graph");
  return {ready, {gpu.context()}};
}

}  // namespace offramp::cuda
