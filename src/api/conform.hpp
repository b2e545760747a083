#pragma once

#include <functional>
#include <vector>

#include "ir/type.hpp"
#include "offramp/model.hpp"

// What happens to values at the door of the public API.

namespace offramp {

/// Converts floats to the width that `type` wants, and integers likewise unless a value would
/// change, which is an InputError. Anything else is left for the program to judge.
Value conform_input(const Value& value, const ir::Type& type);

/// The caller's tensors for the outputs, as `Delivery::into` wants them. Throws an InputError for
/// an unknown name, and for memory that an input or another output also uses. An output may have
/// the very tensor of an input if `may_share(input, output)`.
std::vector<Tensor> arrange_outputs(
    const std::vector<ValueInfo>& outputs, const NamedValues& given, const NamedValues& inputs,
    const std::function<bool(const std::string&, const std::string&)>& may_share);

/// The value in contiguous memory that nothing else refers to; copies only if it must.
Value detach_output(Value value);

}  // namespace offramp
