#include "ir/ops/scatter.hpp"

#include <cstring>

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/indices.hpp"
#include "ir/ops/arithmetic.hpp"

namespace offramp::cpu {
namespace {

using Combine = std::optional<ir::BinaryKind>;

/// Adds a step that copies the data to the result, and one that calls `walk(frame, update)`. That
/// calls `update(first update, first element of the result, count)` for each run, in order.
template <class Walk>
void plan_scatter(Planner& planner, const ir::Node& node, Combine combine, Walk walk) {
  const View data = planner.layout().input(node.inputs[0]);
  const Location updates = planner.dense_input(node.inputs[2]);
  const View out = planner.layout().output(node.output(), row_major(data.rank()));
  plan_copy(planner, data, out);
  planner.add("scatter", [=](const Frame& frame) {
    const auto with = [&](auto function) {
      walk(frame, [function, from = frame.at(updates), to = frame.at(out.location)](
                      Index source, Index target, Index count) {
        for (Index i = 0; i < count; ++i) {
          to[target + i] = function(to[target + i], from[source + i]);
        }
      });
    };
    if (combine == ir::BinaryKind::Add) {
      with(std::plus<>());
    } else if (combine) {
      with([kind = *combine](double a, double b) {
        return static_cast<float>(ir::apply(kind, a, b));
      });
    } else {
      with_element_size(out.dtype, [&](auto bytes) {
        walk(frame,
             [bytes, from = frame.at<std::byte>(updates), to = frame.at<std::byte>(out.location)](
                 Index source, Index target, Index count) {
               std::memcpy(to + target * bytes, from + source * bytes, count * bytes);
             });
      });
    }
  });
}

}  // namespace

PlanFunction lower_scatter_elements(Lowering& lowering) {
  const ir::ScatterElements& op = *lowering.op().as<ir::ScatterElements>();
  if (op.combine) {
    lowering.require_float32();
  }
  return [op](Planner& planner, const ir::Node& node) {
    const ElementIndices indices({planner, node.inputs[1]}, planner.shape(node.output()), op.axis);
    plan_scatter(planner, node, op.combine, [indices](const Frame& frame, auto update) {
      indices.for_each(frame, 0, indices.lines(),
                       [update](Index i, Index position) { update(i, position, 1); });
    });
  };
}

PlanFunction lower_scatter_nd(Lowering& lowering) {
  const Combine combine = lowering.op().as<ir::ScatterNd>()->combine;
  if (combine) {
    lowering.require_float32();
  }
  return [combine](Planner& planner, const ir::Node& node) {
    const Indices indices(planner, node.inputs[1]);
    const Shape shape = planner.shape(node.output());
    const Index depth = indices.shape.back();
    const Index count = element_count(std::span(indices.shape).first(indices.shape.size() - 1));
    const Index length = element_count(std::span(shape).subspan(depth));
    plan_scatter(planner, node, combine, [=](const Frame& frame, auto update) {
      const std::byte* values = frame.at<std::byte>(indices.location);
      for (Index i = 0; i < count; ++i) {
        Index slice = 0;
        for (Index axis = 0; axis < depth; ++axis) {
          slice = slice * shape[axis] + indices.resolve(values, i * depth + axis, shape[axis]);
        }
        update(i * length, slice * length, length);
      }
    });
  };
}

}  // namespace offramp::cpu
