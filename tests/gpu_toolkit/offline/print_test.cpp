#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "toolkits/gpu/loop_ir/print.hpp"

namespace offramp::testing {
namespace {

/// Holds each thread in the middle of printing until the other is there too.
class MeetingDialect final : public gpu::Dialect {
 public:
  explicit MeetingDialect(std::latch& meeting) : meeting_(&meeting) {}

  int variant() const override { return -100; }
  std::vector<std::string> shared_arrays() const override {
    meeting_->arrive_and_wait();
    return {};
  }
  std::string type(DType /*dtype*/) const override { return "t"; }
  std::string constant(double /*value*/, DType /*dtype*/) const override { return "c"; }
  std::string unary(ir::UnaryKind /*kind*/, DType /*dtype*/, Text x) const override { return x; }
  std::string binary(ir::BinaryKind /*kind*/, DType /*dtype*/, Text a, Text /*b*/) const override {
    return a;
  }
  std::string cast(DType /*from*/, DType /*to*/, Text x) const override { return x; }
  std::string from_bits(Text word) const override { return word; }
  std::string multiply_high(Text a, Text /*b*/) const override { return a; }
  std::string vector_type(DType /*stored*/, int /*width*/) const override { return "v"; }
  std::string load(DType /*stored*/, int /*width*/, Text buffer, Text /*offset*/,
                   Text /*only_if*/) const override {
    return buffer;
  }
  std::string element(DType /*stored*/, Text vector, int /*position*/) const override {
    return vector;
  }
  std::string store(DType /*stored*/, Text buffer, Text /*offset*/,
                    const std::vector<std::string>& /*values*/) const override {
    return buffer;
  }
  std::string reduce_group(ir::ReduceKind /*kind*/, DType /*dtype*/, Text array, int /*count*/,
                           const gpu::Schedule& /*schedule*/) const override {
    return array;
  }
  std::string team_barrier() const override { return ""; }
  std::string raise(gpu::Fault /*fault*/, Text found, Text /*limit*/) const override {
    return found;
  }

 private:
  std::latch* meeting_;
};

TEST(Printing, GivesEachKernelItsOwnSizesWhenTwoThreadsPrintOneText) {
  std::latch meeting(2);
  const auto check = [&](std::int64_t size) {
    gpu::Kernel kernel;
    kernel.store({DType::Int32, {}, {}, {}}, {}, kernel.size(size));
    EXPECT_EQ(print(kernel, {}, MeetingDialect(meeting), {}).sizes, std::vector{size});
  };
  {
    const std::jthread other(check, 5);
    check(7);
  }
  check(9);
}

}  // namespace
}  // namespace offramp::testing
