// Every back end runs every case with its own kernels, and must agree with the reference.
// One device alone: differential_test --gtest_filter='*cuda_fp16*'

#include "harness/cases.hpp"
#include "harness/compare.hpp"

namespace offramp::testing {
namespace {

struct Target {
  std::string name;
  Options options;
};

void PrintTo(const Target& target, std::ostream* out) {
  *out << target.name;
}

std::vector<Target> targets() {
  std::vector<Target> all = {{"test", {.devices = {"test"}}}, {"cpu", {.devices = {"cpu"}}}};
  for (const Precision precision :
       {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16}) {
    all.push_back({"cuda_" + std::string(to_string(precision)),
                   {.devices = {"cuda"}, .fallback = Fallback::Forbid, .precision = precision}});
  }
  return all;
}

class Differential : public ::testing::TestWithParam<std::tuple<Target, Case>> {};

TEST_P(Differential, MatchesTheReference) {
  const auto& [target, one] = GetParam();
  if (const std::string reason = unavailable_reason(target.options); !reason.empty()) {
    ASSERT_TRUE(target.name != "cpu" && target.name != "test") << reason;
    GTEST_SKIP() << reason;
  }
  expect_device_matches_reference(one.graph(), target.options);
}

INSTANTIATE_TEST_SUITE_P(Devices, Differential,
                         ::testing::Combine(::testing::ValuesIn(targets()),
                                            ::testing::ValuesIn(all_cases())),
                         [](const auto& info) {
                           return std::get<0>(info.param).name + "_" + std::get<1>(info.param).name;
                         });

}  // namespace
}  // namespace offramp::testing
