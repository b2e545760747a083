#include "formats/tflite/file/tensor_reader.hpp"

#include <array>

#include "formats/tflite/file/sparsity.hpp"
#include "ir/evaluation.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::tflite {
namespace {

namespace tensor_field {
constexpr int shape = 0, type = 1, buffer = 2, name = 3, quantization = 4, is_variable = 5,
              sparsity = 6, shape_signature = 7, external_buffer = 10;
}
namespace quantization_field {
constexpr int scale = 2, zero_point = 3, details_type = 4, details = 5, quantized_dimension = 6;
}
namespace block_field {
constexpr int scales = 0, zero_points = 1, block_size = 2, block_shape = 3;
}
namespace buffer_field {
constexpr int data = 0, offset = 1, size = 2;
}

constexpr std::uint8_t blockwise_details = 2;
constexpr std::uint8_t resource_type = 13;
/// LiteRT's kernels stop at 8.
constexpr std::size_t most_axes = 32;

DType dtype_of_code(std::uint8_t code) {
  using enum DType;
  constexpr auto types = std::to_array<DType>(
      {Float32,   Float16, Int32,    UInt8,      Int64,  String,       Bool,      Int16,
       Complex64, Int8,    Float64,  Complex128, UInt64, Int32,        Undefined, UInt32,
       UInt16,    Int4,    BFloat16, Int2,       UInt4,  Float8E4M3FN, Float8E5M2});
  return code < types.size() ? types[code] : Undefined;
}

/// The buffer holds their number, where each starts, where the last ends, and then their bytes.
Tensor read_strings(std::string_view bytes, const Shape& shape) {
  const auto entry = [&](std::size_t i) -> std::size_t {
    std::uint32_t value = 0;
    if (i >= bytes.size() / sizeof(value)) {
      fail<ModelError>("the list of strings is cut off");
    }
    std::memcpy(&value, bytes.data() + (i * sizeof(value)), sizeof(value));
    return value;
  };
  std::vector<std::string> strings;
  for (std::size_t i = 1; i <= entry(0); ++i) {
    if (entry(i) > entry(i + 1) || entry(i + 1) > bytes.size()) {
      fail<ModelError>("string {} lies outside its buffer", i - 1);
    }
    strings.emplace_back(bytes.substr(entry(i), entry(i + 1) - entry(i)));
  }
  if (std::ssize(strings) != element_count(shape)) {
    fail<ModelError>("{} strings do not fill the shape {}", strings.size(), bracketed(shape));
  }
  return Tensor::of(shape, strings);
}

std::optional<Quantization> read_quantization(const FlatTable& table, const Shape& shape) {
  const std::vector<float> scales = table.numbers<float>(quantization_field::scale);
  Ints zeros = table.numbers<std::int64_t>(quantization_field::zero_point);
  // Converters write a single scale of zero for integers that stand for themselves.
  if (scales.empty() || (scales.size() == 1 && scales[0] == 0)) {
    return std::nullopt;
  }
  if (zeros.size() <= 1) {
    zeros.resize(scales.size(), zeros.empty() ? 0 : zeros[0]);
  }
  if (zeros.size() != scales.size()) {
    fail<ModelError>("it has {} scales, but {} zero points", scales.size(), zeros.size());
  }
  if (scales.size() == 1) {
    return Quantization{Tensor::of({}, scales), Tensor::of({}, zeros)};
  }
  // Some give a bias the axis of its weights.
  const int axis =
      shape.size() == 1 ? 0 : table.scalar<std::int32_t>(quantization_field::quantized_dimension);
  if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != std::ssize(scales)) {
    fail<ModelError>("{} scales do not fit axis {} of {}", scales.size(), axis, bracketed(shape));
  }
  return Quantization{Tensor::of({shape[axis]}, scales), Tensor::of({shape[axis]}, zeros), axis};
}

}  // namespace

std::string_view TensorReader::range(std::uint64_t offset, std::uint64_t size) const {
  const std::string_view all = file_->bytes().unread();
  if (offset > all.size() || size > all.size() - offset) {
    fail<ModelError>(
        "the TFLite file is truncated: it needs {} bytes at offset {}, but has only {} in all",
        size, offset, all.size());
  }
  return all.substr(offset, size);
}

std::string_view TensorReader::buffer(std::uint32_t index) const {
  if (index >= buffers_.size()) {
    if (index == 0) {
      return {};
    }
    fail<ModelError>("buffer {} is asked for, but the file has {}", index, buffers_.size());
  }
  const FlatTable& table = buffers_[index];
  // An offset of 1 is the converter's mark for one that it has not filled in.
  const auto offset = table.scalar<std::uint64_t>(buffer_field::offset);
  return offset > 1 ? range(offset, table.scalar<std::uint64_t>(buffer_field::size))
                    : table.place(buffer_field::data);
}

const Tensor& TensorReader::elements(std::uint32_t index, DType dtype) {
  Tensor& tensor = elements_[{index, dtype}];
  if (tensor.dtype() == DType::Undefined) {
    const std::string_view place = buffer(index);
    const auto count =
        static_cast<std::int64_t>(std::uint64_t{place.size()} * 8 / bit_width(dtype));
    file_->spend(place.size());
    // Only 0 and 1 are valid as a `bool`.
    const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
    tensor = count == 0 ? Tensor(stored, {0})
                        : file_->bytes().tensor_at(place.substr(0, storage_size(stored, count)),
                                                   stored, {count});
    tensor = stored == dtype ? tensor : cast(tensor, dtype);
  }
  return tensor;
}

