#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/pixel_table.hpp"

namespace offramp::cpu {
namespace {

void plan_typed_conv(Planner& planner, const ir::Node& node, const ir::Conv& conv,
                     const Panels& weights) {
  const PanelLayout layout = weights.layout;
  const AxisOrder order = channels_last(conv.window.rank() + 2);
  const WindowGeometry geometry(conv.window, planner.bindings(), planner.shape(node.inputs[0]),
                                planner.shape(node.output()));
  const Matrix in = planner.matrix_input(node.inputs[0], order);
  const Location biases = planner.dense_input(node.input(2));
  const Matrix out = planner.matrix_output(node.output(), order);
  const GemmGrid grid(planner.target(), layout, conv.groups, geometry.output_pixels(),
                      layout.depth);
  const Workspace tables =
      planner.workspace(checked_multiply(geometry.taps(), grid.max_rows() * sizeof(std::byte*)));
  const std::vector<std::byte> zeros(layout.bytes(conv.groups * layout.depth + 1));
  planner.add("conv typed", [=](const Frame& frame) {
    const PixelTable<std::byte> pixels{&geometry, frame.at<std::byte>(in.location),
                                       layout.bytes(in.stride), zeros.data()};
    const std::byte* bias = frame.at<std::byte>(biases);
    grid.for_each(frame.team(), [&](const GemmGrid::Task& task, int thread) {
      const auto** table = frame.at<const std::byte*>(tables, thread);
      pixels.fill(task.row, task.rows, table);
      const Index column = task.product * layout.columns + task.column;
      multiply_typed(
          frame.kernels(), layout, task.first_panel, task.end_panel,
          {.a = {.table = table,
                 .stride = task.rows,
                 .offset = layout.bytes(task.product * layout.depth)},
           .b = weights.matrix(frame, task.product),
           .bias = bias == nullptr ? nullptr : bias + layout.bytes(column),
           .c = frame.at<std::byte>(out.location) + layout.bytes(task.row * out.stride + column),
           .c_stride = layout.bytes(out.stride),
           .rows = task.rows});
    });
  });
}

}  // namespace

PlanFunction lower_typed_conv(Lowering& lowering) {
  const ir::Conv& conv = *lowering.op().as<ir::Conv>();
  require_supported(conv.window);
  const auto arrange = [conv, kernels = lowering.target().kernels,
                        dtype = lowering.input_type(0).dtype](const Shape& shape,
                                                              const Strides& /*strides*/) {
    Arrangement groups = arrange_groups(*kernels, conv, shape);
    groups.layout = groups.layout.for_type(*kernels, dtype);
    return groups;
  };
  return [conv, weights = lowering.weights(1, {arrange, true})](Planner& planner,
                                                                const ir::Node& node) {
    plan_typed_conv(planner, node, conv, weights.plan(planner, node.inputs[1]));
  };
}

}  // namespace offramp::cpu
