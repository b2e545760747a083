#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "backends/cuda/execution/device.hpp"
#include "harness/compare.hpp"
#include "harness/guarded_device.hpp"
#include "passes/simplify.hpp"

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

  static std::shared_ptr<runtime::Device> open(Precision precision = Precision::Fp32,
                                               std::optional<std::size_t> route = {}) {
    return cuda::open_with_route({"cuda", "0", precision}, route);
  }

  /// With fallback forbidden.
  static std::unique_ptr<runtime::Program> load(const TestGraph& graph,
                                                std::shared_ptr<runtime::Device> device) {
    const auto environment = std::make_shared<runtime::Environment>();
    environment->devices = {std::move(device)};
    environment->wanted_count = 1;
    environment->fallback = Fallback::Forbid;
    ir::Graph simplified = graph.graph();
    passes::simplify(simplified);
    return std::make_unique<runtime::Program>(std::move(simplified), environment);
  }
};

}  // namespace offramp::testing
