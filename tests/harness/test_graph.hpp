#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "ir/builder.hpp"

namespace offramp::testing {

/// Values are drawn evenly from [low, high]; for integer types, whole numbers.
struct Range {
  double low = -1;
  double high = 1;
};

Tensor random_tensor(DType dtype, Shape shape, Range range, std::mt19937_64& random);

/// A graph under construction, with seeded inputs to run it on.
class TestGraph {
 public:
  explicit TestGraph(std::uint64_t seed = 0) : seed_(seed), random_(seed) {}

  /// An open size. Run `i` gives it `sizes[i]`, going round; the longest list sets the run count.
  Dim symbol(std::string name, std::vector<std::int64_t> sizes);

  ir::ValueId input(Dims shape, DType dtype = DType::Float32, Range range = {});
  /// An input, not a constant, that has these elements in every run.
  ir::ValueId input(Tensor tensor);
  ir::ValueId weight(Shape shape, DType dtype = DType::Float32, Range range = {});
  /// Plants two of these in each float input of every run.
  void plant(std::vector<double> values) { planted_ = std::move(values); }
  ir::ValueId scalar(double value, DType dtype = DType::Float32);

  /// Adds a node with the source name "n0", "n1", and so on.
  ir::ValueId add(ir::Op op, ir::ValueIds inputs);
  /// For the Builder's shorthands. What it adds has the next source name.
  ir::Builder builder();
  void output(ir::ValueId value);

  const ir::Type& type(ir::ValueId value) const { return graph_.type(value); }
  const Dims& shape(ir::ValueId value) const { return type(value).shape; }
  std::mt19937_64& random() { return random_; }

  /// A compact copy.
  ir::Graph graph() const;
  int run_count() const;
  Bindings bindings(int run) const;
  /// `draw` varies the elements but not the shapes.
  std::vector<Value> inputs(int run, int draw = 0) const;

 private:
  struct Symbol {
    Dim dim;
    std::vector<std::int64_t> sizes;
  };
  struct Input {
    Range range;
    Tensor fixed;
  };

  std::uint64_t seed_;
  std::mt19937_64 random_;
  ir::Graph graph_;
  std::vector<Symbol> symbols_;
  std::vector<Input> inputs_;
  std::vector<double> planted_;
  int next_source_ = 0;
};

}  // namespace offramp::testing
