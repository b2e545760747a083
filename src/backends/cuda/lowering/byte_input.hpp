#pragma once

#include "backends/cuda/lowering/routes.hpp"

namespace offramp::cuda {

/// The left factor of a quantised layer. Routes on integers read its bytes, and the others a copy
/// in floats that they make first.
class ByteInput {
 public:
  /// None unless the site is such a layer. Both forms are dense in `order`.
  static std::optional<ByteInput> of(gpu::Site& site, const AxisOrder& order, DType real_type);

  const View& real() const { return real_; }

  /// Each takes the layer as the float routes have it, and comes after those.
  void add_routes(Routes& routes, const gpu::Convolution& convolution, bool is_pointwise) const;
  void add_routes(Routes& routes, const gpu::Result& product) const;

 private:
  ByteInput(gpu::Site& site, const gpu::ByteFactors& layer, const AxisOrder& order,
            DType real_type);

  /// A row for each output, in the order in which the kernel meets the bytes.
  Tensor weight_rows() const;
  View packed_weights() const;
  /// Scales sums of integers to the real result before the rest of the epilogue.
  gpu::Result rescaling(gpu::Result result, int trailing_axes) const;
  std::optional<Gemm> as_matrices(const gpu::Result& result, const AxisOrder& order) const;
  void add(Routes& routes, std::optional<Gemm> gemm) const;

  gpu::Site* site_;
  const gpu::ByteFactors* layer_;
  View bytes_;
  View real_;
};

}  // namespace offramp::cuda
