#include "api/fork_guard.hpp"

#include "platform/fork.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

constexpr std::uint64_t count_mask = 0xFFFF'FFFF;

std::uint64_t idle_state() {
  return std::uint64_t{process_generation()} << 32;
}

bool is_of_this_process(std::uint64_t state) {
  return (state & ~count_mask) == idle_state();
}

}  // namespace

ForkGuard::ForkGuard(bool uses_drivers) : uses_drivers_(uses_drivers), state_(idle_state()) {}

bool ForkGuard::is_usable(std::uint64_t state) const {
  return is_of_this_process(state) || (!uses_drivers_ && (state & count_mask) == 0);
}

bool ForkGuard::is_usable() const {
  return is_usable(state_);
}

ForkGuard::Call::Call(const ForkGuard& guard) : guard_(&guard) {
  std::uint64_t state = guard.state_;
  do {
    if (!guard.is_usable(state)) {
      fail<DeviceError>(
          "this process is a fork of the one that loaded the model, {}; start the process by "
          "spawning it, or load the model after the fork",
          guard.uses_drivers_ ? "and only the CPU survives a fork"
                              : "made while another thread was using the model");
    }
  } while (!guard.state_.compare_exchange_weak(
      state, (is_of_this_process(state) ? state : idle_state()) + 1));
}

}  // namespace offramp
