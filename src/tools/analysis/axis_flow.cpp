#include "tools/analysis/axis_flow.hpp"

#include <algorithm>
#include <numeric>

#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/determinant.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/forest.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/lookup.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/overlap_add.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pairwise_coupling.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/text.hpp"
#include "ir/ops/views.hpp"
#include "support/ranges.hpp"

namespace offramp {
namespace {

template <class... Ops>
bool is_any_of(const ir::Op& op) {
  return (op.is<Ops>() || ...);
}

/// The usual flows, for one node. All of its inputs are shaped tensors or absent.
class FlowShapes {
 public:
  FlowShapes(const ir::Graph& graph, const ir::Node& node)
      : rank_(graph.type(node.output()).rank()) {
    for (const ir::ValueId input : node.inputs) {
      const int rank = input == ir::ValueId::None ? 0 : graph.type(input).rank();
      all_mixed_.inputs.emplace_back(rank, AxisFlow::mixed);
    }
  }

  int rank() const { return rank_; }
  AxisFlow all_mixed() const { return all_mixed_; }

  /// The inputs line up with the output from the right, as in NumPy.
  template <class IsMixed>
  AxisFlow aligned_except(const IsMixed& is_mixed) const {
    AxisFlow flow = all_mixed_;
    for (std::vector<int>& axes : flow.inputs) {
      std::iota(axes.begin(), axes.end(), rank_ - static_cast<int>(axes.size()));
      std::ranges::replace_if(
          axes, [&](int axis) { return axis < 0 || is_mixed(axis); }, AxisFlow::mixed);
    }
    return flow;
  }
  AxisFlow aligned() const {
    return aligned_except([](int /*axis*/) { return false; });
  }
  AxisFlow mixing(int mixed) const {
    return aligned_except([&](int axis) { return axis == mixed; });
  }

  /// Only the first `count` axes of the first input are kept apart.
  AxisFlow leading(int count) const {
    AxisFlow flow = all_mixed_;
    std::iota(flow.inputs[0].begin(), flow.inputs[0].begin() + count, 0);
    return flow;
  }

