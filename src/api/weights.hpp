#pragma once

#include <string_view>
#include <vector>

#include "formats/document.hpp"

namespace offramp {

std::vector<ValueInfo> list_weights(const formats::Document& document);

/// Throws an InputError if there is none of that name.
const Tensor& find_weight(const formats::Document& document, std::string_view name);

/// A document that has copies of these weights, and shares the rest. Each must fit the one it
/// replaces.
formats::DocumentPtr with_weights(const formats::Document& document, const NamedValues& weights);

/// Lets a run compile the model again, whatever happens to its files, from `with_own_buffers`.
/// `in_memory` is for a device that keeps them there anyway.
void keep_weights_readable(const formats::Document& document, bool in_memory);
/// A document whose weights may be compiled while another thread compiles those of this one.
formats::DocumentPtr with_own_buffers(const formats::Document& document);

}  // namespace offramp
