#pragma once

#include "harness/compare.hpp"

// What every device with generated kernels must do. Each check takes a device opened at fp32.

namespace offramp::testing {

template <class E, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Simplified, and with fallback forbidden.
std::unique_ptr<runtime::Program> load_unguarded(const TestGraph& graph,
                                                 std::shared_ptr<device::Device> device);
/// The same, with guard bytes around what kernels write.
std::unique_ptr<runtime::Program> load_on(const TestGraph& graph,
                                          std::shared_ptr<device::Device> device);

/// The model must also still run afterwards.
void expect_bad_indices_are_reported(std::shared_ptr<device::Device> device);
void expect_division_by_zero_is_reported(std::shared_ptr<device::Device> device);
/// The device may be opened at any precision, and must tune three shapes.
void expect_new_shapes_compile_nothing(std::shared_ptr<device::Device> device, Precision precision,
                                       const std::function<std::size_t()>& count_kernels);
/// Uploads and downloads a few bytes more than `mebibytes`, so that the last piece is short.
void expect_bytes_come_back(const device::Device& device, std::size_t mebibytes);
/// Also that each step is timed, at less than `most_seconds`. Each step writes `rows` times 4 KiB.
void expect_unaligned_ports_work(const device::Device& device, std::int64_t rows,
                                 double most_seconds);

}  // namespace offramp::testing
