#pragma once

#include <cstdint>

namespace offramp {

/// Flushed denormals count as zero. Kept ones can cost a hundred cycles each in a multiplication.
enum class Denormals : std::uint8_t { Kept, Flushed };

/// This thread's mode. Always `Kept` where the processor has no other.
Denormals denormal_mode();

/// Sets this thread's mode while it lives. The tasks of a Team run in the mode of their caller.
class DenormalScope {
 public:
  explicit DenormalScope(Denormals mode);
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;
  ~DenormalScope();

 private:
  std::uint64_t saved_;
  bool has_changed_;
};

}  // namespace offramp
