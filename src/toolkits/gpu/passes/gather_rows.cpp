#include <algorithm>
#include <map>
#include <numeric>

#include "ir/ops/concat.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/views.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/passes/move_views.hpp"

namespace offramp::gpu {
namespace {

using ir::ValueId;

/// A shorter row is no vector.
constexpr std::int64_t least_row = 8;
constexpr std::size_t most_moves = 32;

bool moves_elements(const ir::Op& op) {
  return op.is<ir::Reshape>() || op.is<ir::Transpose>() || op.is<ir::Slice>() ||
         op.is<ir::Concat>();
}

/// Works out which row of one source each row of a value shows, where only moves lie between them.
class RowTracer {
 public:
  explicit RowTracer(const ir::Graph& graph) : graph_(&graph) {}

  /// In the value's shape, with the last axis counted in rows. None unless rows stay whole.
  std::optional<Tensor> trace(ValueId value) {
    if (const auto known = traced_.find(value); known != traced_.end()) {
      return known->second;
    }
    const std::optional<Shape> shape = constants_of(graph_->type(value).shape);
    if (!shape || shape->empty() || element_count(*shape) == 0 || ++moves_ > most_moves) {
      return std::nullopt;
    }
    const bool is_moved = graph_->producer(value) != ir::NodeId::None &&
                          moves_elements(graph_->producing_node(value).op);
    return traced_[value] =
               is_moved ? follow(graph_->producing_node(value), *shape) : start_at(value, *shape);
  }

  ValueId source = ValueId::None;
  std::int64_t row = 0;
  bool has_concat = false;

 private:
  std::optional<Tensor> start_at(ValueId value, Shape shape) {
    if (source != ValueId::None || shape.back() < least_row || element_count(shape) > INT32_MAX) {
      return std::nullopt;
    }
    source = value;
    row = std::exchange(shape.back(), 1);
    Tensor rows = uninitialized(DType::Int32, shape);
    std::iota(rows.data<std::int32_t>().begin(), rows.data<std::int32_t>().end(), 0);
    return rows;
  }

  std::optional<Tensor> follow(const ir::Node& node, Shape shape) {
    std::vector<Tensor> parts;
    for (const ValueId input : node.inputs) {
      const std::optional<Tensor> part = trace(input);
      if (!part) {
        return std::nullopt;
      }
      parts.push_back(*part);
    }
    if (shape.back() % row != 0) {
      return std::nullopt;
    }
    shape.back() /= row;
    if (const auto* transpose = node.op.as<ir::Transpose>()) {
      const bool keeps_rows = transpose->order.back() == std::ssize(shape) - 1;
      return keeps_rows ? std::optional(transposed_view(parts[0], transpose->order)) : std::nullopt;
    }
    if (const auto* slice = node.op.as<ir::Slice>()) {
      return sliced(parts[0], *slice, shape);
    }
    const auto* concat = node.op.as<ir::Concat>();
    return concat != nullptr ? concatenated(parts, concat->axis, shape) : parts[0].reshaped(shape);
  }

  std::optional<Tensor> sliced(const Tensor& whole, const ir::Slice& slice, Shape shape) const {
    std::optional<Shape> starts = constants_of(slice.starts);
    if (!starts || starts->back() % row != 0 || slice.steps.back() != 1) {
      return std::nullopt;
    }
    starts->back() /= row;
    Strides strides = whole.strides();
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      offset += (*starts)[axis] * strides[axis];
      strides[axis] *= shape[axis] > 1 ? slice.steps[axis] : 1;
    }
    return strided_view(whole, offset, std::move(shape), std::move(strides));
  }

  Tensor concatenated(const std::vector<Tensor>& parts, int axis, const Shape& shape) {
    has_concat = true;
    Tensor whole = uninitialized(DType::Int32, shape);
    std::int64_t start = 0;
    for (const Tensor& part : parts) {
      copy_elements(part, narrowed_view(whole, axis, start, part.shape()[axis]));
      start += part.shape()[axis];
    }
    return whole;
  }

  const ir::Graph* graph_;
  std::map<ValueId, std::optional<Tensor>> traced_;
  std::size_t moves_ = 0;
};

}  // namespace

ir::Patch gather_rows(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto moves_on = [&](ir::NodeId user) { return moves_elements(graph.node(user).op); };
  if (!moves_elements(node.op) || std::ranges::any_of(graph.uses(node.output()), moves_on)) {
    return std::nullopt;
  }
  RowTracer tracer(graph);
  const std::optional<Tensor> rows = tracer.trace(node.output());
  if (!rows || !tracer.has_concat) {
    return std::nullopt;
  }
  Shape shape = rows->shape();
  if (shape.back() == 1) {
    shape.pop_back();
  }
  const Dims result = builder.shape(node.output());
  const std::int64_t count = product(builder.shape(tracer.source)).value() / tracer.row;
  const ValueId table = builder.reshape(tracer.source, {count, tracer.row});
  const ValueId indices = builder.constant(rows->reshaped(shape).contiguous());
  return ir::ValueIds{builder.reshape(builder.add(ir::Gather{0}, {table, indices}), result)};
}

}  // namespace offramp::gpu
