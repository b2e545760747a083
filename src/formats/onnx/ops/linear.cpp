// Matrix products and their kin.

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/activation.hpp"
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
    const Wire matrix = i == 0 && node.opset() >= 29 ? node.input(i) : node.input(i).of_rank(2);
    return node.flag(transposed) && matrix.rank() > 1 ? matrix.transposed() : matrix;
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

Outputs fused_gemm(Node& node) {
  const Wire product = gemm(node).wires.front();
  Reals alphas = node.reals("activation_alpha");
  Reals betas = node.reals(node.has("activation_gamma") ? "activation_gamma" : "activation_beta");
  return node.has("activation") ? NamedActivation(node.text("activation"), alphas, betas)(product)
                                : product;
}

Outputs gemm_fast_gelu(Node& node) {
  return plus_optional(matmul(node.input(0), node.input(1)), node.optional_input(2))
      .apply(ir::Activation{ir::ActivationKind::GeluTanh});
}

/// By way of a product, as ONNX Runtime has it: the differences would take memory for every pair.
Outputs pairwise_distances(Node& node) {
  const bool takes_root =
      node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  const Wire a = node.input(0).of_rank(2);
  const Wire b = node.input(1).of_rank(2);
  const Wire squares =
      ((matmul(a, b.transposed()) * -2) + sum(a * a, {1}) + sum(b * b, {1}).transposed())
          .apply(BinaryKind::Max, 0.0);
  return takes_root ? squares.apply(UnaryKind::Sqrt) : squares;
}

constexpr OpEntry linear_table[] = {
    {"Det", determinant},
    {"Gemm", in_float32_if_scaled<gemm>},
    {"MatMul", mat_mul},
    {"CDist", pairwise_distances, microsoft_domain},
    {"FusedGemm", in_float32<fused_gemm>, microsoft_domain},
    {"FusedMatMul", in_float32_if_scaled<fused_mat_mul>, microsoft_domain},
    {"GemmFastGelu", in_float32<gemm_fast_gelu>, microsoft_domain},
    {"TransposeMatMul", in_float32_if_scaled<fused_mat_mul>, microsoft_domain},
};

}  // namespace

const OpTable linear_ops = linear_table;

}  // namespace offramp::onnx
