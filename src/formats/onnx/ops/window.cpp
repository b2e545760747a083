#include "formats/onnx/ops/window.hpp"

#include "formats/formulas.hpp"
#include "ir/ops/conv.hpp"

namespace offramp::onnx {

AutoPad auto_pad_of(const Node& node) {
  using enum AutoPad;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", Explicit},
                                           {"", Explicit},
                                           {"VALID", Valid},
                                           {"SAME_UPPER", SameUpper},
                                           {"SAME_LOWER", SameLower}});
}

ir::Window stated_window(const Node& node, const Shape& kernel, int spatial_rank) {
  if (spatial_rank < 1) {
    fail<ModelError>("expected an input with at least one spatial axis");
  }
  const auto list = [&](Name name, std::size_t count, std::int64_t fallback) {
    const Ints given = node.integers(name);
    return given.empty() ? Ints(count, fallback) : given;
  };
  const Dims pads = to_dims(list("pads", 2 * spatial_rank, 0));
  require_count(pads.size(), 2 * spatial_rank, "pads");
  ir::Window window{kernel,
                    list("strides", spatial_rank, 1),
                    list("dilations", spatial_rank, 1),
                    {pads.begin(), pads.begin() + spatial_rank},
                    {pads.begin() + spatial_rank, pads.end()}};
  window.check(spatial_rank);
  return window;
}

ir::Window window_over(const Node& node, Wire x, const Shape& kernel) {
  ir::Window window = stated_window(node, kernel, x.rank() - 2);
  const AutoPad mode = auto_pad_of(node);
  for (int axis = 0; mode != AutoPad::Explicit && axis < window.rank(); ++axis) {
    const Dim total =
        mode == AutoPad::Valid ? 0 : formats::same_padding(window, axis, x.size(axis + 2));
    const Dim half = floor_div(total, 2);
    window.pads_before[axis] = mode == AutoPad::SameLower ? total - half : half;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Shape kernel_of(const Node& node, Wire weights) {
  Shape kernel = node.integers("kernel_shape");
  if (kernel.empty()) {
    for (const Dim& size : weights.sizes_from(2)) {
      kernel.push_back(Node::fixed(size));
    }
  }
  return kernel;
}

Wire convolve(const Node& node, Wire x, Wire weights, Wire bias) {
  return x.apply(ir::Conv{window_over(node, x, kernel_of(node, weights)), node.integer("group", 1)},
                 {weights, bias});
}

}  // namespace offramp::onnx
