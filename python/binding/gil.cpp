#include "gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace offramp::python {
namespace {

namespace nb = nanobind;

/// Threads that are at work in the library. One that waits for the GIL or holds it is not.
std::atomic<int> threads_in_library = 0;
/// This thread's state, while a `WithoutGil` has put it aside.
thread_local PyThreadState* released_thread = nullptr;

/// `call` enters Python's C API, which throws nothing: only pthread_exit can unwind it.
template <class Call>
auto sleep_if_ended_in(const Call& call) {
  try {
    return call();
  } catch (...) {
    for (;;) {
      pause();
    }
  }
}

void enter_library() {
  ++threads_in_library;
  released_thread = PyEval_SaveThread();
}

void leave_library(PyThreadState* thread) {
  released_thread = nullptr;
  --threads_in_library;
  sleep_if_ended_in([&] { PyEval_RestoreThread(thread); });
}

/// Runs when Python has been finalized, and before static destructors. A run falls asleep when it
/// next polls for Ctrl-C. A call that takes much longer must not hold up the exit, so the process
/// then ends without the destructors.
void wait_for_threads_in_library() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  while (threads_in_library > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
#ifdef __GLIBC__
  on_exit(
      [](int status, void* /*argument*/) {
        if (threads_in_library > 0) {
          std::fflush(nullptr);
          std::_Exit(status);
        }
      },
      nullptr);
#endif
}

}  // namespace

void guard_exit() {
  Py_AtExit(wait_for_threads_in_library);
  pthread_atfork(nullptr, nullptr, [] { threads_in_library = released_thread == nullptr ? 0 : 1; });
}

WithoutGil::WithoutGil() : thread_(PyThreadState_Get()) {
  enter_library();
}

WithoutGil::~WithoutGil() {
  leave_library(thread_);
}

// PyGILState_Ensure must not be called after finalization, so it serves only the other threads.
WithGil::WithGil() : thread_(released_thread) {
  if (thread_ != nullptr) {
    leave_library(thread_);
  } else {
    state_ = sleep_if_ended_in(PyGILState_Ensure);
  }
}

WithGil::~WithGil() {
  if (thread_ != nullptr) {
    enter_library();
  } else {
    PyGILState_Release(state_);
  }
}

nb::object call_python(nb::handle function, const nb::tuple& arguments) {
  PyObject* const result =
      sleep_if_ended_in([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

}  // namespace offramp::python
