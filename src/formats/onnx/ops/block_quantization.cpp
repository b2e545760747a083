#include "formats/onnx/ops/block_quantization.hpp"

#include <array>

#include "formats/onnx/ops/packing.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "support/checked.hpp"
#include "tensor/storage.hpp"

namespace offramp::onnx {
namespace {

DType packed_type(std::int64_t bits) {
  switch (bits) {
    case 2: return DType::UInt2;
    case 4: return DType::UInt4;
    case 8: return DType::UInt8;
    default: fail<UnsupportedError>("weights of {} bits are not supported", bits);
  }
}

/// Bytes as narrower numbers. On a constant this is only a view, which folding would take for a
/// tensor of another size. It keeps the constant's own buffer, so the bytes are freed once packed.
Wire reinterpreted(Node& node, Wire x, DType to) {
  const Tensor* bytes = x.constant();
  if (bytes == nullptr || bytes->dtype() != DType::UInt8 || bytes->rank() == 0 ||
      !is_dense(bytes->shape(), bytes->strides(), row_major(bytes->rank()))) {
    return x.apply(ir::BitCast{to});
  }
  const int per_byte = 8 / bit_width(to);
  Shape shape = bytes->shape();
  shape.back() *= per_byte;
  return node.wire(Storage::make(Storage::buffer(*bytes), Storage::offset(*bytes) * per_byte, to,
                                 shape, dense_strides(shape)));
}

/// The [N, K] weights of a MatMulNBits in which input 4 names the block of each column.
Wire regrouped_weights(Node& node, std::int64_t bits, const Dims& shape) {
  const Dim& rows = shape[0];
  const auto by_row = [&](Wire x) {
    return x.reshape({rows, floor_div(product(x.shape()), rows)});
  };
  const auto numbers = [&](Wire x) {
    return (x.dtype() == DType::UInt8 ? reinterpreted(node, by_row(x), packed_type(bits))
                                      : by_row(x))
        .cast(DType::Float32);
  };
  const Wire blocks = node.input(4).narrow(0, 0, shape[1]);
  const Wire values = numbers(node.input(1)).narrow(1, 0, shape[1]);
  const Wire zeros =
      node.has_input(3) ? numbers(node.input(3)).gather(1, blocks) : values.scalar(1 << (bits - 1));
  return ((values - zeros) * numbers(node.input(2)).gather(1, blocks)).cast(node.input(0).dtype());
}

Outputs mat_mul_n_bits(Node& node) {
  if (node.flag("weight_prepacked")) {
    fail<UnsupportedError>("prepacked weights are not supported");
  }
  const ir::MatMul product{.allows_int8 = node.integer("accuracy_level", 0) == 4};
  const std::int64_t bits = bit_width(packed_type(node.integer("bits", 4)));
  const std::int64_t block_size = node.integer("block_size");
  const Dims shape = {node.integer("N"), node.integer("K")};
  const Wire weights = node.has_input(4)
                           ? regrouped_weights(node, bits, shape)
                           : block_weights(node, node.input(1), bits, shape, block_size,
                                           node.input(2), node.optional_input(3));
  const Wire x = node.input(0);
  const Wire y = (x.rank() == 1 ? x.unsqueeze(0) : x).apply(product, {weights.transposed()});
  return plus_optional(x.rank() == 1 ? y.squeeze(0) : y, node.optional_input(5));
}

/// The two codes of bitsandbytes. FP4 is these sixths and their negatives, and NF4 the quantiles of
/// a normal distribution from Dettmers and others, "QLoRA" (2023).
constexpr std::array<float, 8> fp4_sixths = {0, 0.03125, 4, 6, 2, 3, 1, 1.5};
constexpr std::array<float, 16> nf4_levels = {-1.0F,        -0.6961928F,  -0.52507305F, -0.3949175F,
                                              -0.28444138F, -0.18477343F, -0.09105004F, 0.0F,
                                              0.0795803F,   0.1609302F,   0.2461123F,   0.33791524F,
                                              0.44070983F,  0.562617F,    0.72295684F,  1.0F};

Outputs mat_mul_bnb4(Node& node) {
  node.ignore({"training_mode"});
  const bool is_normal = node.flag("quant_type");
  const std::int64_t block_size = node.integer("block_size");
  const Shape shape = {node.integer("N"), node.integer("K")};
  const Tensor bytes = node.constant_input(1).contiguous();
  const Reals scales = node.constant_reals(2);
  const std::int64_t count = element_count(shape);
  node.require_at_least(block_size, 1, "the block size");
  node.require_equal(bit_width(bytes.dtype()), 8, "the bit width of B");
  node.require_equal(bytes.size(), divide_up(count, 2), "the size of B");
  node.require_equal(std::ssize(scales), divide_up(count, block_size), "the size of absmax");
  const Tensor weights = uninitialized(DType::Float32, shape);
  const std::byte* const codes = bytes.bytes();
  const std::span<float> reals = weights.data<float>();
  for (std::int64_t i = 0; i < count; ++i) {
    // The first of two weights has the high half of their byte.
    const int code = std::to_integer<int>(codes[i / 2] >> (i % 2 == 0 ? 4 : 0)) & 15;
    const float level =
        is_normal ? nf4_levels[code] : fp4_sixths[code % 8] / (code < 8 ? 6.0F : -6.0F);
    reals[i] = level * static_cast<float>(scales[i / block_size]);
  }
  const Wire b = node.wire(weights);
  return matmul(node.input(0), node.flag("transB", true) ? b.transposed() : b);
}

/// Only the gathered rows are dequantised. An index that is out of range gives zeros.
Outputs gather_block_quantized(Node& node) {
  const Wire data = node.input(0);
  const int gathered = data.axis(node.integer("gather_axis", 0));
  const int blocked = data.axis(node.integer("quantize_axis", 1));
  const bool is_in_bytes = data.dtype() == DType::UInt8;
  const std::int64_t stated_bits = node.integer("bits", 4);
  const int bits = is_in_bytes ? bit_width(packed_type(stated_bits)) : 8;
  if (bits < 8 && gathered == data.rank() - 1) {
    fail<ModelError>("expected to gather along another axis than the packed one");
  }
  const Wire given = node.input(1).cast(DType::Int64);
  const Wire size = given.scalar_of(data.size(gathered));
  const Wire forwards = where(given < given.scalar(0), given + size, given);
  const Wire is_valid = (given.scalar(0) <= forwards) & (forwards < size);
  const Wire indices = where(is_valid, forwards, given.scalar(0));
  const auto unpacked = [&](Wire x) {
    return bits < 8 ? to_digits(node, x.cast(DType::Int32), 1 << bits, 8 / bits) : x;
  };
  const Wire values = unpacked(data.gather(gathered, indices)).cast(DType::Float32);

  const int axis = blocked < gathered ? blocked : blocked + indices.rank() - 1;
  const std::int64_t stated_block = node.integer("block_size", 128);
  const Wire block = given.scalar(static_cast<double>(stated_block > 0 ? stated_block : INT32_MAX));
  const auto for_each_value = [&](Wire parameter, bool is_packed) {
    const Wire rows = parameter.size(gathered) == 1 ? indices * 0
                      : blocked == gathered         ? indices / block
                                                    : indices;
    Wire picked = parameter.gather(gathered, rows);
    picked = (is_packed ? unpacked(picked) : picked).cast(DType::Float32);
    if (is_packed && blocked != data.rank() - 1 && gathered != data.rank() - 1) {
      picked = picked.narrow(-1, 0, values.size(-1));
    }
    return blocked == gathered ? picked
                               : picked.gather(axis, given.iota(values.size(axis)) / block);
  };
  const Wire zeros = node.has_input(3) ? for_each_value(node.input(3), true)
                                       : values.scalar(is_in_bytes ? 1 << (bits - 1) : 0);
  const Wire reals = (values - zeros) * for_each_value(node.input(2), false);
  const Wire kept = is_valid.reshape(joined(given.shape(), Dims(data.rank() - 1 - gathered, 1)));
  return where(kept, reals, reals.scalar(0)).cast(node.input(2).dtype());
}

Outputs mat_mul_fp4(Node& node) {
  node.ignore_inputs({4});  // It is for GPUs that quantise the data too.
  const Wire values =
      node.input(1).of_rank(2).apply(ir::BitCast{DType::Float4E2M1}).cast(DType::Float32);
  const Wire scales = node.input(2).apply(ir::BitCast{DType::Float8E4M3FN});
  const Wire weights =
      times_block_scales(values, scales, 1, node.integer("block_size", 16)) * node.input(3).item();
  return plus_optional(matmul(node.input(0), weights.transposed()), node.optional_input(5));
}

Outputs mat_mul_fp8(Node& node) {
  const Wire values = node.input(1).of_rank(2).cast(DType::Float32);
  const Wire weights =
      times_block_scales(values, node.input(2), 1, node.integer("block_size", 128));
  Wire x = node.input(0);
  if (node.has_input(3)) {
    const Wire scale = node.input(3).item();
    x = x.apply(ir::Quantize{DType::Float8E4M3FN}, {scale}).cast(DType::Float32) * scale;
  }
  return plus_optional(matmul(x, weights.transposed()), node.optional_input(4));
}

constexpr OpEntry block_quantization_table[] = {
    {"GatherBlockQuantized", gather_block_quantized, microsoft_domain},
    {"MatMulBlockQuantizedFp4Weight", in_float32<mat_mul_fp4>, microsoft_domain},
    {"MatMulBlockQuantizedFp8Weight", in_float32<mat_mul_fp8>, microsoft_domain},
    {"MatMulBnb4", in_float32<mat_mul_bnb4>, microsoft_domain},
    {"MatMulNBits", mat_mul_n_bits, microsoft_domain},
};

}  // namespace

Wire block_weights(Node& node, Wire bytes, std::int64_t bits, const Dims& shape,
                   std::int64_t block_size, Wire scales, Wire zeros) {
  const DType packed = packed_type(bits);
  const DType dtype = node.input(0).dtype();
  node.require_at_least(block_size, 1, "the block size");
  const Dim& rows = shape[0];
  const Dim blocks = ceil_div(shape[1], block_size);
  const auto unpack = [&](Wire x) {
    return reinterpreted(node, x.reshape({rows, floor_div(product(x.shape()), rows)}), packed);
  };
  const Wire values = unpack(bytes);
  if (zeros && zeros.dtype() != DType::UInt8) {
    const Wire wide = scales.widened().reshape({rows, blocks, 1});
    const Wire steps = values.cast(wide.dtype()).reshape({rows, blocks, block_size}) -
                       zeros.widened().reshape(wide.shape());
    return (steps * wide).reshape(values.shape()).narrow(1, 0, shape[1]).cast(dtype);
  }
  const Tensor middle = from_ints(packed, {}, Ints{1 << (bits - 1)});
  const Wire zero =
      zeros ? unpack(zeros).narrow(1, 0, blocks)
            : node.wire(broadcast_view(middle, {Node::fixed(rows), Node::fixed(blocks)}));
  return values.narrow(1, 0, shape[1])
      .apply(ir::Dequantize{dtype, 1, block_size}, {scales.reshape({rows, blocks}), zero});
}

Wire times_block_scales(Wire values, Wire scales, std::int64_t height, std::int64_t width) {
  values.builder().require_at_least(std::min(height, width), 1, "the block size");
  const auto block_of = [&](int axis, std::int64_t size) {
    const Wire places = values.iota(values.size(axis));
    return places / places.scalar_of(size);
  };
  const Wire wide = scales.of_rank(2).cast(DType::Float32);
  return values * wide.gather(0, block_of(0, height)).gather(1, block_of(1, width));
}

const OpTable block_quantization_ops = block_quantization_table;

}  // namespace offramp::onnx
