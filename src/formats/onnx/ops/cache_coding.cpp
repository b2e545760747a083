#include "formats/onnx/ops/cache_coding.hpp"

#include "formats/onnx/ops/checks.hpp"
#include "formats/onnx/ops/packing.hpp"
#include "ir/ops/quantize.hpp"

namespace offramp::onnx {
namespace {

constexpr double middle_nibble = 8;

}  // namespace

CacheCoding::CacheCoding(Node& node, int which, Wire rows, int first_scale, bool is_packed)
    : node_(&node), dtype_(rows.dtype()), is_packed_(is_packed) {
  const Name kind = which == 0 ? "k_quant_type" : "v_quant_type";
  refuse_if(node.text(kind, "NONE") == "PER_TOKEN", "a cache with PER_TOKEN scales");
  if (!node.choice<bool>(kind, {{"NONE", false}, {"PER_TENSOR", true}, {"PER_CHANNEL", true}})) {
    return;
  }
  const Wire given = node.input(first_scale + which).widened();
  scale_ =
      product(given.shape()) == 1 ? given.item() : given.reshape({rows.size(1), 1, rows.size(3)});
  stored_ = node.has_input(3) ? node.input(3 + which).dtype()
            : is_packed_      ? DType::UInt8
                              : DType::Int8;
}

Wire CacheCoding::encode(Wire rows) const {
  if (!scale_) {
    return rows;
  }
  // A channel that was always zero in calibration has a scale of zero.
  const Wire zero = scale_.scalar(0);
  const Wire steps = where(equal(scale_, zero), zero, rows.widened() / scale_);
  if (stored_ == DType::Float8E4M3FN) {
    return steps.apply(ir::Quantize{stored_}, {steps.scalar(1)});
  }
  const double half = is_packed_ ? middle_nibble : 128;
  const Wire codes =
      steps.apply(UnaryKind::Round).apply(BinaryKind::Max, -half).apply(BinaryKind::Min, half - 1);
  if (!is_packed_) {
    return codes.cast(stored_);
  }
  const auto nibble = [&](int i) {
    return codes.stride(3, i, 2, floor_div(codes.size(3), 2)) + middle_nibble;
  };
  return (nibble(0) + (nibble(1) * 16)).cast(stored_);
}

Wire CacheCoding::decode(Wire cache) const {
  if (!scale_) {
    return cache;
  }
  const Wire codes =
      is_packed_ ? to_digits(*node_, cache.cast(DType::Int32), 16, 2) + -middle_nibble : cache;
  return (codes.cast(scale_.dtype()) * scale_).cast(dtype_);
}

}  // namespace offramp::onnx
