#pragma once

#include <cstdint>
#include <string_view>

namespace offramp {

enum class LogLevel : std::uint8_t { Debug, Info, Warning, Off };

/// Whether `level` reaches the threshold that OFFRAMP_LOG sets (default "warning").
bool log_enabled(LogLevel level);

/// Writes one line to standard error, if its level is enabled.
void log(LogLevel level, std::string_view message);

}  // namespace offramp
