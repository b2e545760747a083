// The Fourier transform, and the ways from its complex numbers back to real ones.

#include "formats/tflite/ops/table.hpp"
#include "ir/ops/fourier.hpp"

namespace offramp::tflite {
namespace {

/// Over the last two axes, which are first cut or padded to the given lengths.
Outputs real_fft_2d(Node& node) {
  const Wire x = node.input(0);
  const Dims lengths = node.dims(1);
  require_count(lengths.size(), 2, "lengths");
  const Wire column = x.unsqueeze(-1);
  Dims after(column.rank(), 0);
  for (const int i : {0, 1}) {
    node.require_at_least(lengths[i], 1, "the length of a transform");
    after[x.axis(i - 2)] = lengths[i] - x.size(i - 2);
  }
  after.back() = 1;
  const Wire pairs =
      formats::pad_or_crop(column, ir::PadMode::Constant, Dims(after.size(), 0), after, {});
  Wire spectrum = pairs.apply(ir::Fourier{}).narrow(-2, 0, floor_div(lengths[1], 2) + 1);
  if (lengths[0] != 1) {
    spectrum = spectrum.move_axis(-3, -2).apply(ir::Fourier{}).move_axis(-3, -2);
  }
  Outputs outputs = spectrum.at(-1, 0);
  outputs.imaginary = {spectrum.at(-1, 1)};
  return outputs;
}

Wire part_of(Node& node, ComplexPart part) {
  node.select_part(part);
  return node.stored(0);
}

template <ComplexPart part>
Outputs take_part(Node& node) {
  return part_of(node, part);
}

Outputs magnitude(Node& node) {
  const Wire real = part_of(node, ComplexPart::Real);
  const Wire imaginary = part_of(node, ComplexPart::Imaginary);
  return ((real * real) + (imaginary * imaginary)).apply(UnaryKind::Sqrt);
}

constexpr OpEntry signal_table[] = {
    {"COMPLEX_ABS", magnitude},
    {"IMAG", take_part<ComplexPart::Imaginary>},
    {"REAL", take_part<ComplexPart::Real>},
    {"RFFT2D", real_fft_2d},
};

}  // namespace

const OpTable signal_ops = signal_table;

}  // namespace offramp::tflite
