#pragma once

#include <string>

#include "ir/ops/window.hpp"
#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// All of a 5x5 window, or one row of a larger one. More would take long to compile.
inline constexpr std::int64_t most_unrolled_taps = 25;

/// An `ir::Window` at concrete shapes.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;

  static Window of(const ir::Window& window, const Bindings& bindings);
  int rank() const { return static_cast<int>(kernel.size()); }
};

/// A Conv or ConvTranspose with its tensors in memory. The bias is part of the result's epilogue.
struct Convolution {
  View x;
  View weights;
  Result result;
  Window window;
  std::int64_t groups = 1;
  bool transposed = false;

  /// Takes the result, channels last, and the bias from `site`.
  static Convolution of(Site& site, View x, View weights);
  /// Such as "conv 3x3".
  std::string name(const Shape& kernel) const;
};

/// Whether each output channel of the site's Conv reads one input channel of several.
bool is_depthwise(const Site& site);

/// Computes each output by itself. It suits depthwise and small convolutions, and any type.
Kernel direct_kernel(const Convolution& convolution);

/// A transposed convolution is a product, which gives each input position's *share* in the outputs
/// that it reaches, and then sums of those. The shares are [N, positions..., groups, taps...,
/// outputs of a group].
Shape shares_shape(const Convolution& convolution);
/// The most shares that are kept in memory.
inline constexpr std::int64_t most_shares = 1 << 27;
/// The weights of the site as that product reads them: its columns, and then its depth.
View weights_for_shares(Site& site, DType dtype);
Kernel sum_of_shares_kernel(const Convolution& convolution, const View& shares);

/// Lays the columns that each window of a convolution covers side by side as channels, so that
/// an image with few channels fills whole vectors. `to` is [N, columns * C and zeros, ...,
/// windows].
Kernel unfold_columns_kernel(const View& x, const Window& window, const View& to);

}  // namespace offramp::gpu
