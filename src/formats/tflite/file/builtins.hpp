#pragma once

#include "formats/tflite/file/flat_table.hpp"
#include "formats/tflite/model.hpp"

// What TFLite's schema says of builtin ops: their numbers, and the fields of their options.

namespace offramp::tflite {

constexpr std::int32_t custom_code = 32;

/// Such as "CONV_2D". A number that is newer than this reader gives "BUILTIN_" and that number.
std::string builtin_name(std::int32_t code);

/// Fills in `options` and `subgraphs` of `op`, whose type is set, from its table in the file.
void read_builtin_options(const FlatTable& table, Operator& op);

}  // namespace offramp::tflite
