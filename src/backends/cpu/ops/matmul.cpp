#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

Shape batch_axes(const Shape& values) {
  return {values.begin(), values.end() - 2};
}

Arrangement arrange_right(const Kernels& kernels, const Shape& shape, const Strides& strides) {
  const std::size_t rank = shape.size();
  std::vector<Index> offsets = all_offsets(batch_axes(shape), batch_axes(strides));
  return {PanelLayout::of(kernels, std::ssize(offsets), 1, shape[rank - 2], shape[rank - 1]),
          {.depth = strides[rank - 2], .column = strides[rank - 1]},
          std::move(offsets)};
}

/// The left operand as independent products, each with its own matrix of the right one.
struct Batch {
  Matrix left;
  Index rows = 0;
  std::vector<Index> left_offsets = {0};
  std::vector<Index> right_matrices = {0};
};

Batch split_into_products(Planner& planner, ir::ValueId a, const Shape& right_batch,
                          const Shape& result) {
  View left = planner.layout().input(a);
  if (element_count(right_batch) == 1) {
    return {planner.matrix_input(a, row_major(left.rank())), element_count(result) / result.back()};
  }
  if (left.strides.back() != 1) {
    left = planner.layout().input(a, row_major(left.rank()));
  }
  const Shape batch = batch_axes(result);
  const auto offsets_in = [&](const Shape& shape, const Strides& strides) {
    return all_offsets(batch, broadcast_strides(shape, strides, batch));
  };
  return {{left.location, left.strides[left.rank() - 2]},
          result[result.size() - 2],
          offsets_in(batch_axes(left.shape), batch_axes(left.strides)),
          offsets_in(right_batch, dense_strides(right_batch))};
}

struct MatMulStep {
  Batch batch;
  Panels right;
  PlannedEpilogue epilogue;
  Matrix out;
  GemmGrid grid;

  void operator()(const Frame& frame) const {
    if (has_typed_product(right.layout.dtype)) {
      grid.for_each(frame.team(), [&](const GemmGrid::Task& task, int /*thread*/) {
        multiply_as_typed(frame, task);
      });
      return;
    }
    const float* left = frame.at(batch.left.location);
    float* result = frame.at(out.location);
    const Finish finish = epilogue.finish(frame);
    grid.for_each(frame.team(), [&](const GemmGrid::Task& task, int /*thread*/) {
      const Index row = task.product * batch.rows + task.row;
      float* block = result + row * out.stride + task.column;
      const LeftRows a{
          .data = left + batch.left_offsets[task.product] + task.row * batch.left.stride,
          .stride = batch.left.stride};
      multiply(
          frame.target(), right.layout,
          {a, task.rows, right.matrix(frame, batch.right_matrices[task.product]), task.first_panel,
           task.end_panel, block, finish.moved(row, task.column), out.stride});
      epilogue.apply_rest(frame, row, task.column, task.rows, task.columns, block, out.stride);
    });
  }

  void multiply_as_typed(const Frame& frame, const GemmGrid::Task& task) const {
    const PanelLayout& layout = right.layout;
    const Index first = batch.left_offsets[task.product] + task.row * batch.left.stride;
    const Index row = task.product * batch.rows + task.row;
    multiply_typed(
        frame.kernels(), layout, task.first_panel, task.end_panel,
        {.a = {.data = frame.at<std::byte>(batch.left.location) + layout.bytes(first),
               .stride = layout.bytes(batch.left.stride)},
         .b = right.matrix(frame, batch.right_matrices[task.product]),
         .c = frame.at<std::byte>(out.location) + layout.bytes(row * out.stride + task.column),
         .c_stride = layout.bytes(out.stride),
         .rows = task.rows});
  }
};

}  // namespace

PlanFunction lower_matmul(Lowering& lowering) {
  const DType dtype = lowering.input_type(0).dtype;
  const bool is_typed = has_typed_product(dtype);
  if (!is_typed) {
    lowering.require_float32();
  }
  const Kernels* kernels = lowering.target().kernels;
  const auto arrange = [=](const Shape& shape, const Strides& strides) {
    Arrangement right = arrange_right(*kernels, shape, strides);
    right.layout = is_typed ? right.layout.for_type(*kernels, dtype) : right.layout;
    return right;
  };
  const Arranger arranger{arrange, false, !is_typed};
  return [is_typed, right_shape = lowering.input_type(1).shape,
          weights = lowering.weights(1, arranger),
          epilogue = lowering.epilogue()](Planner& planner, const ir::Node& node) {
    const Shape result = planner.shape(node.output());
    const AxisOrder order = row_major(static_cast<int>(result.size()));
    Batch batch = split_into_products(planner, node.inputs[0],
                                      batch_axes(planner.bindings()(right_shape)), result);
    const Panels right = weights.plan(planner, node.inputs[1]);
    PlannedEpilogue after =
        epilogue.plan(planner, ir::ValueId::None, epilogue_operands(node.inputs), order);
    const Matrix out = planner.matrix_output(node.output(), order);
    const GemmGrid grid(planner.target(), right.layout, std::ssize(batch.left_offsets), batch.rows,
                        right.layout.depth);
    MatMulStep step{std::move(batch), right, std::move(after), out, grid};
    planner.add(is_typed ? "matmul typed" : "matmul",
                is_typed ? Action(std::move(step)) : flushing_denormals(std::move(step)));
  };
}

}  // namespace offramp::cpu
