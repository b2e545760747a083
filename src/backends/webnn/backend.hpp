#pragma once

#include "device/backend.hpp"

namespace offramp::webnn {

const runtime::Backend& backend();

}  // namespace offramp::webnn
