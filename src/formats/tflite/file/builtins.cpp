#include "formats/tflite/file/builtins.hpp"

#include <array>

#include "support/format.hpp"

namespace offramp::tflite {
namespace {

// clang-format off
constexpr auto builtin_names = std::to_array<std::string_view>({
    /*   0 */ "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D",
              "DEPTH_TO_SPACE", "DEQUANTIZE", "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED",
    /*  10 */ "HASHTABLE_LOOKUP", "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION",
              "LOGISTIC", "LSH_PROJECTION", "LSTM", "MAX_POOL_2D", "MUL", "RELU",
    /*  20 */ "RELU_N1_TO_1", "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN", "SOFTMAX",
              "SPACE_TO_DEPTH", "SVDF", "TANH", "CONCAT_EMBEDDINGS",
    /*  30 */ "SKIP_GRAM", "CALL", "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD",
              "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER", "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND",
              "TRANSPOSE",
    /*  40 */ "MEAN", "SUB", "DIV", "SQUEEZE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE",
              "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2", "SPLIT",
    /*  50 */ "LOG_SOFTMAX", "DELEGATE", "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM",
              "ARG_MAX", "MINIMUM", "LESS", "NEG",
    /*  60 */ "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL", "SELECT", "SLICE", "SIN",
              "TRANSPOSE_CONV", "SPARSE_TO_DENSE", "TILE",
    /*  70 */ "EXPAND_DIMS", "EQUAL", "NOT_EQUAL", "LOG", "SUM", "SQRT", "RSQRT", "SHAPE", "POW",
              "ARG_MIN",
    /*  80 */ "FAKE_QUANT", "REDUCE_PROD", "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT",
              "LOGICAL_AND", "LOGICAL_NOT", "UNPACK", "REDUCE_MIN",
    /*  90 */ "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD", "RANGE",
              "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE",
    /* 100 */ "MIRROR_PAD", "ABS", "SPLIT_V", "UNIQUE", "CEIL", "REVERSE_V2", "ADD_N", "GATHER_ND",
              "COS", "WHERE",
    /* 110 */ "RANK", "ELU", "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE", "MATRIX_SET_DIAG",
              "ROUND", "HARD_SWISH", "IF", "WHILE",
    /* 120 */ "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND", "SELECT_V2",
              "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL", "PLACEHOLDER_FOR_GREATER_OP_CODES",
              "CUMSUM", "CALL_ONCE",
    /* 130 */ "BROADCAST_TO", "RFFT2D", "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE",
              "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE",
    /* 140 */ "REDUCE_ALL", "CONV_3D_TRANSPOSE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE",
              "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL", "BUCKETIZE", "RANDOM_UNIFORM",
              "MULTINOMIAL",
    /* 150 */ "GELU", "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "UNSORTED_SEGMENT_PROD",
              "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM", "ATAN2", "UNSORTED_SEGMENT_MIN",
              "SIGN", "BITCAST",
    /* 160 */ "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_LOGISTIC", "STABLEHLO_ADD",
              "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_RESHAPE",
              "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE",
    /* 170 */ "STABLEHLO_BROADCAST_IN_DIM", "STABLEHLO_CONVOLUTION", "STABLEHLO_SLICE",
              "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE", "STABLEHLO_ABS", "STABLEHLO_AND",
              "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL", "STABLEHLO_FLOOR",
    /* 180 */ "STABLEHLO_LOG", "STABLEHLO_MINIMUM", "STABLEHLO_NEGATE", "STABLEHLO_OR",
              "STABLEHLO_POWER", "STABLEHLO_REMAINDER", "STABLEHLO_RSQRT", "STABLEHLO_SELECT",
              "STABLEHLO_SUBTRACT", "STABLEHLO_TANH",
    /* 190 */ "STABLEHLO_SCATTER", "STABLEHLO_COMPARE", "STABLEHLO_CONVERT",
              "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE", "STABLEHLO_PAD",
              "STABLEHLO_IOTA", "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW",
              "STABLEHLO_SORT",
    /* 200 */ "STABLEHLO_WHILE", "STABLEHLO_GATHER", "STABLEHLO_TRANSPOSE", "DILATE",
              "STABLEHLO_RNG_BIT_GENERATOR", "REDUCE_WINDOW", "STABLEHLO_COMPOSITE",
              "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE",
});
// clang-format on

/// Enums and bools are bytes. `Subgraphs` is a vector of indices.
enum class FieldKind : std::uint8_t {
  Unused,
  Byte,
  Int,
  Long,
  Float,
  Text,
  IntList,
  LongList,
  FloatList,
  Subgraph,
  Subgraphs,
};

struct OptionField {
  std::string_view name = {};
  FieldKind kind = FieldKind::Unused;
  std::int8_t fallback = 0;
};

/// An operator has two unions of options. Tags of the second are given with this added.
constexpr int second_union = 256;

struct OptionsLayout {
  std::string_view op;
  int tag;
  /// In the order of the schema, as far as any of them bears on the result.
  std::array<OptionField, 8> fields;
};

namespace layouts {

using enum FieldKind;

constexpr OptionField unused;
constexpr OptionField fused{"fused_activation_function", Byte};
constexpr OptionField padding{"padding", Byte};
constexpr OptionField stride_d{"stride_d", Int};
constexpr OptionField stride_w{"stride_w", Int};
constexpr OptionField stride_h{"stride_h", Int};
constexpr OptionField dilation_d{"dilation_d_factor", Int, 1};
constexpr OptionField dilation_w{"dilation_w_factor", Int, 1};
constexpr OptionField dilation_h{"dilation_h_factor", Int, 1};
constexpr OptionField cell_clip{"cell_clip", Float};
constexpr OptionField proj_clip{"proj_clip", Float};
constexpr OptionField time_major{"time_major", Byte};
constexpr OptionField merge_outputs{"merge_outputs", Byte};
constexpr OptionField axis{"axis", Int};
constexpr OptionField align_corners{"align_corners", Byte};
constexpr OptionField half_pixel{"half_pixel_centers", Byte};
constexpr OptionField subgraph{{}, Subgraph};

using Fields = std::array<OptionField, 8>;

constexpr Fields pool = {padding, stride_w, stride_h, {"filter_width", Int}, {"filter_height", Int},
                         fused};
constexpr Fields conv_3d = {padding, stride_d,   stride_w,   stride_h,
                            fused,   dilation_d, dilation_w, dilation_h};
constexpr Fields reducer = {{{"keep_dims", Byte}}};
constexpr Fields random = {{{"seed", Long}, {"seed2", Long}}};

// clang-format off
constexpr OptionsLayout all[] = {
    {"CONV_2D", 1, {padding, stride_w, stride_h, fused, dilation_w, dilation_h}},
    {"DEPTHWISE_CONV_2D", 2, {padding, stride_w, stride_h, unused, fused, dilation_w, dilation_h}},
    {"AVERAGE_POOL_2D", 5, pool},
    {"L2_POOL_2D", 5, pool},
    {"MAX_POOL_2D", 5, pool},
    {"SVDF", 6, {{{"rank", Int}, fused}}},
    {"RNN", 7, {fused}},
    {"FULLY_CONNECTED", 8, {fused, {"weights_format", Byte}, {"keep_num_dims", Byte}, unused,
                            unused, {"quant_spec", Text}}},
    {"SOFTMAX", 9, {{{"beta", Float}}}},
    {"CONCATENATION", 10, {axis, fused}},
    {"ADD", 11, {fused}},
    {"L2_NORMALIZATION", 12, {fused}},
    {"LOCAL_RESPONSE_NORMALIZATION", 13,
     {{{"radius", Int}, {"bias", Float}, {"alpha", Float}, {"beta", Float}}}},
    {"LSTM", 14, {fused, cell_clip, proj_clip, {"kernel_type", Byte}}},
    {"RESIZE_BILINEAR", 15, {unused, unused, align_corners, half_pixel}},
    {"RESHAPE", 17, {{{"new_shape", IntList}}}},
    {"SPACE_TO_DEPTH", 19, {{{"block_size", Int}}}},
    {"MUL", 21, {fused}},
    {"GATHER", 23, {axis, {"batch_dims", Int}}},
    {"MEAN", 27, reducer},
    {"REDUCE_ALL", 27, reducer},
    {"REDUCE_ANY", 27, reducer},
    {"REDUCE_MAX", 27, reducer},
    {"REDUCE_MIN", 27, reducer},
    {"REDUCE_PROD", 27, reducer},
    {"SUM", 27, reducer},
    {"SUB", 28, {fused}},
    {"DIV", 29, {fused}},
    {"SQUEEZE", 30, {{{"squeeze_dims", IntList}}}},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 31, {time_major, fused}},
    {"STRIDED_SLICE", 32, {{{"begin_mask", Int}, {"end_mask", Int}, {"ellipsis_mask", Int},
                            {"new_axis_mask", Int}, {"shrink_axis_mask", Int}, {"offset", Byte}}}},
    {"TRANSPOSE_CONV", 49, {padding, stride_w, stride_h, fused}},
    {"FAKE_QUANT", 58,
     {{{"min", Float}, {"max", Float}, {"num_bits", Int}, {"narrow_range", Byte}}}},
    {"PACK", 59, {unused, axis}},
    {"ONE_HOT", 61, {axis}},
    {"UNPACK", 64, {unused, axis}},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 69,
     {fused, cell_clip, proj_clip, merge_outputs, {"time_major", Byte, 1}}},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 70, {time_major, fused, merge_outputs}},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71, {fused, cell_clip, proj_clip, time_major}},
    {"RESIZE_NEAREST_NEIGHBOR", 74, {align_corners, half_pixel}},
    {"LEAKY_RELU", 75, {{{"alpha", Float}}}},
    {"MIRROR_PAD", 77, {{{"mode", Byte}}}},
    {"REVERSE_SEQUENCE", 87, {{{"seq_dim", Int}, {"batch_dim", Int}}}},
    {"IF", 92, {subgraph, subgraph}},
    {"WHILE", 93, {subgraph, subgraph}},
    {"DEPTH_TO_SPACE", 94, {{{"block_size", Int}}}},
    {"BATCH_MATMUL", 101, {{{"adj_x", Byte}, {"adj_y", Byte}}}},
    {"CUMSUM", 102, {{{"exclusive", Byte}, {"reverse", Byte}}}},
    {"CALL_ONCE", 103, {subgraph}},
    {"CONV_3D", 106, conv_3d},
    {"CONV_3D_TRANSPOSE", 106, conv_3d},
    {"HASHTABLE", 107, {{{"table_id", Int}}}},
    {"VAR_HANDLE", 111, {{{"container", Text}, {"shared_name", Text}}}},
    {"MULTINOMIAL", 114, random},
    {"RANDOM_STANDARD_NORMAL", 114, random},
    {"RANDOM_UNIFORM", 114, random},
    {"BUCKETIZE", 115, {{{"boundaries", FloatList}}}},
    {"GELU", 116, {{{"approximate", Byte}}}},
    {"STABLEHLO_SCATTER", second_union + 7,
     {unused, {"update_window_dims", LongList}, {"inserted_window_dims", LongList},
      {"scatter_dims_to_operand_dims", LongList}, {"index_vector_dim", Long}, unused, subgraph}},
    {"STABLEHLO_PAD", second_union + 10,
     {{{"edge_padding_low", LongList}, {"edge_padding_high", LongList},
       {"interior_padding", LongList}}}},
    {"STABLEHLO_REDUCE_WINDOW", second_union + 13,
     {{{"window_dimensions", LongList}, {"window_strides", LongList}, {"base_dilations", LongList},
       {"window_dilations", LongList}, {"padding", LongList}, subgraph}}},
    {"STABLEHLO_GATHER", second_union + 16,
     {{{"offset_dims", LongList}, {"collapsed_slice_dims", LongList}, {"start_index_map", LongList},
       {"index_vector_dim", Long}, {"slice_sizes", LongList}}}},
    {"STABLEHLO_COMPOSITE", second_union + 21, {unused, subgraph}},
    {"STABLEHLO_CASE", second_union + 23, {{{{}, Subgraphs}}}},
};
// clang-format on

}  // namespace layouts

