#pragma once

#include <string_view>
#include <vector>

#include "api/source.hpp"

// A weight is an initializer of the main graph, or the tensor of one of its Constant nodes.

namespace offramp {

std::vector<ValueInfo> list_weights(const onnx::ModelFile& file);

/// Throws an InputError if there is none of that name.
const Tensor& find_weight(const onnx::ModelFile& file, std::string_view name);

/// A file that has copies of these weights, and shares the rest. Each must fit the one it replaces.
FilePtr with_weights(const onnx::ModelFile& file, const NamedValues& weights);

/// Lets a run compile the model again, whatever happens to its files, from `with_own_buffers`.
void keep_weights_readable(const onnx::ModelFile& file);
/// A file whose weights may be compiled while another thread compiles those of this one.
FilePtr with_own_buffers(const onnx::ModelFile& file);

}  // namespace offramp
