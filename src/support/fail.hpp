#pragma once

#include <string>
#include <string_view>

#include "offramp/error.hpp"
#include "support/format.hpp"

namespace offramp {

/// Out of line, so that the many call sites of `fail` stay small.
template <class E>
[[noreturn, gnu::cold, gnu::noinline]] void throw_formatted(fmt::string_view format,
                                                            fmt::format_args arguments) {
  throw E(fmt::vformat(format, arguments));
}

/// Throws `E` with a formatted message. Say what was expected and what was found.
template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_formatted<E>(format, fmt::make_format_args(arguments...));
}

/// In a catch block: rethrows the error as the same public type, with "`context`: " before its
/// message. Failed allocations become DeviceErrors; foreign exceptions pass unchanged.
[[noreturn]] void rethrow_with_context(std::string_view context);

}  // namespace offramp
