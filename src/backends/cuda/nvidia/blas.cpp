#include <cublasLt.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "backends/cuda/nvidia/driver.hpp"
#include "backends/cuda/nvidia/library_plan.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"

// cuBLASLt is column-major, so it computes the transpose of the result: B^T times A^T.

namespace offramp::cuda {
namespace {

struct Blas {
  SharedLibrary library = open_toolkit_library("libcublasLt", "cuBLASLt");

  OFFRAMP_LIBRARY_FUNCTION(cublasLtCreate);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtGetStatusString);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtGetVersion);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmul);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmulDescInit_internal);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmulDescSetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmulPreferenceInit_internal);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatrixLayoutInit_internal);
  OFFRAMP_LIBRARY_FUNCTION(cublasLtMatrixLayoutSetAttribute);
};

const Blas& blas() {
  static const Blas loaded;
  return loaded;
}

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail<DeviceError>("cuBLASLt failed: {}", blas().cublasLtGetStatusString(status));
  }
}

/// One handle serves every thread, and lives as long as the context.
cublasLtHandle_t handle_of(CUcontext context) {
  static std::mutex mutex;
  static std::map<CUcontext, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[context];
  if (handle == nullptr) {
    check_blas(blas().cublasLtCreate(&handle));
  }
  return handle;
}

cudaDataType_t data_type(DType dtype) {
  return dtype == DType::Float16 ? CUDA_R_16F : dtype == DType::BFloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

template <class T>
void set(cublasLtMatmulDescOpaque_t& product, cublasLtMatmulDescAttributes_t name, T value) {
  check_blas(blas().cublasLtMatmulDescSetAttribute(&product, name, static_cast<const void*>(&value),
                                                   sizeof(T)));
}

template <class T>
void set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  check_blas(blas().cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof(T)));
}

template <class T>
void set(cublasLtMatmulPreferenceOpaque_t& wishes, cublasLtMatmulPreferenceAttributes_t name,
         T value) {
  check_blas(blas().cublasLtMatmulPreferenceSetAttribute(&wishes, name, &value, sizeof(T)));
}

cublasLtMatrixLayoutOpaque_t layout_of(const Matrices& matrices, DType dtype, std::int64_t batch,
                                       std::int64_t rows, std::int64_t columns) {
  cublasLtMatrixLayoutOpaque_t layout{};
  check_blas(blas().cublasLtMatrixLayoutInit_internal(
      &layout, sizeof layout, data_type(dtype), matrices.row_major ? columns : rows,
      matrices.row_major ? rows : columns, matrices.line_stride));
  if (batch > 1) {
    set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
    set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  }
  return layout;
}

/// A call in cuBLASLt's terms. Its descriptors are plain values, which need no freeing.
struct Problem {
  explicit Problem(const BlasCall& call)
      : out{call.out.location, true, call.columns, call.rows * call.columns},
        a_layout(layout_of(call.a, call.dtype, call.batch, call.rows, call.depth)),
        b_layout(layout_of(call.b, call.dtype, call.batch, call.depth, call.columns)),
        out_layout(layout_of(out, call.out.dtype, call.batch, call.rows, call.columns)) {
    const bool tf32 = call.tf32 && call.dtype == DType::Float32;
    check_blas(blas().cublasLtMatmulDescInit_internal(
        &product, sizeof product, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F));
    set(product, CUBLASLT_MATMUL_DESC_TRANSA, call.b.row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(product, CUBLASLT_MATMUL_DESC_TRANSB, call.a.row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE,
        call.epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
  }

  Matrices out;
  cublasLtMatrixLayoutOpaque_t a_layout;
  cublasLtMatrixLayoutOpaque_t b_layout;
  cublasLtMatrixLayoutOpaque_t out_layout;
  cublasLtMatmulDescOpaque_t product{};
};

/// What every matrix of the batch is aligned to.
std::uint32_t alignment_of(const Matrices& matrices, DType dtype) {
  const std::int64_t steps = (matrices.line_stride | matrices.batch_stride) * element_size(dtype);
  return cuda::alignment_of({.offset = matrices.location.offset | steps});
}

cublasLtMatmulPreferenceOpaque_t wishes_for(const BlasCall& call, const Problem& problem) {
  cublasLtMatmulPreferenceOpaque_t wishes{};
  check_blas(blas().cublasLtMatmulPreferenceInit_internal(&wishes, sizeof wishes));
  set(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{max_workspace_bytes});
  set(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(call.b, call.dtype));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(call.a, call.dtype));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
      alignment_of(problem.out, call.out.dtype));
  set(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
      alignment_of(problem.out, call.out.dtype));
  return wishes;
}

class BlasPlan final : public LibraryPlan {
 public:
  BlasPlan(cublasLtHandle_t handle, const BlasCall& call,
           const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), call_(call), problem_(call), choice_(choice) {}

  std::size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void run(const LaunchFrame& frame) const override {
    Problem problem = problem_;
    const LibraryEpilogue& epilogue = call_.epilogue;
    if (epilogue.bias) {
      set(problem.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, frame.address(*epilogue.bias));
    }
    const float alpha = 1;
    const float beta = epilogue.residual ? 1 : 0;
    check_blas(blas().cublasLtMatmul(
        handle_, &problem.product, &alpha, frame.address(call_.b.location), &problem.b_layout,
        frame.address(call_.a.location), &problem.a_layout, &beta,
        frame.address(epilogue.residual.value_or(call_.out.location)), &problem.out_layout,
        frame.address(call_.out.location), &problem.out_layout, &choice_.algo, frame.workspace,
        workspace_bytes(), frame.stream));
  }

 private:
  cublasLtHandle_t handle_;
  BlasCall call_;
  Problem problem_;
  cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

LibraryPlans plan_call(const BlasCall& call, CUcontext context, std::size_t count) {
  if (std::max({call.batch, call.rows, call.columns, call.depth}) > INT32_MAX) {
    return {};
  }
  cublasLtHandle_t handle = handle_of(context);
  Problem problem(call);
  cublasLtMatmulPreferenceOpaque_t wishes = wishes_for(call, problem);
  // Always asking for as many keeps the order the same.
  std::array<cublasLtMatmulHeuristicResult_t, 8> choices{};
  int found = 0;
  if (blas().cublasLtMatmulAlgoGetHeuristic(handle, &problem.product, &problem.b_layout,
                                            &problem.a_layout, &problem.out_layout,
                                            &problem.out_layout, &wishes, choices.size(),
                                            choices.data(), &found) != CUBLAS_STATUS_SUCCESS) {
    return {};
  }
  LibraryPlans plans;
  for (int i = 0; i < found && plans.size() < count; ++i) {
    plans.push_back(std::make_shared<BlasPlan>(handle, call, choices[i]));
  }
  return plans;
}

std::size_t blas_version() {
  return blas().cublasLtGetVersion();
}

}  // namespace offramp::cuda
