#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "backends/cpu/backend.hpp"
#include "cpu/rig.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/softmax.hpp"
#include "platform/denormals.hpp"

namespace offramp::cpu {
namespace {

using ir::BinaryKind;
using ir::ValueId;

std::atomic<std::int64_t> allocations = 0;

Processor two_threads() {
  return {.kernels = supported_kernels().front(), .threads = 2};
}

template <class Action>
std::string input_error_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Device, HoldsEachDeviceToItsOwnInstructionSet) {
  for (const Kernels* kernels : supported_kernels()) {
    const std::string isa(kernels->name);
    const auto device = backend().open({.name = "cpu", .unit = "0", .options = {{"isa", isa}}});
    EXPECT_NE(device->description().find(isa), std::string::npos);
  }
  const std::string message = input_error_of(
      [] { backend().open({.name = "cpu", .unit = "0", .options = {{"isa", "mmx"}}}); });
  EXPECT_NE(message.find("portable), found 'mmx'"), std::string::npos) << message;
}

TEST(Device, SaysWhyItDeclines) {
  Rig rig;
  const ValueId x = rig.input(rig.random({2, 2}, DType::Int16));
  const ir::NodeId node = rig.b.graph().producer(rig.b.add(ir::MatMul{}, {x, x}));
  EXPECT_EQ(backend().open({"cpu", "0"})->refusal(rig.b.graph(), node),
            "the MatMul kernel takes float32, not int16");
}

TEST(Device, BadDataNamesTheNode) {
  Rig rig;
  const auto error_of = [&](ValueId result) {
    return input_error_of([&] { rig.compile(result, two_threads()).run(); });
  };
  const Tensor numbers = rig.random({50000}, DType::Int64, 1, 5);
  numbers.data<std::int64_t>()[49000] = 0;
  const ValueId x = rig.input(numbers);
  EXPECT_EQ(error_of(rig.b.binary(BinaryKind::Div, x, x)),
            "node 'tested' (Op): integer division by zero");
  const ValueId index = rig.input(Tensor::of<std::int64_t>({2}, {1, -4}));
  EXPECT_EQ(error_of(rig.b.add(ir::Gather{0}, {rig.constant({3, 2}), index})),
            "node 'tested' (Op): index -4 is out of range for an axis of size 3");
}

TEST(Device, FlushesDenormalsOnlyInsideProducts) {
  Rig rig;
  const ValueId x = rig.input(rig.random({3000, 100}, DType::Float32, 1e-30, 2e-30));
  const ValueId tiny = rig.b.binary(BinaryKind::Mul, x, 1e-10);
  const ValueId weights = rig.input(rig.random({100, 8}, DType::Float32, 1, 2));
  Compiled elementwise = rig.compile(tiny, two_threads());
  Compiled product = rig.compile(rig.b.add(ir::MatMul{}, {tiny, weights}), two_threads());
  const Tensor flushed = product.run();
  EXPECT_EQ(denormal_mode(), Denormals::Kept);
  EXPECT_EQ(std::ranges::count(flushed.data<float>(), 0.0F), flushed.size());
  const Tensor kept = [&] {
    const DenormalScope callers_mode(Denormals::Flushed);
    return elementwise.run();
  }();
  EXPECT_EQ(std::ranges::count(kept.data<float>(), 0.0F), 0);
}

TEST(Device, AWarmRunAllocatesNothing) {
  Rig rig;
  ir::Builder& b = rig.b;
  const ir::Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  ValueId x = b.add(ir::Conv{window}, {rig.input({1, 3, 24, 24}), rig.constant({48, 3, 3, 3})});
  x = b.add(ir::Conv{window, 48}, {x, rig.constant({48, 1, 3, 3})});
  x = b.add(ir::Conv{window}, {b.unary(ir::UnaryKind::Tanh, x), rig.constant({48, 48, 3, 3})});
  x = b.add(ir::Norm{3, 1e-5}, {b.add(ir::Attention{1}, {x, x, x})});
  x = b.add(ir::Softmax{1}, {b.add(ir::MatMul{}, {x, x})});
  Compiled compiled = rig.compile(b.cast(x, DType::Float16), two_threads());
  compiled.enqueue();
  const std::int64_t before = allocations;
  compiled.enqueue();
  EXPECT_GT(before, 0);
  EXPECT_EQ(allocations, before);
}

}  // namespace

}  // namespace offramp::cpu

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++offramp::cpu::allocations;
  return std::malloc(bytes + 1);
}

void* operator new(std::size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
