#pragma once

#include "toolkits/gpu/shader/launch.hpp"

namespace offramp::opencl {

/// What every program begins with.
std::string prelude(const shader::Capabilities& capabilities);

/// A kernel that takes a buffer and a `long` offset in bytes for each of the shader's buffers, and
/// then its scalars.
std::string to_opencl_c(const shader::Shader& shader, const std::string& name);

}  // namespace offramp::opencl
