#pragma once

namespace offramp::device {

/// The version, and a hash of the sources and the compiler, such as "0.1.0+3f2a9c41d07be655". The
/// library and each module have their own copy. cmake/BuildId.cmake writes its definition.
const char* build_id();

}  // namespace offramp::device
