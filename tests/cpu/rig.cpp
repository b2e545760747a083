#include "cpu/rig.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/device.hpp"
#include "cpu/wide_kernels.hpp"
#include "runtime/program.hpp"
#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

constexpr std::size_t guard_bytes = 256;
/// Four of these are a NaN.
constexpr std::byte poison{0xFF};

}  // namespace

std::vector<const Kernels*> kernels_under_test() {
  std::vector<const Kernels*> tables = supported_kernels();
  tables.push_back(&wide_kernels());
  return tables;
}

Compiled::Compiled(const ir::Graph& graph, const std::vector<Tensor>& inputs,
                   const Processor& target)
    : device_(make_device("cpu", target)), stream_(device_->create_stream()) {
  for (const ir::NodeId node : graph.nodes()) {
    EXPECT_EQ(device_->refusal(graph, node), std::nullopt);
  }
  executable_ = device_->compile(graph);
  kernel_ = executable_->specialise({});
  for (const Tensor& input : inputs) {
    inputs_.push_back(guarded(input.byte_size()));
    std::copy_n(input.bytes(), input.byte_size(), inputs_.back().address());
  }
  scratch_ = guarded(kernel_->scratch_bytes());
  const ir::Type& type = graph.type(graph.outputs().front().value);
  const Shape shape = *constants_of(type.shape);
  output_ = guarded(storage_size(type.dtype, element_count(shape)));
  result_ = tensor_at(buffers_.back(), 0, type.dtype, shape);
}

device::Region Compiled::guarded(std::size_t bytes) {
  const device::Region region{
      buffers_.emplace_back(host_memory().allocate(bytes + guard_bytes)).get()};
  std::memset(region.address(), static_cast<int>(poison), region.buffer->size());
  return region;
}

void Compiled::enqueue() {
  kernel_->enqueue(*stream_, {inputs_, {&output_, 1}, scratch_}, state_);
}

Tensor Compiled::run() {
  enqueue();
  for (const auto& buffer : buffers_) {
    const std::byte* end = static_cast<std::byte*>(buffer->address()) + buffer->size();
    EXPECT_EQ(std::count(end - guard_bytes, end, poison), guard_bytes);
  }
  return result_;
}

Index Compiled::count_steps(const std::string& name) const {
  return std::ranges::count(kernel_->steps(), name, &device::StepInfo::kernel);
}

Tensor Rig::random(const Shape& shape, DType dtype, double low, double high) {
  std::uniform_real_distribution<double> distribution(low, high);
  std::vector<double> values(element_count(shape));
  for (double& value : values) {
    value = is_float(dtype) ? distribution(generator_) : std::floor(distribution(generator_));
  }
  return from_doubles(dtype, shape, values);
}

ir::ValueId Rig::input(Tensor tensor) {
  inputs_.push_back(std::move(tensor));
  return graph_.add_input(std::to_string(inputs_.size()), ir::Type::of(inputs_.back()));
}

ir::ValueId Rig::constant(const Shape& shape) {
  const Tensor values = random(shape);
  const Tensor misaligned =
      tensor_at(host_memory().allocate(values.byte_size() + 1), 1, DType::Float32, shape);
  copy_elements(values, misaligned);
  return b.constant(misaligned);
}

ir::Graph Rig::finished(ir::ValueId result) const {
  ir::Graph graph = graph_;
  graph.add_output("result", result);
  graph.compact();
  return graph;
}

Compiled Rig::compile(ir::ValueId result, const Processor& target) const {
  return {finished(result), inputs_, target};
}

Tensor Rig::reference(ir::ValueId result) const {
  const runtime::Program program(finished(result), std::make_shared<runtime::Environment>());
  return program.run(std::vector<Value>(inputs_.begin(), inputs_.end())).front().tensor();
}

void Rig::check(ir::ValueId result, const Expectation& expectation) const {
  const Tensor expected = reference(result);
  bool seen = expectation.with.empty();
  std::vector<Processor> targets = {
      {.kernels = supported_kernels().front(), .threads = 64, .simulates_threads = true}};
  for (const Kernels* kernels : kernels_under_test()) {
    targets.insert(targets.end(), {{kernels}, {kernels, {2 << 10, 16 << 10}, 3}});
  }
  for (const Processor& target : targets) {
    Compiled compiled = compile(result, target);
    EXPECT_LE(relative_error(compiled.run(), expected), expectation.tolerance)
        << target.kernels->name << " on " << target.threads << " threads\n"
        << to_string(finished(result));
    EXPECT_FALSE(compiled.has_step(expectation.without)) << to_string(finished(result));
    seen |= compiled.has_step(expectation.with);
  }
  EXPECT_TRUE(seen) << "no step is '" << expectation.with << "'\n" << to_string(finished(result));
}

double relative_error(const Tensor& found, const Tensor& expected) {
  if (!is_float(expected.dtype())) {
    return to_ints(found) == to_ints(expected) ? 0 : infinity;
  }
  const std::vector<double> a = to_doubles(found);
  const std::vector<double> b = to_doubles(expected);
  double largest = 0;
  double difference = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      largest = std::max(largest, std::abs(b[i]));
      difference = std::max(difference, std::abs(a[i] - b[i]));
    } else if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      return infinity;
    }
  }
  return difference == 0 ? 0 : difference / largest;
}

}  // namespace offramp::cpu