Tensor TensorReader::read_data(const FlatTable& table, DType dtype, const Shape& shape) {
  const auto index = table.scalar<std::uint32_t>(tensor_field::buffer);
  const std::string_view place = buffer(index);
  if (const FlatTable sparsity = table.table(tensor_field::sparsity); sparsity && is_plain(dtype)) {
    // It takes a position for each element to unfold the tensor.
    densified_bytes_ =
        checked_add(static_cast<std::int64_t>(densified_bytes_),
                    static_cast<std::int64_t>(storage_size(DType::Int64, element_count(shape))));
    ir::check_allocation(densified_bytes_, limits_.max_allocation);
    return densify(sparsity, elements(index, dtype), shape);
  }
  if (place.empty()) {
    return {};
  }
  if (dtype == DType::String) {
    file_->spend(place.size());
    return read_strings(file_->bytes().read(place), shape);
  }
  const Tensor& all = elements(index, dtype);
  if (element_count(shape) > all.size()) {
    fail<ModelError>("{}{} needs {} bytes, but its buffer has {}", dtype, bracketed(shape),
                     storage_size(dtype, element_count(shape)), place.size());
  }
  return strided_view(all, 0, shape, dense_strides(shape));
}

void TensorReader::read_one(const FlatTable& table, TensorDef& tensor) {
  const auto code = table.scalar<std::uint8_t>(tensor_field::type);
  const Shape shape = table.numbers<std::int32_t, std::int64_t>(tensor_field::shape);
  const Shape signature = table.numbers<std::int32_t, std::int64_t>(tensor_field::shape_signature);
  if (shape.size() > most_axes) {
    fail<ModelError>("expected at most {} axes, found {}", most_axes, shape.size());
  }
  tensor.dtype = dtype_of_code(code);
  tensor.shape = signature.size() == shape.size() ? signature : shape;
  if (tensor.dtype == DType::Undefined) {
    tensor.refusal = fmt::format("its type, number {} of the schema, is not supported", code);
  } else if (table.scalar<std::uint32_t>(tensor_field::external_buffer) != 0) {
    tensor.refusal = "its elements lie in another file, which is not supported";
  } else if (code == resource_type) {
    tensor.shape = {};
  } else if (table.scalar<std::uint8_t>(tensor_field::is_variable) != 0 && is_plain(tensor.dtype)) {
    ir::check_allocation(storage_size(tensor.dtype, element_count(shape)), limits_.max_allocation);
    tensor.is_variable = true;
    tensor.shape = shape;
  } else {
    tensor.data = read_data(table, tensor.dtype, shape);
    tensor.shape = tensor.is_constant() ? shape : tensor.shape;
  }
  if (is_integer(tensor.dtype)) {
    tensor.quantization = read_quantization(table.table(tensor_field::quantization), shape);
  }
}

/// The blocks run along the last axis. Their parameters are other tensors of the subgraph.
void TensorReader::read_blocks(const FlatTable& details, const std::vector<TensorDef>& all,
                               TensorDef& tensor) {
  const std::int64_t size = details.scalar<std::int32_t>(block_field::block_size);
  if (size < 1 || !tensor.is_constant() || tensor.shape.size() != 2 ||
      !details.place(block_field::block_shape, sizeof(std::int32_t)).empty()) {
    tensor.refusal = "only blocks along the rows of a constant matrix are supported";
    return;
  }
  const Shape shape = {tensor.shape[0], divide_up(tensor.shape[1], size)};
  const auto parameters = [&](int index, DType dtype) {
    if (index < 0 || index >= std::ssize(all) || !all[index].is_constant() ||
        !is_plain(all[index].dtype) || all[index].data.size() != element_count(shape)) {
      fail<ModelError>("expected tensor {} to be a constant for {} blocks", index,
                       bracketed(shape));
    }
    file_->spend(all[index].data.byte_size());
    return cast(all[index].data, dtype).reshaped(shape);
  };
  Tensor scales = parameters(details.scalar<std::int32_t>(block_field::scales), DType::Float32);
  const int zeros = details.scalar<std::int32_t>(block_field::zero_points);
  tensor.quantization = {std::move(scales),
                         zeros == absent ? broadcast_view(Tensor(DType::Int64, {}), shape)
                                         : parameters(zeros, DType::Int64),
                         1, size};
}

std::vector<TensorDef> TensorReader::read(const std::vector<FlatTable>& tensors) {
  std::vector<TensorDef> all(tensors.size());
  std::size_t i = 0;
  try {
    for (i = 0; i < all.size(); ++i) {
      all[i].name = tensors[i].text(tensor_field::name);
      read_one(tensors[i], all[i]);
    }
    for (i = 0; i < all.size(); ++i) {
      const FlatTable quantization = tensors[i].table(tensor_field::quantization);
      const auto kind = quantization.scalar<std::uint8_t>(quantization_field::details_type);
      if (kind == blockwise_details) {
        read_blocks(quantization.table(quantization_field::details), all, all[i]);
      } else if (kind != 0) {
        all[i].refusal = "its kind of quantisation is not supported";
      }
    }
  } catch (const Error&) {
    rethrow_with_context(fmt::format("tensor {} ('{}')", i, all[i].name));
  }
  return all;
}

}  // namespace offramp::tflite
