#pragma once

#include <map>
#include <memory>
#include <string>

#include "tensor/buffer.hpp"

namespace offramp::formats {

/// Files of external data in host memory, by the locations that the model gives for them.
using ExternalFiles = std::map<std::string, std::shared_ptr<Buffer>, std::less<>>;

}  // namespace offramp::formats
