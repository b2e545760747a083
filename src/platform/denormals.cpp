#include "platform/denormals.hpp"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace offramp {
namespace {

#if defined(__SSE2__)

/// Flush-to-zero and denormals-are-zero in MXCSR.
constexpr std::uint64_t flush_bits = 0x8040;

std::uint64_t read_mode() {
  return _mm_getcsr();
}
void write_mode(std::uint64_t mode) {
  _mm_setcsr(static_cast<unsigned>(mode));
}

#elif defined(__aarch64__)

/// FZ in FPCR.
constexpr std::uint64_t flush_bits = 1U << 24U;

std::uint64_t read_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(std::uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode));
}

#else

constexpr std::uint64_t flush_bits = 0;

std::uint64_t read_mode() {
  return 0;
}
void write_mode(std::uint64_t /*mode*/) {}

#endif

}  // namespace

Denormals denormal_mode() {
  return (read_mode() & flush_bits) != 0 ? Denormals::Flushed : Denormals::Kept;
}

DenormalScope::DenormalScope(Denormals mode) : saved_(read_mode()) {
  const std::uint64_t wanted =
      mode == Denormals::Flushed ? saved_ | flush_bits : saved_ & ~flush_bits;
  has_changed_ = wanted != saved_;
  if (has_changed_) {
    write_mode(wanted);
  }
}

DenormalScope::~DenormalScope() {
  if (has_changed_) {
    write_mode(saved_);
  }
}

}  // namespace offramp
