#include "backends/cpu/ops/conv_few_channels.hpp"

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/lower_graph.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

constexpr Index most_planes = 4;
constexpr Index longest_bank_filter = 16;
/// Every position of a line is computed, also those that a stride passes over.
constexpr Index longest_plane_stride = 2;

/// Each output line is a weighted sum of shifted input lines, in a padded row-major copy.
class PlaneConv {
 public:
  PlaneConv(Planner& planner, const ir::Node& node, const ir::Conv& conv)
      : geometry_(conv.window, planner.bindings(), planner.shape(node.inputs[0]),
                  planner.shape(node.output())),
        groups_(conv.groups),
        depth_(planner.shape(node.inputs[1])[1]),
        outputs_(planner.shape(node.output())[1] / groups_),
        in_(plan_padded_image(planner, node.inputs[0], {}, geometry_, row_major).location),
        weights_(planner.dense_input(node.inputs[1])),
        bias_(planner.dense_input(node.input(2))),
        out_(planner.layout().output(node.output(), row_major(conv.window.rank() + 2)).location),
        table_(planner.workspace(depth_ * geometry_.taps() * sizeof(float*))),
        sums_(planner.workspace(piece * longest_plane_stride * sizeof(float))) {
    const auto& [batch, z, y, x] = geometry_;
    for (Index channel = 0; channel < depth_; ++channel) {
      for (Index tap = 0; tap < geometry_.taps(); ++tap) {
        const Index plane = channel * z.input + tap / x.kernel / y.kernel * z.dilation;
        const Index line = plane * y.input + tap / x.kernel % y.kernel * y.dilation;
        offsets_.push_back(line * x.input + tap % x.kernel * x.dilation);
      }
    }
  }

  void operator()(const Frame& frame) const {
    const Index pieces = divide_up(geometry_.x.output, piece);
    const Index lines = geometry_.output_lines();
    const Index cost =
        std::min(geometry_.x.output, piece) * outputs_ * (std::ssize(offsets_) / 4 + 1);
    frame.for_ranges(groups_ * lines * pieces, cost, [&](Index begin, Index end, int thread) {
      for (Index i = begin; i < end; ++i) {
        compute(frame, i / pieces / lines, i / pieces % lines, i % pieces * piece, thread);
      }
    });
  }

 private:
  static constexpr Index piece = 1024;

  void compute(const Frame& frame, Index group, Index line, Index first, int thread) const {
    const auto& [batch, z, y, x] = geometry_;
    const WindowGeometry::Line place = geometry_.output_line(line);
    const Index image = place.sample * groups_ + group;
    const Index in_line =
        (image * depth_ * z.input + place.z * z.stride) * y.input + place.y * y.stride;
    const float* in = frame.at(in_) + in_line * x.input + first * x.stride;
    const auto** table = frame.at<const float*>(table_, thread);
    std::ranges::transform(offsets_, table, [&](Index offset) { return in + offset; });
    const Index count = std::min(piece, x.output - first);
    const RowSet rows{
        .table = table, .count = std::ssize(offsets_), .size = (count - 1) * x.stride + 1};
    for (Index i = 0; i < outputs_; ++i) {
      const Index filter = group * outputs_ + i;
      const Index out_line = ((image * outputs_ + i) * z.output + place.z) * y.output + place.y;
      float* out = frame.at(out_) + out_line * x.output + first;
      // The hardware follows fewer streams than a bank has planes.
      for (Index j = 0; outputs_ > most_planes && i + 1 < outputs_ && j < count; j += max_lanes) {
        __builtin_prefetch(out + z.output * y.output * x.output + j, 1);
      }
      float* sums = x.stride == 1 ? out : frame.at(sums_, thread);
      frame.kernels().blend_rows(rows, frame.at(weights_) + filter * rows.count, sums);
      for (Index j = 0; sums != out && j < count; ++j) {
        out[j] = sums[j * x.stride];
      }
      if (const float* biases = frame.at(bias_)) {
        std::array<float, max_lanes> bias;
        bias.fill(biases[filter]);
        frame.kernels().map(MapKind::Add)({{{{out}, {bias.data(), 0, 0}}}, out, 0, 1, count});
      }
    }
  }

