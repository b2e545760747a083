#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <string>

#include "offramp/error.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

constexpr std::string_view cuda_prefix = "cuda:";

constexpr auto codes = std::to_array<std::pair<DType, Code>>({
    {DType::Float16, Code::Float},
    {DType::Float32, Code::Float},
    {DType::Float64, Code::Float},
    {DType::BFloat16, Code::Bfloat},
    {DType::Int8, Code::Int},
    {DType::Int16, Code::Int},
    {DType::Int32, Code::Int},
    {DType::Int64, Code::Int},
    {DType::UInt8, Code::UInt},
    {DType::UInt16, Code::UInt},
    {DType::UInt32, Code::UInt},
    {DType::UInt64, Code::UInt},
    {DType::Bool, Code::Bool},
    {DType::Complex64, Code::Complex},
    {DType::Complex128, Code::Complex},
});

nb::dlpack::dtype dlpack_type(const std::pair<DType, Code>& entry) {
  return {static_cast<std::uint8_t>(entry.second),
          static_cast<std::uint8_t>(bit_width(entry.first)), 1};
}

}  // namespace

Tensor from_dlpack(nb::handle capsule, bool to_write) {
  const auto array = std::make_shared<nb::ndarray<nb::ro>>();
  if (nb::ndarray<> writable; !to_write) {
    *array = nb::cast<nb::ndarray<nb::ro>>(capsule);
  } else if (nb::try_cast(capsule, writable)) {
    *array = nb::ndarray<nb::ro>(writable);
  } else {
    throw InputError("the tensor is read-only");
  }
  const auto* const entry = std::ranges::find(codes, array->dtype(), dlpack_type);
  if (entry == codes.end()) {
    throw InputError("a tensor of this element type cannot come through DLPack");
  }
  const Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  std::int64_t dense = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    if (array->size() > 0 && shape[axis] > 1 && array->stride(axis) != dense) {
      throw InputError("a tensor on a device must be contiguous");
    }
  }
  return Tensor::borrow_on(std::string(cuda_prefix) + std::to_string(array->device_id()),
                           entry->first, shape, array->data(), array);
}

nb::object to_dlpack(const Tensor& tensor) {
  const auto* const entry =
      std::ranges::find(codes, tensor.dtype(), &std::pair<DType, Code>::first);
  if (entry == codes.end() || !tensor.location().starts_with(cuda_prefix)) {
    throw nb::buffer_error("DLPack cannot describe this tensor's type or device");
  }
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int ordinal = std::stoi(std::string(tensor.location().substr(cuda_prefix.size())));
  return nb::cast(nb::ndarray<>(tensor.pointer(), shape.size(), shape.data(), owner, nullptr,
                                dlpack_type(*entry), nb::device::cuda::value, ordinal));
}

}  // namespace offramp::python
