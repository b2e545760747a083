#include "support/log.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "support/format.hpp"

namespace offramp {
namespace {

constexpr std::array<std::string_view, 4> level_names = {"debug", "info", "warning", "off"};

LogLevel threshold_from_environment() {
  const char* setting = std::getenv("OFFRAMP_LOG");
  for (std::size_t i = 0; setting != nullptr && i < level_names.size(); ++i) {
    if (level_names[i] == setting) {
      return static_cast<LogLevel>(i);
    }
  }
  return LogLevel::Warning;
}

}  // namespace

bool log_enabled(LogLevel level) {
  static const LogLevel threshold = threshold_from_environment();
  return level >= threshold;
}

void log(LogLevel level, std::string_view message) {
  if (log_enabled(level)) {
    const std::string line =
        fmt::format("offramp: {}: {}\n", level_names[static_cast<std::size_t>(level)], message);
    std::fwrite(line.data(), 1, line.size(), stderr);
  }
}

}  // namespace offramp
