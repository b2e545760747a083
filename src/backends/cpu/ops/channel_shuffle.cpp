#include "backends/cpu/ops/channel_shuffle.hpp"

#include <cstring>

#include "backends/cpu/ops/lower_graph.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/views.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

void interleave_two(const float* a, const float* b, Index count, float* out) {
  using Quad = float __attribute__((vector_size(16)));
  Index i = 0;
  for (; i + 4 <= count; i += 4) {
    Quad left;
    Quad right;
    std::memcpy(&left, a + i, sizeof(left));
    std::memcpy(&right, b + i, sizeof(right));
    const Quad low = __builtin_shufflevector(left, right, 0, 4, 1, 5);
    const Quad high = __builtin_shufflevector(left, right, 2, 6, 3, 7);
    std::memcpy(out + 2 * i, &low, sizeof(low));
    std::memcpy(out + 2 * i + 4, &high, sizeof(high));
  }
  for (; i < count; ++i) {
    out[2 * i] = a[i];
    out[2 * i + 1] = b[i];
  }
}

void plan_shuffle(Planner& planner, const ir::Node& node) {
  const Shape shape = planner.shape(node.inputs[0]);
  const AxisOrder order = channels_last(static_cast<int>(shape.size()));
  const Matrix first = planner.matrix_input(node.inputs[0], order);
  const Matrix second = planner.matrix_input(node.inputs[1], order);
  const Matrix out = planner.matrix_output(node.output(), order);
  const Index channels = shape[1];
  planner.add("shuffle channels",
              [=, pixels = element_count(shape) / channels](const Frame& frame) {
                const float* a = frame.at(first.location);
                const float* b = frame.at(second.location);
                float* result = frame.at(out.location);
                frame.for_ranges(pixels, 2 * channels, [&](Index begin, Index end, int /*thread*/) {
                  for (Index pixel = begin; pixel < end; ++pixel) {
                    interleave_two(a + pixel * first.stride, b + pixel * second.stride, channels,
                                   result + pixel * out.stride);
                  }
                });
              });
}

/// The producer of the node's first input, if it is a `T`.
template <class T>
const ir::Node* reads(const ir::Graph& graph, const ir::Node* node) {
  return node != nullptr && graph.produced_by<T>(node->inputs[0]) != nullptr
             ? &graph.producing_node(node->inputs[0])
             : nullptr;
}

ir::Patch lower_shuffle(ir::Builder& builder, const ir::Node& node) {
  const ir::Graph& graph = builder.graph();
  const auto* swap = reads<ir::Transpose>(graph, node.op.is<ir::Reshape>() ? &node : nullptr);
  const auto* split = reads<ir::Reshape>(graph, swap);
  const auto* concat = reads<ir::Concat>(graph, split);
  if (concat == nullptr || concat->inputs.size() != 2 || concat->op.as<ir::Concat>()->axis != 1) {
    return std::nullopt;
  }
  const ir::Type& result = graph.type(node.output());
  Dims halves = builder.shape(concat->inputs[0]);
  halves.insert(halves.begin() + 1, 2);
  AxisOrder swapped = row_major(result.rank() + 1);
  std::swap(swapped[1], swapped[2]);
  if (result.dtype != DType::Float32 || result != graph.type(concat->output()) ||
      builder.shape(split->output()) != halves || swap->op.as<ir::Transpose>()->order != swapped) {
    return std::nullopt;
  }
  return ir::ValueIds{builder.add(Lowered{plan_shuffle, {result}}, concat->inputs)};
}

}  // namespace

void lower_channel_shuffles(ir::Graph& graph) {
  ir::rewrite_graph(graph, lower_shuffle);
}

}  // namespace offramp::cpu
