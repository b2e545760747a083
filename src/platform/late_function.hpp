#pragma once

#include "platform/shared_library.hpp"

namespace offramp {

template <class Function, auto Find>
struct LateFunction;

/// Forwards to the function whose address `Find` gives, and asks for that at the first call.
template <class Result, class... Arguments, auto Find>
struct LateFunction<Result(Arguments...), Find> {
  static Result call(Arguments... arguments) {
    static const auto found = reinterpret_cast<Result (*)(Arguments...)>(Find());
    return found(arguments...);
  }
};

}  // namespace offramp

/// Hides a function of a vendor's header, within a namespace, behind a pointer of the same name and
/// type. A call takes the function from the SharedLibrary that `loader()` gives, so the library is
/// not linked, and is opened only when it is needed. Tests replace the pointer to inject faults.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_LATE_FUNCTION(name) \
  inline void* find_##name() {      \
    return loader().find(#name);    \
  }                                 \
  inline decltype(&::name) name = LateFunction<decltype(::name), find_##name>::call
// NOLINTEND(bugprone-macro-parentheses)
