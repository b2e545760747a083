#pragma once

#include <cstdint>

namespace offramp::cpu {

/// While it lives, this thread treats denormal numbers as zero; they can cost a hundred cycles
/// each. Does nothing where the processor has no such mode.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t saved_mode_;
};

}  // namespace offramp::cpu
