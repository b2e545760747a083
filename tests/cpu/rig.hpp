#pragma once

#include <random>
#include <string>
#include <vector>

#include "backends/cpu/engine/target.hpp"
#include "device/device.hpp"
#include "ir/builder.hpp"

namespace offramp::cpu {

/// The kernels of every instruction set that this processor runs, and the emulated ones.
std::vector<const Kernels*> kernels_under_test();

/// A graph compiled as one partition for one target. Its scratch memory and its outputs start out
/// as NaN, with guard bytes behind them.
class Compiled {
 public:
  Compiled(const ir::Graph& graph, const std::vector<Tensor>& inputs, const Processor& target);

  /// Allocates nothing itself.
  void enqueue();
  /// Fails the test if a guard was overwritten.
  Tensor run();
  Index count_steps(const std::string& name) const;
  bool has_step(const std::string& name) const { return count_steps(name) > 0; }

 private:
  device::Region guarded(std::size_t bytes);

  std::shared_ptr<device::Device> device_;
  std::unique_ptr<device::Executable> executable_;
  std::unique_ptr<device::Kernel> kernel_;
  std::unique_ptr<device::Stream> stream_;
  std::unique_ptr<device::KernelState> state_;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::vector<device::Region> inputs_;
  device::Region output_;
  device::Region scratch_;
  Tensor result_;
};

struct Expectation {
  /// A step that must be in the plan for some target, and one that must be in none.
  std::string with = {};
  std::string without = {};
  /// Of the largest finite reference value.
  double tolerance = 3e-6;
};

/// Builds a graph with seeded data, and compares the back end with the reference evaluators.
class Rig {
 public:
  /// Uniform in [low, high).
  Tensor random(const Shape& shape, DType dtype = DType::Float32, double low = -1, double high = 1);
  ir::ValueId input(Tensor tensor);
  ir::ValueId input(const Shape& shape) { return input(random(shape)); }
  /// Misaligned, as weights in a model file are.
  ir::ValueId constant(const Shape& shape);

  /// Runs with all kernels, on one thread with usual caches and on three with tiny ones, which
  /// makes small problems take the paths of large ones. The best kernels also run a plan for 64.
  void check(ir::ValueId result, const Expectation& expectation = {}) const;
  Compiled compile(ir::ValueId result, const Processor& target) const;
  Tensor reference(ir::ValueId result) const;

 private:
  ir::Graph finished(ir::ValueId result) const;

  ir::Graph graph_;
  std::vector<Tensor> inputs_;
  std::mt19937 generator_{1};  // NOLINT(bugprone-random-generator-seed): runs must repeat.

 public:
  ir::Builder b{graph_, ir::Sources{{"tested", "Op"}}};
};

/// The largest difference over the largest finite expected value. Infinite where NaNs or infinities
/// do not agree, or where types other than floats differ at all.
double relative_error(const Tensor& found, const Tensor& expected);

}  // namespace offramp::cpu
