#pragma once

#include "backends/cuda/codegen/gemm_call.hpp"
#include "backends/cuda/lowering/plan_builder.hpp"

namespace offramp::cuda {

/// Collects the ways to compute one convolution or product, and ranks them.
class Routes {
 public:
  /// The result is laid out in `order`, whose innermost axis is the columns or output channels.
  /// `depth` products are added up for each of its elements.
  Routes(gpu::Site& site, const gpu::Result& result, AxisOrder order, DType factor_type,
         std::int64_t depth);

  /// The routes fill in the calls' `out` and `epilogue`.
  void add(const BlasCall& call);
  /// It comes after the others. `first`, if given, makes its input.
  void add(const DnnCall& call, const std::function<Call()>& first);
  /// `last`, if given, makes the result from what the product gives.
  void add(std::optional<Gemm> gemm, const std::function<Call()>& last = {});
  /// Makes every route in floats begin with this call.
  void precede_all(std::function<Call()> call) { prelude_ = std::move(call); }
  void add_integer(Gemm gemm);
  /// Appends the step. `direct` computes it without a library.
  void finish(std::string name, std::function<gpu::Kernel()> direct);

 private:
  template <class LibraryCall>
  void add_library(const std::string& name, LibraryCall call, bool can_fuse);
  std::vector<Route> tiled_routes(const std::string& name, Gemm gemm) const;
  std::optional<LibraryEpilogue> library_epilogue();
  const View& raw_result();

  gpu::Site* site_;
  PlanBuilder* builder_;
  const gpu::Result* result_;
  AxisOrder order_;
  DType factor_type_;
  double flops_;
  std::optional<View> raw_;
  std::vector<Route> library_;
  std::vector<Route> tiled_;
  std::vector<Route> integer_;
  std::function<Call()> prelude_;
};

/// A view of rank 3 as matrices that cuBLASLt can read, if it is.
std::optional<Matrices> as_matrices(const View& view);

/// Whether the libraries and the tiled kernel multiply matrices of this type.
bool is_accelerated(DType dtype);

void lower_conv(gpu::Site& site);
void lower_matmul(gpu::Site& site);
void lower_recurrence(gpu::Site& site);
/// Whether one kernel computes this Attention or CachedAttention.
bool has_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Settings& settings);
void lower_attention(gpu::Site& site);
void lower_cached_attention(gpu::Site& site);

}  // namespace offramp::cuda
