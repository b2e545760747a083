#include "toolkits/gpu/lower/indices.hpp"

namespace offramp::gpu {

CheckedIndex::CheckedIndex(Scalar given, std::int64_t extent) {
  Kernel& kernel = *given.kernel;
  const Scalar found = kernel.cast(given, DType::Int64);
  const Scalar limit = kernel.cast(kernel.size(extent), DType::Int64);
  const Scalar zero = kernel.constant(0, DType::Int64);
  const Scalar wrapped = kernel.select(found < zero, found + limit, found);
  const Scalar is_inside =
      kernel.binary(ir::BinaryKind::LessEqual, zero, wrapped) & (wrapped < limit);
  fits = kernel.checked(is_inside, Fault::IndexOutOfRange, found, limit);
  position = kernel.cast(kernel.select(fits, wrapped, zero), index_type);
}

}  // namespace offramp::gpu
