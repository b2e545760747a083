#pragma once

namespace offramp {

/// A number that changes in the child of every fork that follows its first call.
unsigned process_generation();

}  // namespace offramp
