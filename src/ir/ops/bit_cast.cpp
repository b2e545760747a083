#include "ir/ops/bit_cast.hpp"

namespace offramp::ir {

Types BitCast::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  const int ratio = bit_width(x.dtype) / bit_width(to);
  if (x.dtype == DType::String || to == DType::String || ratio == 0 ||
      (ratio > 1 && x.rank() == 0)) {
    fail<ModelError>("the bits of {} cannot be read as {}", x, to);
  }
  Dims shape = x.shape;
  if (ratio > 1) {
    shape.back() = shape.back() * ratio;
  }
  return {{to, shape}};
}

void BitCast::evaluate(Evaluation& evaluation) const {
  const Tensor& x = evaluation.input(0);
  const std::size_t offset = Storage::offset(x) * bit_width(x.dtype()) / 8;
  // Only 0 and 1 are valid as a `bool`.
  const DType stored = to == DType::Bool ? DType::UInt8 : to;
  evaluation.set_output(
      0, cast(tensor_at(Storage::buffer(x), offset, stored, evaluation.output_shape()), to));
}

}  // namespace offramp::ir
