#include "backends/cpu/ops/conv_scaled.hpp"

#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/fused.hpp"
#include "ir/ops/elementwise.hpp"

namespace offramp::cpu {
namespace {

/// Scaled weights must also reach the other threads, so they have to be well fewer than the pixels.
constexpr Index min_pixels_per_output = 2;

bool multiplies_two_inputs(const ir::Node& node) {
  const auto* formula = node.op.as<ir::Elementwise>();
  if (formula == nullptr || node.inputs.size() != 2 || formula->expr.steps().size() != 3) {
    return false;
  }
  const ir::ScalarExpr::Step& last = formula->expr.steps().back();
  return last.kind == ir::ScalarExpr::Step::Kind::Binary && last.binary == ir::BinaryKind::Mul &&
         last.operands[0] != last.operands[1];
}

bool has_one_per_channel(const Dims& factors, Dims image) {
  std::fill(image.begin() + 2, image.end(), Dim(1));
  return factors == image;
}

void plan_scaled_weights(Planner& planner, ConvPlan& conv, Location factors) {
  const Panels scaled{conv.weights.layout, nullptr,
                      planner.scratch_floats(conv.weights.layout.size())};
  planner.add("scale weights", [=, plain = conv.weights](const Frame& frame) {
    const DenormalScope scope(Denormals::Flushed);
    const PanelLayout& layout = plain.layout;
    const Index cost = layout.depth * layout.panel_width;
    frame.for_ranges(layout.panels(), cost, [&](Index begin, Index end, int /*thread*/) {
      for (Index panel = begin; panel < end; ++panel) {
        const Index width = layout.width_of(panel);
        const Index offset = layout.panel_offset(panel);
        frame.kernels().scale_rows(
            {plain.data(frame) + offset, width, nullptr, layout.depth, width}, frame.at(factors),
            frame.at(scaled.scratch) + offset);
      }
    });
  });
  conv.weights = scaled;
}

void plan_scaled_image(Planner& planner, ConvPlan& conv, Location factors) {
  const Index channels = conv.in_channels;
  const Index pixels = conv.geometry.input_pixels();
  const Index per_sample = pixels / conv.geometry.batch;
  const Matrix scaled{planner.scratch_floats(pixels * channels), channels};
  planner.add("scale channels", [=, in = conv.in](const Frame& frame) {
    frame.for_ranges(pixels, channels, [&](Index begin, Index end, int /*thread*/) {
      while (begin < end) {
        const auto [sample, within] = divide(begin, per_sample);
        const Index rows = std::min(end - begin, per_sample - within);
        frame.kernels().map(MapKind::Mul)({{{{frame.at(in.location) + begin * in.stride, in.stride},
                                             {frame.at(factors) + sample * channels}}},
                                           frame.at(scaled.location) + begin * channels,
                                           channels,
                                           rows,
                                           channels});
        begin += rows;
      }
    });
  });
  conv.in = scaled;
}

}  // namespace

std::optional<ScaledConv> find_scaled_conv(const ir::Graph& graph, const ir::Node& product) {
  if (!multiplies_two_inputs(product) || !graph.has_single_use(product.output())) {
    return std::nullopt;
  }
  const ir::Node& reader = graph.node(graph.uses(product.output()).front());
  const auto* conv = head_of(reader).as<ir::Conv>();
  if (conv == nullptr || conv->groups != 1 || element_count(conv->window.kernel) != 1 ||
      reader.inputs[0] != product.output() ||
      graph.type(product.output()).dtype != DType::Float32) {
    return std::nullopt;
  }
  const Dims& image = graph.type(product.output()).shape;
  for (const int i : {0, 1}) {
    if (graph.type(product.inputs[i]).shape == image &&
        has_one_per_channel(graph.type(product.inputs[1 - i]).shape, image)) {
      return ScaledConv{product.inputs[i], product.inputs[1 - i]};
    }
  }
  return std::nullopt;
}

PlanFunction lower_scaled_conv(const ScaledConv& scaled, Lowering& conv, ir::ValueIds& inputs) {
  ConvLayer layer(conv);
  inputs = conv.inputs();
  inputs.front() = scaled.image;
  inputs.push_back(scaled.factors);
  return [layer = std::move(layer), order = channels_last(conv.output_type().rank())](
             Planner& planner, const ir::Node& node) {
    ConvPlan plan = layer.plan(planner, std::span(node.inputs).first(node.inputs.size() - 1));
    plan_conv_input(planner, node.inputs.front(), plan);
    const bool in_weights =
        plan.geometry.batch == 1 && plan.weights.layout.dtype == DType::Float32 &&
        plan.geometry.input_pixels() >= plan.out_channels * min_pixels_per_output;
    const auto scale = in_weights ? plan_scaled_weights : plan_scaled_image;
    scale(planner, plan, planner.dense_input(node.inputs.back()));
    plan_direct(planner, std::move(plan), planner.matrix_output(node.output(), order));
  };
}

}  // namespace offramp::cpu
