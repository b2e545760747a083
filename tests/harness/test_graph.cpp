#include "harness/test_graph.hpp"

#include <algorithm>
#include <cmath>

#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::testing {

Tensor random_tensor(DType dtype, Shape shape, Range range, std::mt19937_64& random) {
  if (dtype == DType::Bool) {
    range = {0, 1};
  }
  std::vector<double> values(element_count(shape));
  for (double& value : values) {
    const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    value = is_float(dtype) ? range.low + (unit * (range.high - range.low))
                            : std::floor(range.low + (unit * (range.high - range.low + 1)));
  }
  return from_doubles(dtype, std::move(shape), values);
}

Dim TestGraph::symbol(std::string name, std::vector<std::int64_t> sizes) {
  symbols_.push_back({Dim::size_symbol(std::move(name)), std::move(sizes)});
  return symbols_.back().dim;
}

ir::ValueId TestGraph::input(Dims shape, DType dtype, Range range) {
  inputs_.push_back({range, {}});
  return graph_.add_input(fmt::format("x{}", inputs_.size() - 1), {dtype, std::move(shape)});
}

ir::ValueId TestGraph::input(Tensor tensor) {
  const ir::ValueId value = input(to_dims(tensor.shape()), tensor.dtype());
  inputs_.back().fixed = std::move(tensor);
  return value;
}

ir::ValueId TestGraph::weight(Shape shape, DType dtype, Range range) {
  return graph_.add_constant(random_tensor(dtype, std::move(shape), range, random_));
}

ir::ValueId TestGraph::scalar(double value, DType dtype) {
  return ir::Builder(graph_).scalar(value, dtype);
}

ir::ValueId TestGraph::add(ir::Op op, ir::ValueIds inputs) {
  const ir::Source source{fmt::format("n{}", next_source_++), std::string(op.name())};
  return ir::Builder(graph_, ir::Sources{source}).add(std::move(op), std::move(inputs));
}

ir::Builder TestGraph::builder() {
  return ir::Builder(graph_, ir::Sources{{fmt::format("n{}", next_source_++), "Op"}});
}

void TestGraph::output(ir::ValueId value) {
  graph_.add_output(fmt::format("y{}", graph_.outputs().size()), value);
}

ir::Graph TestGraph::graph() const {
  ir::Graph copy = graph_;
  copy.compact();
  return copy;
}

int TestGraph::run_count() const {
  std::size_t count = 1;
  for (const Symbol& symbol : symbols_) {
    count = std::max(count, symbol.sizes.size());
  }
  return static_cast<int>(count);
}

Bindings TestGraph::bindings(int run) const {
  Bindings bound;
  for (const Symbol& symbol : symbols_) {
    bound.bind(symbol.dim, symbol.sizes[run % symbol.sizes.size()]);
  }
  return bound;
}

std::vector<Value> TestGraph::inputs(int run, int draw) const {
  std::seed_seq seeds{static_cast<int>(seed_), run, draw};
  std::mt19937_64 random(seeds);
  const Bindings bound = bindings(run);
  std::vector<Value> values;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const ir::Type& wanted = type(graph_.inputs()[i].value);
    if (inputs_[i].fixed.dtype() != DType::Undefined) {
      values.emplace_back(inputs_[i].fixed);
      continue;
    }
    Tensor tensor = random_tensor(wanted.dtype, bound(wanted.shape), inputs_[i].range, random);
    if (!planted_.empty() && is_float(wanted.dtype) && tensor.size() > 0) {
      std::vector<double> elements = to_doubles(tensor);
      for (int count = 0; count < 2; ++count) {
        const double value = planted_[random() % planted_.size()];
        elements[random() % elements.size()] = value;
      }
      tensor = from_doubles(wanted.dtype, tensor.shape(), elements);
    }
    values.emplace_back(std::move(tensor));
  }
  return values;
}

}  // namespace offramp::testing