/// Options of another op's type count as none, as they do for LiteRT.
FlatTable options_table(const FlatTable& op, int tag) {
  constexpr int first_tag_field = 3;
  constexpr int second_tag_field = 11;
  const int field = tag < second_union ? first_tag_field : second_tag_field;
  return op.scalar<std::uint8_t>(field) == tag % second_union ? op.table(field + 1) : FlatTable();
}

void read_option(const FlatTable& table, int id, const OptionField& field, Operator& op) {
  const auto set = [&](AttributeValue value) { op.options.emplace(field.name, std::move(value)); };
  switch (field.kind) {
    case FieldKind::Unused: break;
    case FieldKind::Byte: set(std::int64_t{table.scalar<std::uint8_t>(id, field.fallback)}); break;
    case FieldKind::Int: set(std::int64_t{table.scalar<std::int32_t>(id, field.fallback)}); break;
    case FieldKind::Long: set(table.scalar<std::int64_t>(id)); break;
    case FieldKind::Float: set(double{table.scalar<float>(id)}); break;
    case FieldKind::Text: set(table.text(id)); break;
    case FieldKind::IntList: set(table.numbers<std::int32_t, std::int64_t>(id)); break;
    case FieldKind::LongList: set(table.numbers<std::int64_t>(id)); break;
    case FieldKind::FloatList: set(table.numbers<float, double>(id)); break;
    case FieldKind::Subgraph: op.subgraphs.push_back(table.scalar<std::int32_t>(id)); break;
    case FieldKind::Subgraphs: op.subgraphs = table.numbers<std::int32_t, int>(id); break;
  }
}

}  // namespace

std::string builtin_name(std::int32_t code) {
  return code >= 0 && code < std::ssize(builtin_names) ? std::string(builtin_names[code])
                                                       : fmt::format("BUILTIN_{}", code);
}

void read_builtin_options(const FlatTable& table, Operator& op) {
  for (const OptionsLayout& layout : layouts::all) {
    if (layout.op == op.type) {
      const FlatTable options = options_table(table, layout.tag);
      for (int id = 0; id < std::ssize(layout.fields); ++id) {
        read_option(options, id, layout.fields[id], op);
      }
    }
  }
}

}  // namespace offramp::tflite
