#include "formats/onnx/file/tensor_reader.hpp"

#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/file/six_bits.hpp"
#include "formats/onnx/schema.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/support.hpp"
#include "support/parse_number.hpp"

namespace offramp::onnx {

/// The fields of a TensorProto.
struct TensorReader::Stored {
  explicit Stored(Message message);

  void read_floats(Message& message);
  Tensor from_lists(DType dtype) const;

  Name name;
  std::int64_t type_code = 0;
  Shape shape;
  /// Only its place.
  std::optional<std::string_view> raw;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  Names strings;
  bool is_external = false;
  std::map<Name, Name> external;
};

namespace {

void require_amount(std::size_t found, std::size_t expected, std::string_view unit,
                    const Shape& shape) {
  if (found != expected) {
    fail<ModelError>("the shape {} needs {} {}, but the file has {}", bracketed(shape), expected,
                     unit, found);
  }
}

std::size_t parse_size(std::string_view text) {
  std::size_t value = 0;
  if (!parse_whole(text, value)) {
    fail<ModelError>("expected a byte count for its external data, found '{}'", text);
  }
  return value;
}

/// The type whose values a list holds in place of those of `dtype`.
DType listed_as(DType dtype) {
  switch (dtype) {
    case DType::Complex64: return DType::Float32;
    case DType::Complex128: return DType::Float64;
    case DType::Float16:
    case DType::BFloat16: return DType::UInt16;
    default: return bit_width(dtype) <= 8 ? DType::UInt8 : dtype;
  }
}

/// Any byte but zero is true in a file, whereas a `bool` must be exactly 1.
DType stored_as(DType dtype) {
  return dtype == DType::Bool ? DType::UInt8 : dtype;
}

}  // namespace

DType dtype_from_code(std::int64_t code) {
  if (code < 1 || code > static_cast<std::int64_t>(DType::Float6E3M2)) {
    fail<ModelError>("{} is not a known element type", code);
  }
  return static_cast<DType>(code);
}

TensorReader::Stored::Stored(Message message) {
  while (message.next()) {
    switch (message.number()) {
      case field::tensor::dims: message.append_integers(shape); break;
      case field::tensor::data_type: type_code = message.integer(); break;
      case field::tensor::float_data: read_floats(message); break;
      case field::tensor::double_data: message.append_doubles(reals); break;
      case field::tensor::int32_data:
      case field::tensor::int64_data:
      case field::tensor::uint64_data: message.append_integers(integers); break;
      case field::tensor::string_data: strings.push_back(message.bytes()); break;
      case field::tensor::name: name = message.bytes(); break;
      case field::tensor::raw_data: raw = message.place(); break;
      case field::tensor::external_data: {
        const auto [key, value] = read_entry(message.message());
        external[key] = value;
        break;
      }
      case field::tensor::data_location: is_external = message.integer() == 1; break;
      default: break;
    }
  }
}

/// A packed list that holds the whole tensor is laid out like raw data, so it can stay in the file.
void TensorReader::Stored::read_floats(Message& message) {
  if (message.is_packed() && type_code == static_cast<std::int64_t>(DType::Float32)) {
    const std::string_view bytes = Message(message).place();
    if (bytes.size() == storage_size(DType::Float32, element_count(shape)) && reals.empty()) {
      raw = message.place();
      return;
    }
  }
  message.append_floats(reals);
}

Tensor TensorReader::Stored::from_lists(DType dtype) const {
  if (dtype == DType::String) {
    require_amount(strings.size(), element_count(shape), "strings", shape);
    return Tensor::of(shape, std::vector<std::string>(strings.begin(), strings.end()));
  }
  const DType listed = listed_as(dtype);
  const std::size_t bytes = storage_size(dtype, element_count(shape));
  const auto count = static_cast<std::int64_t>(bytes / element_size(listed));
  require_amount(is_float(listed) ? reals.size() : integers.size(), count, "values", shape);
  const Tensor list = is_float(listed) ? from_doubles(listed, {count}, reals)
                                       : from_ints(listed, {count}, integers);
  return tensor_at(Storage::buffer(list), 0, dtype, shape);
}

Initializer TensorReader::read(Message message) {
  const Stored stored(message);
  try {
    Tensor tensor = materialize(stored);
    if (dtype_from_code(stored.type_code) == DType::Bool) {
      tensor = cast(tensor, DType::Bool);
    }
    return {stored.name, std::move(tensor)};
  } catch (const Error&) {
    rethrow_with_context(fmt::format("tensor '{}'", stored.name));
  }
}

Tensor TensorReader::materialize(const Stored& stored) {
  const DType dtype = stored_as(dtype_from_code(stored.type_code));
  if (has_six_bits(dtype) && (stored.is_external || (stored.raw && !stored.raw->empty()))) {
    Stored bytes = stored;
    bytes.type_code = static_cast<std::int64_t>(DType::UInt8);
    bytes.shape = {six_bit_bytes(element_count(stored.shape))};
    return unpack_six_bits(materialize(bytes), dtype, stored.shape);
  }
  if (stored.is_external) {
    return external_tensor(stored, dtype);
  }
  if (!stored.raw || stored.raw->empty() || dtype == DType::String) {
    return stored.from_lists(dtype);
  }
  require_amount(stored.raw->size(), storage_size(dtype, element_count(stored.shape)), "bytes",
                 stored.shape);
  return origin_->tensor_at(*stored.raw, dtype, stored.shape);
}

Tensor TensorReader::external_tensor(const Stored& stored, DType dtype) {
  const auto entry = [&](Name key, Name fallback) {
    const auto found = stored.external.find(key);
    return found == stored.external.end() ? fallback : found->second;
  };
  if (const std::size_t length = parse_size(entry("length", "0")); length != 0) {
    require_amount(length, storage_size(dtype, element_count(stored.shape)), "bytes", stored.shape);
  }
  return origin_->external_tensor(entry("location", ""), parse_size(entry("offset", "0")), dtype,
                                  stored.shape);
}

Initializer TensorReader::read_sparse(Message message) {
  Initializer values;
  Tensor indices;
  Shape shape;
  while (message.next()) {
    switch (message.number()) {
      case field::sparse::values: values = read(message.message()); break;
      case field::sparse::indices: indices = read(message.message()).tensor; break;
      case field::sparse::dims: message.append_integers(shape); break;
      default: break;
    }
  }
  try {
    const DType dtype = dtype_from_code(static_cast<std::int64_t>(values.tensor.dtype()));
    const std::int64_t count = values.tensor.size();
    const bool flat = indices.shape() == Shape{count};
    if (indices.dtype() != DType::Int64 ||
        (!flat && indices.shape() != Shape{count, std::ssize(shape)})) {
      fail<ModelError>("indices of type {} do not fit {} values", ir::Type::of(indices), count);
    }
    ir::check_allocation(storage_size(dtype, element_count(shape)), max_allocation_);
    const Tensor dense(dtype, shape);
    const ir::IndexedSlices places =
        flat ? ir::locate_slices({dense.size()}, indices.reshaped({count, 1}), 0)
             : ir::locate_slices(shape, indices, 0);
    const ir::RunCopier copier(values.tensor, dense);
    for (std::int64_t i = 0; i < count; ++i) {
      copier.copy(i, places.starts[i]);
    }
    return {values.name, dense};
  } catch (const Error& error) {
    fail<ModelError>("sparse tensor '{}': {}", values.name, error.what());
  }
}

}  // namespace offramp::onnx
