#pragma once

#include "backends/cuda/codegen/gemm_call.hpp"
#include "backends/cuda/codegen/integer_gemm_call.hpp"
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
  void add(std::optional<Gemm> gemm, std::function<Call()> last = {});
  void add(std::optional<IntegerGemm> gemm) { integer_gemm_ = std::move(gemm); }
  /// Makes every route in floats begin with this call.
  void precede_all(std::function<Call()> call) { prelude_ = std::move(call); }
  void add_integer(Gemm gemm) { byte_gemm_ = std::move(gemm); }
  /// Says that the direct kernel loops over a window. It then waits for memory at every tap, and is
  /// slow however little work there is.
  void slide_window() { is_tiny_ = is_tiny_ && !gemm_; }
  /// Appends the step. `direct` computes it without a library.
  void finish(std::string name, std::function<gpu::Kernel()> direct) &&;

 private:
  template <class LibraryCall>
  void add_library(const std::string& name, LibraryCall call, bool can_fuse);
  std::vector<Route> tiled_routes(const std::string& name, Gemm gemm) const;
  /// These two use neither the site nor the result.
  std::vector<Route> take_tiled();
  std::vector<Route> take_ranked(std::function<gpu::Kernel()> direct);
  std::optional<LibraryEpilogue> library_epilogue();
  const View& raw_result();

  gpu::Site* site_;
  PlanBuilder* builder_;
  const gpu::Result* result_;
  AxisOrder order_;
  DType factor_type_;
  double flops_;
  /// Whether the direct kernel takes no longer than its launch.
  bool is_tiny_;
  std::optional<View> raw_;
  std::vector<Route> library_;
  std::optional<Gemm> gemm_;
  std::function<Call()> after_gemm_;
  std::optional<Gemm> byte_gemm_;
  std::optional<IntegerGemm> integer_gemm_;
  std::function<Call()> prelude_;
};

/// A view of rank 3 as matrices that cuBLASLt can read, if it is.
std::optional<Matrices> as_matrices(const View& view);

/// Whether a library or a tiled kernel multiplies matrices of this type.
bool is_accelerated(DType dtype);

void lower_conv(gpu::Site& site);
void lower_matmul(gpu::Site& site);
void lower_recurrence(gpu::Site& site);
/// Whether one kernel computes this Attention or CachedAttention.
bool has_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Settings& settings);
void lower_attention(gpu::Site& site);
void lower_cached_attention(gpu::Site& site);

}  // namespace offramp::cuda
