#pragma once

#include "offramp/model.hpp"
#include "tools/cli/commands.hpp"

namespace offramp::cli {

/// The request's options, with its preprocessing given to the inputs that it is meant for.
Options options_of(const Request& request);

/// The same for `quantize`, whose result has no preprocessing: shapes that were typed in the order
/// of the images' axes are put in the model's.
Options options_in_model_order(const Request& request);

Model load_model(const Request& request);

/// Reads the request's files, telling their formats by content. A single file wins over an archive.
///
/// An image gives its pixel values, 0 to 255 and unscaled, in the input's type and axis order.
NamedValues read_inputs(const Request& request, const std::vector<ValueInfo>& ports);

/// Adds seeded inputs for those that are missing. An open first axis gets size 1, and others 128.
void make_up_inputs(const std::vector<ValueInfo>& ports, NamedValues& inputs);

}  // namespace offramp::cli
