#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "backends/cuda/execution/device.hpp"
#include "harness/device_checks.hpp"

namespace offramp::testing {

/// Skips where there is no GPU.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::backend().units();
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static std::shared_ptr<device::Device> open(Precision precision = Precision::Fp32,
                                              std::optional<std::size_t> route = {}) {
    return cuda::open_with_route({"cuda", "0", precision}, route);
  }
};

}  // namespace offramp::testing
