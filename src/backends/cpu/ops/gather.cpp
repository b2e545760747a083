#include "ir/ops/gather.hpp"

#include <cstring>

#include "backends/cpu/ops/axis_split.hpp"
#include "backends/cpu/ops/indices.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// The row-major data of a gather. A constant is read where it lies, aligned or not, so only the
/// rows of an embedding table that are used are ever loaded.
class Table {
 public:
  explicit Table(Lowering& lowering) : shape_(lowering.input_type(0).shape) {
    const Tensor* constant = lowering.constant(0);
    if (constant != nullptr &&
        is_dense(constant->shape(), constant->strides(), row_major(constant->rank()))) {
      constant_ = *constant;
      lowering.absorb(0);
    }
  }

  struct Planned {
    Shape shape;
    const std::byte* constant;
    Location location;

    const std::byte* data(const Frame& frame) const {
      return location.block < 0 ? constant : frame.at<std::byte>(location);
    }
  };

  Planned plan(Planner& planner, const ir::Node& node) const {
    return {planner.bindings()(shape_), constant_ ? constant_->bytes() : nullptr,
            planner.dense_input(node.inputs[0])};
  }

 private:
  Dims shape_;
  std::optional<Tensor> constant_;
};

/// Adds a step in which `locate(indices' data, positions)` finds `count` positions along the middle
/// axis of `split`, which are then copied.
template <class Locate>
void plan_gather(Planner& planner, const ir::Node& node, Table::Planned table, Location indices,
                 const AxisSplit& split, Index count, const Locate& locate) {
  const int rank = static_cast<int>(planner.shape(node.output()).size());
  const View out = planner.layout().output(node.output(), row_major(rank));
  const Location positions = planner.layout().scratch(storage_size(DType::Int64, count));
  planner.add("gather", [=, table = std::move(table), bytes = element_size(out.dtype),
                         to = out.location](const Frame& frame) {
    const std::span found(frame.at<Index>(positions), count);
    locate(frame.at<std::byte>(indices), found);
    take(frame, split, bytes, table.data(frame), found, frame.at<std::byte>(to));
  });
}

}  // namespace

PlanFunction lower_gather(Lowering& lowering) {
  return [axis = lowering.op().as<ir::Gather>()->axis, table = Table(lowering)](
             Planner& planner, const ir::Node& node) {
    const Table::Planned data = table.plan(planner, node);
    const Indices indices(planner, node.inputs[1]);
    const auto split = AxisSplit::of(data.shape, row_major(std::ssize(data.shape)), {axis});
    plan_gather(planner, node, data, indices.location, split, element_count(indices.shape),
                [indices, size = split.size](const std::byte* values, std::span<Index> positions) {
                  for (Index i = 0; i < std::ssize(positions); ++i) {
                    positions[i] = indices.resolve(values, i, size);
                  }
                });
  };
}

PlanFunction lower_gather_elements(Lowering& lowering) {
  return [axis = lowering.op().as<ir::GatherElements>()->axis, table = Table(lowering)](
             Planner& planner, const ir::Node& node) {
    const Table::Planned data = table.plan(planner, node);
    const ElementIndices indices({planner, node.inputs[1]}, data.shape, axis);
    const View out = planner.layout().output(node.output(), row_major(std::ssize(data.shape)));
    planner.add("gather", [=](const Frame& frame) {
      const std::byte* from = data.data(frame);
      auto* to = frame.at<std::byte>(out.location);
      frame.for_ranges(indices.lines(), 4 * out.shape.back(),
                       [&](Index begin, Index end, int /*thread*/) {
                         with_element_size(out.dtype, [&](auto bytes) {
                           indices.for_each(frame, begin, end, [=](Index i, Index position) {
                             std::memcpy(to + i * bytes, from + position * bytes, bytes);
                           });
                         });
                       });
    });
  };
}

PlanFunction lower_gather_nd(Lowering& lowering) {
  return [batch_dims = lowering.op().as<ir::GatherNd>()->batch_dims, table = Table(lowering)](
             Planner& planner, const ir::Node& node) {
    const Table::Planned data = table.plan(planner, node);
    const Indices indices(planner, node.inputs[1]);
    const std::span<const Index> shape = data.shape;
    const Index depth = indices.shape.back();
    const Index count = element_count(std::span(indices.shape).first(indices.shape.size() - 1));
    const Index per_sample = count / element_count(shape.first(batch_dims));
    const Shape sizes(shape.begin() + batch_dims, shape.begin() + batch_dims + depth);
    const auto locate = [=](const std::byte* values, std::span<Index> positions) {
      for (Index i = 0; i < count; ++i) {
        positions[i] = i / per_sample;
        for (Index j = 0; j < depth; ++j) {
          positions[i] = positions[i] * sizes[j] + indices.resolve(values, i * depth + j, sizes[j]);
        }
      }
    };
    plan_gather(planner, node, data, indices.location,
                {.inner = element_count(shape.subspan(batch_dims + depth))}, count, locate);
  };
}

}  // namespace offramp::cpu
