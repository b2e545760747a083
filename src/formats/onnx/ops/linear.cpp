// Matrix products and their kin.

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/determinant.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

Outputs mat_mul(Node& node) {
  return matmul(node.input(0), node.input(1));
}

Wire scaled(Wire x, double factor) {
  const bool fractional = !is_float(x.dtype()) && factor != 1;
  return fractional ? (x.cast(DType::Float64) * factor).cast(x.dtype()) : x * factor;
}

Outputs gemm(Node& node) {
  node.ignore({"broadcast"});
  const auto operand = [&](int i, Name transposed) {
    const Wire matrix = node.input(i).of_rank(2);
    return node.flag(transposed) ? matrix.transposed() : matrix;
  };
  const Wire a = operand(0, "transA");
  const Wire result = scaled(matmul(a, operand(1, "transB")), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  if (!node.has_input(2) || beta == 0) {
    node.ignore_inputs({2});
    return result;
  }
  return (result + scaled(node.input(2), beta)).reshape(result.shape());
}

Outputs fused_mat_mul(Node& node) {
  const auto operand = [&](int i, Name transposed, Name batch_transposed) {
    const Wire x = node.flag(batch_transposed) ? node.input(i).move_axis(0, -2) : node.input(i);
    return node.flag(transposed) && x.rank() > 1 ? x.transposed() : x;
  };
  const Wire a = operand(0, "transA", "transBatchA");
  return matmul(a, operand(1, "transB", "transBatchB")) * node.real("alpha", 1);
}

/// A product that is not scaled afterwards keeps its factors narrow.
template <Translator translator>
Outputs in_float32_if_scaled(Node& node) {
  const bool is_scaled = node.real("alpha", 1) != 1 || (node.has("beta") && node.real("beta") != 1);
  return is_scaled ? in_float32<translator>(node) : translator(node);
}

Outputs determinant(Node& node) {
  return node.input(0).apply(ir::Det{});
}

constexpr OpEntry linear_table[] = {
    {"Det", determinant},
    {"Gemm", in_float32_if_scaled<gemm>},
    {"MatMul", mat_mul},
    {"FusedMatMul", in_float32_if_scaled<fused_mat_mul>, microsoft_domain},
    {"TransposeMatMul", in_float32_if_scaled<fused_mat_mul>, microsoft_domain},
};

}  // namespace

OpTable linear_ops() {
  return linear_table;
}

}  // namespace offramp::onnx
