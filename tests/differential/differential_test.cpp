// One device alone: differential_test --gtest_filter='*cuda_fp16*'

#include "harness/differential.hpp"

namespace offramp::testing {
namespace {

std::vector<Target> real_targets() {
  using enum Precision;
  std::vector<Target> all = targets_of("cuda", {Fp32, Tf32, Fp16, Bf16});
  all.insert(all.begin(), {"cpu", {.devices = {"cpu"}}});
  return all;
}

OFFRAMP_DIFFERENTIAL_SUITE(TestDevice, targets_of("test", {Precision::Fp32}), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(Devices, real_targets(), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(Decoder, real_targets(), decoder_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CpuExtremes, targets_of("cpu", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaIrregular, targets_of("cuda", {Precision::Fp32}), irregular_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaLongRows, targets_of("cuda", {Precision::Fp32, Precision::Fp16}),
                           long_row_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaDetection, targets_of("cuda", {Precision::Fp32}), detection_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaRecurrent, targets_of("cuda", {Precision::Fp32, Precision::Fp16}),
                           recurrent_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaTiled, targets_of("cuda", {Precision::Fp32, Precision::Fp16}),
                           tiled_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaExtremes, targets_of("cuda", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(CudaFp16Extremes, targets_of("cuda", {Precision::Fp16}),
                           extreme_half_cases());

}  // namespace
}  // namespace offramp::testing
