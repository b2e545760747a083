#pragma once

#include <nanobind/nanobind.h>

// The GIL, for threads that may outlive the interpreter.
//
// Once Python is finalizing, it ends any other thread that asks for the GIL with pthread_exit. That
// unwinds the stack through destructors and catch blocks, and so aborts the process. Use these in
// place of nanobind's guards and calls: they let such a thread sleep until the process has ended,
// as Python itself does from 3.14 on.

namespace offramp::python {

/// Keeps the library from being torn down at exit under a thread that is still inside it.
void guard_exit();

/// Releases the GIL for a call into the library.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

/// Holds the GIL for a call back from the library, on any thread.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  /// Null unless this thread is inside a `WithoutGil`.
  PyThreadState* thread_;
  PyGILState_STATE state_ = PyGILState_LOCKED;
};

/// Python code may give up the GIL and ask for it again at any time.
nanobind::object call_python(nanobind::handle function,
                             const nanobind::tuple& arguments = nanobind::make_tuple());

}  // namespace offramp::python
