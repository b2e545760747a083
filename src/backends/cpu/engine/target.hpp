#pragma once

#include "backends/cpu/kernels/kernels.hpp"
#include "platform/machine.hpp"

namespace offramp::cpu {

struct IntegerKernels;

/// All that a device's plans may depend on besides the graph and its shapes.
struct Processor {
  const Kernels* kernels = nullptr;
  CacheSizes caches = {};
  int threads = 1;
  bool winograd = true;
  /// A device fills in those that go with `kernels`, if this is null.
  const IntegerKernels* integer_kernels = nullptr;
  /// Whether one thread runs all tasks, and steps are timed as if each thread had its own core.
  bool simulates_threads = false;
  /// If set, products with constant weights may round their factors to bfloat16.
  const BFloat16Kernels* bfloat16 = nullptr;

  Index level1_floats() const { return caches.level1 / Index{sizeof(float)}; }
  Index level2_floats() const { return caches.level2 / Index{sizeof(float)}; }
};

}  // namespace offramp::cpu
