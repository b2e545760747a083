#pragma once

#include <cstdint>

// The field numbers of the messages in onnx.proto, as far as the reader and the writer use them.

namespace offramp::onnx::field {

// clang-format off
namespace model {
constexpr std::uint32_t ir_version = 1, producer_name = 2, producer_version = 3, domain = 4,
                        model_version = 5, doc_string = 6, graph = 7, opset_import = 8,
                        metadata_props = 14, functions = 25;
}
namespace opset {
constexpr std::uint32_t domain = 1, version = 2;
}
namespace entry {
constexpr std::uint32_t key = 1, value = 2;
}
namespace graph {
constexpr std::uint32_t node = 1, name = 2, initializer = 5, doc_string = 10, input = 11,
                        output = 12, sparse_initializer = 15;
}
namespace function {
constexpr std::uint32_t name = 1, input = 4, output = 5, attribute = 6, node = 7, opset_import = 9,
                        domain = 10, attribute_proto = 11, overload = 13;
}
namespace node {
constexpr std::uint32_t input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7,
                        overload = 8;
}
namespace attribute {
constexpr std::uint32_t name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8,
                        strings = 9, tensors = 10, graphs = 11, tp = 14, type = 20,
                        ref_attr_name = 21, sparse_tensor = 22, sparse_tensors = 23;
}
namespace tensor {
constexpr std::uint32_t dims = 1, data_type = 2, float_data = 4, int32_data = 5, string_data = 6,
                        int64_data = 7, name = 8, raw_data = 9, double_data = 10, uint64_data = 11,
                        external_data = 13, data_location = 14;
}
namespace sparse {
constexpr std::uint32_t values = 1, indices = 2, dims = 3;
}
namespace port {
constexpr std::uint32_t name = 1, type = 2;
}
namespace type {
constexpr std::uint32_t tensor_type = 1, sequence_type = 4, map_type = 5, sparse_tensor_type = 8,
                        optional_type = 9;
}
/// Of a tensor, sequence or optional type.
namespace contents {
constexpr std::uint32_t elem_type = 1, shape = 2;
}
namespace map {
constexpr std::uint32_t key_type = 1, value_type = 2;
}
namespace shape {
constexpr std::uint32_t dim = 1;
}
namespace dim {
constexpr std::uint32_t dim_value = 1, dim_param = 2, denotation = 3;
}
// clang-format on

}  // namespace offramp::onnx::field