  WindowGeometry geometry_;
  Index groups_;
  /// The inputs and the outputs of one group.
  Index depth_;
  Index outputs_;
  Location in_;
  Location weights_;
  Location bias_;
  Location out_;
  Workspace table_;
  Workspace sums_;
  /// Where each weight of a filter reads, from the first.
  std::vector<Index> offsets_;
};

bool suits_planes(const ir::Graph& graph, const ir::Node& node, const Shape& weights, Index lanes) {
  const ir::Conv& conv = *node.op.as<ir::Conv>();
  const Index outputs = weights.front();
  // Short filters cost less than the transposition of results that leave the partition.
  const bool is_filter_bank = graph.is_output(node.output()) && conv.groups == 1 &&
                              conv.window.strides.back() == 1 &&
                              element_count(weights) <= outputs * longest_bank_filter;
  // A depthwise convolution that follows another is better off in its chain.
  const bool is_few = conv.groups == 1 ? outputs * 4 <= std::max<Index>(lanes, 4)
                                       : outputs <= most_planes &&
                                             graph.produced_by<ir::Conv>(node.inputs[0]) == nullptr;
  return (is_few || is_filter_bank) && element_count(conv.window.kernel) > 1 &&
         conv.window.strides.back() <= longest_plane_stride && never_crops(conv.window);
}

void plan_repeated_channels(Planner& planner, const ir::Node& node) {
  View in = planner.layout().input(node.inputs[0]);
  View out = planner.layout().output(node.output(), channels_last(in.rank()));
  in.shape.insert(in.shape.begin() + 2, out.shape[1] / in.shape[1]);
  in.strides.insert(in.strides.begin() + 2, 0);
  out.shape = in.shape;
  out.strides.insert(out.strides.begin() + 1, out.strides[1] * out.shape[2]);
  plan_copy(planner, in, out);
}

ir::Patch lower_narrow_conv(ir::Builder& builder, const ir::Node& node, Index lanes) {
  const ir::Graph& graph = builder.graph();
  const auto* conv = node.op.as<ir::Conv>();
  if (conv == nullptr || builder.dtype(node.output()) != DType::Float32 ||
      graph.produced_by<ir::Dequantize>(node.inputs[1]) != nullptr) {
    return std::nullopt;
  }
  const std::optional<Shape> weights = constants_of(builder.shape(node.inputs[1]));
  if (!weights || element_count(*weights) == 0) {
    return std::nullopt;
  }
  const Index outputs = weights->front();
  if (suits_planes(graph, node, *weights, lanes)) {
    const auto plan = [conv = *conv](Planner& planner, const ir::Node& lowered) {
      planner.add("conv planes", flushing_denormals(PlaneConv(planner, lowered, conv)));
    };
    return builder.add_multi(Lowered{plan, {graph.type(node.output())}}, node.inputs);
  }
  const Index multiplier = outputs / conv->groups;
  if (conv->groups == 1 || (*weights)[1] != 1 || multiplier == 1 || multiplier >= lanes) {
    return std::nullopt;
  }
  ir::Type repeated = graph.type(node.inputs[0]);
  repeated.shape[1] = outputs;
  ir::Conv depthwise = *conv;
  depthwise.groups = outputs;
  ir::ValueIds inputs = node.inputs;
  inputs[0] = builder.add(Lowered{plan_repeated_channels, {repeated}}, {inputs[0]});
  return builder.add_multi(depthwise, inputs);
}

}  // namespace

void lower_narrow_convs(ir::Graph& graph, const Processor& target) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return lower_narrow_conv(builder, node, target.kernels->lanes);
  });
}

}  // namespace offramp::cpu
