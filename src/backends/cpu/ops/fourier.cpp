#include "ir/ops/fourier.hpp"

#include <cmath>
#include <numbers>

#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

// Vocoders such as Kokoro take each bin's phase as atan(imaginary / real), and one bin of 0 + 0i
// makes all their sound NaN. So an empty bin must be left as much rounding noise as the reference
// leaves it: the transform runs in double, and ends with a radix of 2, whose root is inexact.

/// The odd ones, and then as many fours as can be, since theirs is the fastest butterfly.
std::vector<Index> radices_of(Index length) {
  const bool is_even = length % 2 == 0;
  length /= is_even ? 2 : 1;
  std::vector<Index> radices;
  for (; length % 4 == 0; length /= 4) {
    radices.push_back(4);
  }
  for (Index factor = 2; factor * factor <= length; ++factor) {
    for (; length % factor == 0; length /= factor) {
      radices.push_back(factor);
    }
  }
  if (length > 1) {
    radices.push_back(length);
  }
  std::ranges::stable_partition(radices, [](Index radix) { return radix % 2 == 1; });
  if (is_even) {
    radices.push_back(2);
  }
  return radices;
}

/// Transforms as many signals at once as a vector has lanes.
class FourierStep {
 public:
  FourierStep(Planner& planner, const ir::Node& node, bool inverse)
      : inverse_(inverse),
        lanes_(planner.target().kernels->typed_panel_bytes / (2 * Index{sizeof(double)})),
        in_(planner.dense_input(node.inputs[0])) {
    const Shape shape = planner.shape(node.output());
    length_ = shape[shape.size() - 2];
    signals_ = element_count(shape) / (2 * length_);
    radices_ = radices_of(length_);
    out_ =
        planner.layout().output(node.output(), row_major(static_cast<int>(shape.size()))).location;
    buffers_ = planner.workspace(checked_multiply(length_, 4 * lanes_ * sizeof(double)));
    for (Index k = 0; k < length_; ++k) {
      const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) /
                           static_cast<double>(length_);
      roots_.push_back(std::cos(angle));
      roots_.push_back(std::sin(angle));
    }
  }

  void operator()(const Frame& frame) const {
    frame.for_ranges(divide_up(signals_, lanes_), 16 * length_ * lanes_,
                     [&](Index begin, Index end, int thread) {
                       for (Index first = begin * lanes_; first < end * lanes_; first += lanes_) {
                         transform(frame, first, std::min(lanes_, signals_ - first),
                                   frame.at<double>(buffers_, thread));
                       }
                     });
  }

 private:
  void transform(const Frame& frame, Index first, Index count, double* held) const {
    const Index parts = 2 * length_;
    const Index lanes = lanes_;
    const float* in = frame.at(in_) + first * parts;
    float* out = frame.at(out_) + first * parts;
    double* spare = held + parts * lanes;
    for (Index lane = 0; lane < lanes; ++lane) {
      const float* signal = in + std::min(lane, count - 1) * parts;
      for (Index i = 0; i < parts; ++i) {
        held[i * lanes + lane] = signal[i];
      }
    }
    Index stride = 1;
    for (const Index radix : radices_) {
      frame.kernels().fourier_pass({held, spare, roots_.data(), length_, radix, stride});
      std::swap(held, spare);
      stride *= radix;
    }
    const double factor = inverse_ ? 1 / static_cast<double>(length_) : 1;
    for (Index lane = 0; lane < count; ++lane) {
      for (Index i = 0; i < parts; ++i) {
        out[lane * parts + i] = static_cast<float>(held[i * lanes + lane] * factor);
      }
    }
  }

  bool inverse_;
  Index lanes_;
  Location in_;
  Location out_;
  Index length_;
  Index signals_;
  Workspace buffers_;
  std::vector<Index> radices_;
  std::vector<double> roots_;
};

}  // namespace

PlanFunction lower_fourier(Lowering& lowering) {
  lowering.require_float32();
  return
      [inverse = lowering.op().as<ir::Fourier>()->inverse](Planner& planner, const ir::Node& node) {
        planner.add("fft", FourierStep(planner, node, inverse));
      };
}

}  // namespace offramp::cpu
