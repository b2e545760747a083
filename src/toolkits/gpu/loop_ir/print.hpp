#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "toolkits/gpu/loop_ir/dialect.hpp"

namespace offramp::gpu {

struct PrintOptions {
  /// Writes sizes into the code, which makes it a little faster and good for one shape only.
  bool bake_sizes = false;
  /// The items that one thread is given. All their loads come before any of their stores.
  int batch = 1;
  /// For a phase: the numbers of its first buffer and its first size.
  std::size_t first_buffer = 0;
  std::size_t first_size = 0;
};

/// What one thread does. The back end writes the function around it, which must define
///
///     buffer0, buffer1, ...   one for each of the kernel's accesses
///     size0, size1, ...       one index for each of `sizes`
///     item[batch]             valid items, even in a thread that has none of its own
///     active[batch]           whether each item is the thread's own
///     member                  the thread's place in its group
///     given[batch][lanes]     in an epilogue
struct Body {
  std::string text;
  std::vector<std::int64_t> sizes;
  /// The dialect's `shared_arrays` afterwards.
  std::vector<std::string> shared = {};
};

/// Where one of a body's sizes comes from.
struct SizeOrigin {
  enum class Of : std::uint8_t { Expression, Steps, Stride };
  enum class Part : std::uint8_t { Value, Multiplier, Shift };

  Of of;
  /// The expression, the parallel axis, or the access.
  int id;
  int term = 0;
  Part part = Part::Value;

  std::int64_t value_in(const Kernel& kernel, const Schedule& schedule) const;
};

/// Remembers the text, so that a kernel which differs only in its sizes is not printed again.
Body print(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
           const PrintOptions& options);
/// For a kernel without phases. Appends to `origins` one for each size.
Body print_anew(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect,
                const PrintOptions& options, std::vector<SizeOrigin>& origins);
/// What `print` gives for a kernel of phases.
Body print_phases(const Kernel& kernel, const Schedule& schedule, const Dialect& dialect);

}  // namespace offramp::gpu
