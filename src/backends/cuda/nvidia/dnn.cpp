#include <algorithm>
#include <mutex>

#include "backends/cuda/nvidia/dnn_descriptor.hpp"
#include "backends/cuda/nvidia/driver.hpp"
#include "backends/cuda/nvidia/library_plan.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"

namespace offramp::cuda {
namespace {

/// A call as a cuDNN graph: the convolution, then the residual and the bias, which is the
/// order that its precompiled kernels fuse.
class OperationGraph {
 public:
  OperationGraph(const DnnCall& call, cudnnHandle_t handle)
      : call_(&call),
        pending_(int{call.epilogue.residual.has_value()} + int{call.epilogue.bias.has_value()}) {
    Descriptor value = convolve();
    if (call.epilogue.residual) {
      value = add(value, in_memory(call.out.shape, *call.epilogue.residual));
    }
    if (call.epilogue.bias) {
      Shape per_channel(call.out.shape.size(), 1);
      per_channel[1] = call.out.shape[1];
      add(value, in_memory(per_channel, *call.epilogue.bias));
    }
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
        .finalize();
  }

  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  /// The tensors in memory, and the numbers that the graph knows them by.
  std::vector<Location> locations;
  std::vector<std::int64_t> ids;

 private:
  Descriptor tensor(const Shape& shape, DType dtype, bool is_virtual) {
    const cudnnDataType_t type = dtype == DType::Float16    ? CUDNN_DATA_HALF
                                 : dtype == DType::BFloat16 ? CUDNN_DATA_BFLOAT16
                                                            : CUDNN_DATA_FLOAT;
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, gpu::vector_bytes)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES,
             dense_strides(shape, channels_last(static_cast<int>(shape.size()))))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  Descriptor in_memory(const Shape& shape, Location location) {
    Descriptor descriptor = tensor(shape, call_->x.dtype, false);
    locations.push_back(location);
    ids.push_back(last_id_);
    return descriptor;
  }

  /// Only the last operation writes to memory.
  Descriptor next_result() {
    const View& out = call_->out;
    return pending_-- == 0 ? in_memory(out.shape, out.location)
                           : tensor(out.shape, DType::Float32, true);
  }

  Descriptor window() const {
    const gpu::Window& it = call_->window;
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, it.rank())
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, it.pads_before)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, it.pads_after)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, it.dilations)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, it.strides)
        .finalize();
  }

  Descriptor convolve() {
    const Descriptor x = in_memory(call_->x.shape, call_->x.location);
    const Descriptor weights = in_memory(call_->weights.shape, call_->weights.location);
    Descriptor result = next_result();
    if (call_->transposed) {
      operations_.push_back(
          Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, x)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weights)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, result)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window())
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
              .finalize());
    } else {
      operations_.push_back(
          Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window())
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
              .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
              .finalize());
    }
    return result;
  }

  Descriptor add(const Descriptor& x, const Descriptor& addend) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finalize();
    Descriptor result = next_result();
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend);
    operations_.push_back(operation.finalize());
    return result;
  }

  const DnnCall* call_;
  /// The operations after the current one.
  int pending_;
  std::int64_t last_id_ = 0;
  std::vector<Descriptor> operations_;
};

/// Whether an engine keeps the precision that was asked for, and is quick to build.
bool is_acceptable(const Descriptor& config, const DnnCall& call) {
  const Descriptor engine =
      config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const bool is_exact = call.x.dtype == DType::Float32 && !call.tf32;
  const auto spoils = [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return is_exact;
      // These two spread a huge or NaN input over outputs that do not depend on it.
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return true;
      default: return false;
    }
  };
  constexpr std::size_t most_notes = 32;
  const auto notes = engine.values<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, most_notes);
  const auto habits = engine.values<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, most_notes);
  return std::ranges::none_of(notes, spoils) &&
         !contains(habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

std::vector<Descriptor> suggest_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr std::size_t most = 64;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristics.try_finalize()) {
    return {};
  }
  return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most);
}

class DnnPlan final : public LibraryPlan {
 public:
  DnnPlan(const Descriptor& plan, const OperationGraph& graph)
      : plan_(plan),
        locations_(graph.locations),
        ids_(graph.ids),
        workspace_bytes_(
            plan.values<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)
                .at(0)) {}

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const LaunchFrame& frame) const override {
    auto addresses = transformed<std::vector<void*>>(locations_, frame.address);
    Descriptor tensors(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    tensors.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
             static_cast<const void*>(addresses.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, frame.workspace)
        .finalize();
    const std::scoped_lock lock(mutex_);
    check(dnn().cudnnBackendExecute(frame.dnn->get(), plan_.get(), tensors.get()));
  }

 private:
  Descriptor plan_;
  std::vector<Location> locations_;
  std::vector<std::int64_t> ids_;
  std::size_t workspace_bytes_;
  /// cuDNN does not promise that two threads may enqueue one plan at once.
  mutable std::mutex mutex_;
};

LibraryPlans plan_graph(const DnnCall& call, cudnnHandle_t handle, std::size_t count) {
  const OperationGraph graph(call, handle);
  LibraryPlans plans;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : suggest_engines(graph.graph, mode)) {
      if (plans.size() == count || !is_acceptable(config, call)) {
        continue;
      }
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
      if (plan.try_finalize()) {
        auto ready = std::make_shared<DnnPlan>(plan, graph);
        // Some engines copy their tensors to another layout, which takes more than a fixed budget.
        const std::size_t copies =
            (call.x.size() + call.weights.size() + call.out.size()) * sizeof(float);
        if (ready->workspace_bytes() <= max_workspace_bytes + copies) {
          plans.push_back(std::move(ready));
        }
      }
    }
    if (!plans.empty()) {
      break;
    }
  }
  return plans;
}

}  // namespace

DnnHandle::~DnnHandle() {
  if (handle_ != nullptr) {
    const ContextScope scope(context_);
    dnn().cudnnDestroy(handle_);
  }
}

cudnnContext* DnnHandle::get() {
  if (handle_ == nullptr) {
    check(dnn().cudnnCreate(&handle_));
    check(dnn().cudnnSetStream(handle_, stream_));
  }
  return handle_;
}

void DnnHandle::set_stream(CUstream stream) {
  if (handle_ != nullptr && stream != stream_) {
    check(dnn().cudnnSetStream(handle_, stream));
  }
  stream_ = stream;
}

LibraryPlans plan_call(const DnnCall& call, DnnHandle& handle, std::size_t count) {
  try {
    return plan_graph(call, handle.get(), count);
  } catch (const DeviceError& error) {
    // cuDNN refuses some windows already while they are being described, and may not start at all.
    log(LogLevel::Debug, fmt::format("{} for {}", error.what(), signature(call)));
    return {};
  }
}

std::size_t dnn_version() {
  const std::size_t version = dnn().cudnnGetVersion();
  if (version < 90000) {
    fail<DeviceError>("cuDNN is too old: version 9 is needed, and {} was found", version);
  }
  return version;
}

}  // namespace offramp::cuda
