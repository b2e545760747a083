#include <array>
#include <numbers>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/pad.hpp"

namespace offramp::onnx {
namespace {

/// Cuts or pads [..., n, 1 or 2] with zeros to [..., length, 2].
Wire as_complex(Wire x, const Dim& length) {
  const Wire cut = x.narrow(-2, 0, min(x.size(-2), length));
  ir::Pad pad{ir::PadMode::Constant, Dims(x.rank(), 0), Dims(x.rank() - 2, 0)};
  pad.after = joined(pad.after, {max(length - x.size(-2), 0), 2 - x.size(-1)});
  return cut.apply(pad).reshape(joined(x.sizes(0, x.rank() - 2), {length, 2}));
}

Dim half_spectrum(const Dim& length) {
  return floor_div(length, 2) + 1;
}

Wire forward_transform(Wire x, const Dim& length, bool one_sided) {
  const Wire spectrum = as_complex(x, length).apply(ir::Fourier{});
  return one_sided ? spectrum.narrow(-2, 0, half_spectrum(length)) : spectrum;
}

/// The real signal of a one-sided spectrum, whose other half mirrors it.
Wire real_inverse(Node& node, Wire x, const Dim& length) {
  const Wire half = as_complex(x, half_spectrum(length));
  const Wire conjugate = node.wire(Tensor::of({2}, Reals{1, -1})).cast(x.dtype());
  const Wire mirror = half.narrow(-2, 1, length - half_spectrum(length)).reverse(-2) * conjugate;
  return concat({half, mirror}, -2).apply(ir::Fourier{true}).narrow(-1, 0, 1);
}

Outputs dft(Node& node) {
  const std::int64_t stated = node.opset() < 20 ? node.integer("axis", 1) : -2;
  const int axis = node.input(0).axis(node.has_input(2) ? node.constant_int(2) : stated);
  if (axis == node.input(0).rank() - 1) {
    fail<ModelError>("the last axis holds real and imaginary parts, and cannot be transformed");
  }
  const Wire x = node.input(0).move_axis(axis, -2);
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const Dim natural = inverse && one_sided ? 2 * (x.size(-2) - 1) : x.size(-2);
  const Dim length = node.has_input(1) ? dim_of(node.input(1)) : natural;
  if (!inverse) {
    return forward_transform(x, length, one_sided).move_axis(-2, axis);
  }
  return (one_sided ? real_inverse(node, x, length)
                    : as_complex(x, length).apply(ir::Fourier{true}))
      .move_axis(-2, axis);
}

Outputs stft(Node& node) {
  const Wire signal = node.input(0).rank() == 2 ? node.input(0).unsqueeze(2) : node.input(0);
  const Dim step = dim_of(node.input(1));
  const Dim length = node.has_input(3) ? dim_of(node.input(3)) : node.input(2).size(0);
  node.require_at_least(step, 1, "the frame step");
  const Wire offsets = signal.iota(length);
  const Wire starts =
      signal.iota(floor_div(signal.size(1) - length, step) + 1) * offsets.scalar_of(step);
  const Wire frames = signal.gather(1, starts.unsqueeze(1) + offsets);
  return forward_transform(node.has_input(2) ? frames * node.input(2).unsqueeze(1) : frames, length,
                           node.flag("onesided", true));
}

/// a0 - a1 cos(x) + a2 cos(2x), over one period.
Wire cosine_window(Node& node, const std::array<double, 3>& a) {
  const Dim size = dim_of(node.input(0));
  const Wire steps = node.input(0).iota(size).cast(DType::Float64);
  const Wire period = steps.scalar_of(node.flag("periodic", true) ? size : size - 1);
  const Wire angles = steps * (2 * std::numbers::pi) / period;
  const Wire sum =
      (angles.apply(UnaryKind::Cos) * -a[1]) + ((angles * 2).apply(UnaryKind::Cos) * a[2]);
  return (sum + a[0]).cast(node.element_type("output_datatype", DType::Float32));
}

Outputs hann_window(Node& node) {
  return cosine_window(node, {0.5, 0.5, 0});
}

Outputs hamming_window(Node& node) {
  if (node.opset() >= 29) {
    return cosine_window(node, {node.real("alpha", 0.54F), node.real("beta", 0.46F), 0});
  }
  return cosine_window(node, {25.0 / 46, 21.0 / 46, 0});
}

Outputs blackman_window(Node& node) {
  return cosine_window(node, {0.42, 0.5, 0.08});
}

Outputs mel_weight_matrix(Node& node) {
  const Dim bands = dim_of(node.input(0));
  const Dim length = dim_of(node.input(1));
  const auto real = [&](int i) { return node.input(i).item().cast(DType::Float64); };
  // The mel scale is proportional to this, and only ratios of it matter.
  const auto pitch = [](Wire hertz) { return ((hertz * (1.0 / 700)) + 1).apply(UnaryKind::Log); };
  const Wire low = pitch(real(3));
  const Wire steps = low.iota(bands + 2).cast(DType::Float64) / low.scalar_of(bands + 2);
  const Wire hertz = (((steps * (pitch(real(4)) - low)) + low).apply(UnaryKind::Exp) + -1) * 700;
  const Wire edges = (hertz * low.scalar_of(length + 1) / real(2)).apply(UnaryKind::Floor);
  const Wire bins = low.iota(half_spectrum(length)).cast(DType::Float64).unsqueeze(1);
  const Wire peak = edges.narrow(0, 1, bands);
  const Wire foot = where(bins < peak, edges.narrow(0, 0, bands), edges.narrow(0, 2, bands));
  const Wire reach = (foot - peak).apply(UnaryKind::Abs).apply(BinaryKind::Max, 1.0);
  return (low.scalar(1) - ((bins - peak).apply(UnaryKind::Abs) / reach))
      .apply(BinaryKind::Max, 0.0)
      .cast(node.element_type("output_datatype", DType::Float32));
}

constexpr OpEntry signal_table[] = {
    {"BlackmanWindow", blackman_window},    {"DFT", dft},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", in_float32<stft>},
};

}  // namespace

const OpTable signal_ops = signal_table;

}  // namespace offramp::onnx
