#pragma once

#include <string>
#include <string_view>

#include "offramp/tensor.hpp"

namespace offramp::io {

bool is_npy(std::string_view bytes);

/// Whether it holds Python objects, which only Python can read. Throws for a damaged header.
bool is_pickled_npy(std::string_view bytes);

/// Reads NumPy's `.npy` format in either axis order and either byte order. Throws an InputError.
Tensor parse_npy(std::string_view bytes);

/// Types that NumPy lacks are widened: floats to float32, integers to 8 bits.
std::string format_npy(const Tensor& tensor);

}  // namespace offramp::io
