// One device alone: differential_test --gtest_filter='*cuda_fp16*'

#include "harness/differential.hpp"

namespace offramp::testing {
namespace {

std::vector<Target> targets() {
  using enum Precision;
  std::vector<Target> all = targets_of("cuda", {Fp32, Tf32, Fp16, Bf16});
  all.insert(all.begin(), {{"test", {.devices = {"test"}}}, {"cpu", {.devices = {"cpu"}}}});
  return all;
}

OFFRAMP_DIFFERENTIAL_SUITE(Devices, targets(), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(Decoder, targets(), decoder_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CpuExtremes, targets_of("cpu", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaExtremes, targets_of("cuda", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaFp16Extremes, targets_of("cuda", {Precision::Fp16}),
                           extreme_half_cases());

}  // namespace
}  // namespace offramp::testing
