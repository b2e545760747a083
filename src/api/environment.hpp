#pragma once

#include <memory>

#include "offramp/options.hpp"
#include "runtime/environment.hpp"

namespace offramp {

/// Opens the devices that the options name, with the CPU behind them, and checks every option.
std::shared_ptr<runtime::Environment> make_environment(const Options& options);

}  // namespace offramp
