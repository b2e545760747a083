// Products of matrices.

#include "formats/tflite/ops/table.hpp"

namespace offramp::tflite {
namespace {

Outputs fully_connected(Node& node) {
  if (node.flag("weights_format") || !node.option<std::string>("quant_spec").empty()) {
    fail<UnsupportedError>("weights that are packed for one kernel are not supported");
  }
  const Dim depth = node.stored(1).of_rank(2).size(1);
  Wire elements = node.stored(0);
  if (!node.flag("keep_num_dims") && (elements.rank() != 2 || elements.size(1) != depth)) {
    elements = elements.reshape({floor_div(product(elements.shape()), depth), depth});
  }
  const Wire x = node.dequantized(0, elements);
  return node.activated(
      plus_optional(matmul(x, node.weights(1, x, {1, 0})), node.bias(2, 0, 1, x)));
}

AxisOrder matrix_order(Wire x, bool is_transposed) {
  ir::require_min_rank(x.type(), 2, "a factor");
  AxisOrder order = row_major(x.rank());
  if (is_transposed) {
    std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  }
  return order;
}

Outputs batch_matmul(Node& node) {
  const AxisOrder left = matrix_order(node.stored(0), node.flag("adj_x"));
  const AxisOrder right = matrix_order(node.stored(1), node.flag("adj_y"));
  // Bytes times bytes may also give their plain sums.
  if (node.output_tensor().dtype == DType::Int32) {
    const auto centred = [&](int i, const AxisOrder& order) {
      const Wire wide = node.stored(i).transpose(order).cast(DType::Int32);
      const std::optional<Quantization>& parameters = node.input_tensor(i).quantization;
      return parameters ? wide - node.wire(parameters->zero_point).item().cast(DType::Int32) : wide;
    };
    return matmul(centred(0, left), centred(1, right));
  }
  const Wire x = node.input(0, left);
  return matmul(x, node.input(1, right).cast(x.dtype()));
}

constexpr OpEntry linear_table[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"FULLY_CONNECTED", fully_connected},
};

}  // namespace

const OpTable linear_ops = linear_table;

}  // namespace offramp::tflite
