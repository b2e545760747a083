#pragma once

#include "harness/device_checks.hpp"
#include "harness/differential.hpp"
#include "toolkits/gpu/shader/device.hpp"

namespace offramp::testing {

/// What every back end with generated kernels must do. The parameter is a device's name.
class GeneratedKernels : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static Options options() { return {.devices = {GetParam()}, .fallback = Fallback::Forbid}; }
  static std::shared_ptr<device::Device> open();
};

struct ShaderBackend {
  std::string name;
  const shader::Backend* backend;
  /// While this is true, the test program's stand-in for a function of the driver says so.
  bool* is_lost;
};

void PrintTo(const ShaderBackend& it, std::ostream* out);

/// The kernels that the tuner may choose, on the back end's first device.
class ShaderKernels : public ::testing::TestWithParam<ShaderBackend> {
 protected:
  void SetUp() override;
  std::shared_ptr<device::Device> open(Precision precision,
                                       const shader::Overrides& overrides) const;
  /// Runs the graph with each step on its first route, then on its second, and so on. Returns the
  /// names of the kernels that ran.
  std::string expect_routes_match(const TestGraph& graph, Precision precision,
                                  shader::Overrides overrides, std::size_t most_routes) const;

  std::shared_ptr<shader::Gpu> gpu_;
};

/// Software drivers take minutes to compile what a GPU's driver does in seconds. This is `all` on
/// hardware or with OFFRAMP_SLOW_TESTS set, and otherwise those of them that are named.
Cases all_if_quick(const shader::Backend& backend, Cases all,
                   const std::vector<std::string>& names);

}  // namespace offramp::testing