 private:
  int rank_;
  AxisFlow all_mixed_;
};

AxisFlow without_broadcasting(AxisFlow flow) {
  flow.broadcasts = false;
  return flow;
}

std::optional<AxisFlow> flow_of_arithmetic(const ir::Op& op, const FlowShapes& flows) {
  using namespace ir;
  if (is_any_of<Unary, Binary, Select, Cast, Activation, StringConcat, ChangeCase, Find>(op)) {
    return flows.aligned();
  }
  if (is_any_of<Conv, ConvTranspose, Pool, GroupNorm, OverlapAdd, Forest, CountNgrams,
                PairwiseCoupling>(op)) {
    return flows.leading(1);
  }
  const auto* product = op.as<IntegerProduct>();
  if (product != nullptr && product->conv) {
    return flows.leading(1);
  }
  if (product != nullptr || op.is<MatMul>()) {
    AxisFlow flow = flows.aligned();
    flow.inputs[0].back() = AxisFlow::mixed;
    flow.inputs[1][flow.inputs[1].size() - 2] = AxisFlow::mixed;
    return flow;
  }
  if (op.is<Attention>()) {
    return flows.aligned_except([](int axis) { return axis > 0; });
  }
  if (op.is<Det>()) {
    return flows.leading(flows.rank());
  }
  return op.is<Fourier>() ? std::optional(flows.leading(flows.rank() - 2)) : std::nullopt;
}

template <class T>
std::optional<AxisFlow> flow_along_axis(const ir::Op& op, const FlowShapes& flows) {
  return op.is<T>() ? std::optional(flows.mixing(op.as<T>()->axis)) : std::nullopt;
}

std::optional<AxisFlow> flow_of_reduction(const ir::Op& op, const FlowShapes& flows) {
  if (const auto* reduce = op.as<ir::Reduce>()) {
    return flows.aligned_except([&](int axis) { return contains(reduce->axes, axis); });
  }
  const auto* norm = op.as<ir::Norm>();
  if (norm == nullptr) {
    return std::nullopt;
  }
  return flows.aligned_except([&](int axis) { return axis >= norm->first_axis; });
}

template <class T>
std::optional<AxisFlow> flow_of_quantization(const ir::Op& op, const FlowShapes& flows) {
  const T* steps = op.as<T>();
  if (steps == nullptr) {
    return std::nullopt;
  }
  if (steps->block_size > 0) {
    return flows.mixing(steps->axis);
  }
  AxisFlow flow = flows.aligned();
  for (std::size_t i = 1; i < flow.inputs.size(); ++i) {
    if (flow.inputs[i].size() == 1) {
      flow.inputs[i] = {steps->axis};
    }
  }
  return flow;
}

bool resamples(const ir::Resize& resize, int axis) {
  const bool crops = resize.coordinates == ir::CoordinateMode::TfCropAndResize &&
                     (resize.region[axis] != 0 || resize.region[axis + resize.sizes.size()] != 1);
  return crops || (resize.scales[axis] != 0 && resize.scales[axis] != 1);
}

std::optional<AxisFlow> flow_of_movement(const ir::Op& op, const FlowShapes& flows) {
  if (op.is<ir::Broadcast>()) {
    return flows.aligned();
  }
  if (op.is<ir::BitCast>()) {
    return flows.mixing(flows.rank() - 1);
  }
  if (const auto* transpose = op.as<ir::Transpose>()) {
    AxisFlow flow = flows.all_mixed();
    for (int axis = 0; axis < flows.rank(); ++axis) {
      flow.inputs[0][transpose->order[axis]] = axis;
    }
    return flow;
  }
  if (const auto* slice = op.as<ir::Slice>()) {
    return flows.aligned_except(
        [&](int axis) { return slice->starts[axis] != 0 || slice->steps[axis] != 1; });
  }
  if (const auto* pad = op.as<ir::Pad>()) {
    return flows.aligned_except(
        [&](int axis) { return pad->before[axis] != 0 || pad->after[axis] != 0; });
  }
  if (const auto* resize = op.as<ir::Resize>()) {
    return flows.aligned_except([&](int axis) { return resamples(*resize, axis); });
  }
  const auto* concat = op.as<ir::Concat>();
  return concat == nullptr ? std::nullopt
                           : std::optional(without_broadcasting(flows.mixing(concat->axis)));
}

std::optional<AxisFlow> flow_of_indexing(const ir::Op& op, const FlowShapes& flows) {
  if (const auto* gather = op.as<ir::Gather>()) {
    AxisFlow flow = flows.leading(gather->axis);
    std::vector<int>& data = flow.inputs[0];
    std::vector<int>& indices = flow.inputs[1];
    std::iota(indices.begin(), indices.end(), gather->axis);
    std::iota(data.begin() + gather->axis + 1, data.end(),
              gather->axis + static_cast<int>(indices.size()));
    return flow;
  }
  if (const auto* gather = op.as<ir::GatherElements>()) {
    AxisFlow flow = without_broadcasting(flows.aligned());
    flow.inputs[0][gather->axis] = AxisFlow::mixed;
    return flow;
  }
  if (const auto* gather = op.as<ir::GatherNd>()) {
    AxisFlow flow = without_broadcasting(flows.leading(gather->batch_dims));
    std::vector<int>& data = flow.inputs[0];
    std::vector<int>& indices = flow.inputs[1];
    const int first_sliced = static_cast<int>(indices.size()) - 1;
    std::iota(indices.begin(), indices.end() - 1, 0);
    std::iota(data.end() - (flows.rank() - first_sliced), data.end(), first_sliced);
    return flow;
  }
  const auto* scatter = op.as<ir::ScatterElements>();
  return scatter == nullptr ? std::nullopt
                            : std::optional(without_broadcasting(flows.mixing(scatter->axis)));
}

}  // namespace

std::optional<AxisFlow> axis_flow(const ir::Graph& graph, const ir::Node& node) {
  const auto is_shaped = [&](ir::ValueId value) {
    return value == ir::ValueId::None || graph.type(value).is_shaped_tensor();
  };
  if (node.outputs.size() != 1 || !is_shaped(node.output()) ||
      !std::ranges::all_of(node.inputs, is_shaped)) {
    return std::nullopt;
  }
  const FlowShapes flows(graph, node);
  for (const auto rule :
       {flow_of_arithmetic, flow_of_movement, flow_of_reduction, flow_of_indexing,
        flow_along_axis<ir::Softmax>, flow_along_axis<ir::ArgReduce>, flow_along_axis<ir::ArgTop>,
        flow_along_axis<ir::Cumulative>, flow_of_quantization<ir::Quantize>,
        flow_of_quantization<ir::Dequantize>}) {
    if (std::optional<AxisFlow> flow = rule(node.op, flows)) {
      return flow;
    }
  }
  return std::nullopt;
}

}  // namespace offramp
