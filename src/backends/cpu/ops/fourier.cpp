#include "ir/ops/fourier.hpp"

#include <cmath>
#include <numbers>

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

/// As many fours as can be, since theirs is the fastest butterfly. With the odd radices first, the
/// highest frequency of a real signal meets only real roots, and so is exactly real.
std::vector<Index> radices_of(Index length) {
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
  return radices;
}

/// Transforms as many signals at once as a vector has lanes.
class FourierStep {
 public:
  FourierStep(Planner& planner, const ir::Node& node, bool inverse)
      : inverse_(inverse),
        lanes_(planner.target().kernels->lanes),
        in_(planner.dense_input(node.inputs[0])) {
    const Shape shape = planner.shape(node.output());
    length_ = shape[shape.size() - 2];
    signals_ = element_count(shape) / (2 * length_);
    radices_ = radices_of(length_);
    out_ =
        planner.layout().output(node.output(), row_major(static_cast<int>(shape.size()))).location;
    buffers_ = planner.workspace(checked_multiply(length_, 4 * lanes_ * sizeof(float)));
    for (Index k = 0; k < length_; ++k) {
      const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) /
                           static_cast<double>(length_);
      roots_.push_back(static_cast<float>(std::cos(angle)));
      roots_.push_back(2 * k == length_ ? 0 : static_cast<float>(std::sin(angle)));
    }
  }

  void operator()(const Frame& frame) const {
    frame.for_ranges(divide_up(signals_, lanes_), 16 * length_ * lanes_,
                     [&](Index begin, Index end, int thread) {
                       for (Index first = begin * lanes_; first < end * lanes_; first += lanes_) {
                         transform(frame, first, std::min(lanes_, signals_ - first),
                                   frame.at(buffers_, thread));
                       }
                     });
  }

 private:
  void transform(const Frame& frame, Index first, Index count, float* held) const {
    const Index floats = 2 * length_;
    float* spare = held + floats * lanes_;
    if (count < lanes_) {
      std::fill(held, spare, 0.0F);
    }
    copy_block(reinterpret_cast<const std::byte*>(frame.at(in_) + first * floats), {1, floats},
               reinterpret_cast<std::byte*>(held), {lanes_, 1}, floats, count, sizeof(float));
    Index stride = 1;
    for (const Index radix : radices_) {
      frame.kernels().fourier_pass({held, spare, roots_.data(), length_, radix, stride});
      std::swap(held, spare);
      stride *= radix;
    }
    if (inverse_) {
      const float factor = 1 / static_cast<float>(length_);
      frame.kernels().scale_rows({.data = held, .count = 1, .size = floats * lanes_}, &factor,
                                 held);
    }
    copy_block(reinterpret_cast<const std::byte*>(held), {1, lanes_},
               reinterpret_cast<std::byte*>(frame.at(out_) + first * floats), {floats, 1}, count,
               floats, sizeof(float));
  }

  bool inverse_;
  Index lanes_;
  Location in_;
  Location out_;
  Index length_;
  Index signals_;
  Workspace buffers_;
  std::vector<Index> radices_;
  std::vector<float> roots_;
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
