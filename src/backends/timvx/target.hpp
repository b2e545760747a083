#pragma once

#include <tim/vx/context.h>
#include <tim/vx/graph.h>
#include <tim/vx/operation.h>
#include <tim/vx/tensor.h>

#include "toolkits/graph_builder/translator.hpp"

namespace offramp::timvx {

namespace vx = tim::vx;

/// TIM-VX lists the fastest axis first, over the same bytes. A scalar has one element.
template <class Number = std::uint32_t>
std::vector<Number> reversed(const Shape& sizes) {
  return sizes.empty() ? std::vector<Number>{1} : std::vector<Number>(sizes.rbegin(), sizes.rend());
}

/// A TIM-VX graph and its ports. The members are released in the order that it needs.
class Target {
 public:
  using Handle = std::shared_ptr<vx::Tensor>;
  struct Facts {};

  explicit Target(vx::Context& context);

  Handle input(const ir::Graph& source, std::size_t position);
  Handle constant(const Tensor& tensor, const graph_builder::Site& reader, int input);
  void output(const ir::Graph& source, std::size_t position, Handle handle);

  /// Where the node's result goes.
  Handle result(const graph_builder::Site& site) const;
  /// An inner tensor with the type and quantisation of another.
  Handle like(const Handle& other, const Shape& shape) const;

  Handle scalar(float value, int rank);

  template <class Op, class... Args>
  Handle add(const std::vector<Handle>& operands, Handle result, const Args&... arguments) const {
    graph->CreateOperation<Op>(arguments...)->BindInputs(operands).BindOutput(result);
    return result;
  }

  /// The graph reads constants until it is compiled, and a binary graph for as long as it lives.
  std::vector<Tensor> constants;
  std::shared_ptr<std::string> binary;
  std::shared_ptr<vx::Graph> graph;
  std::vector<Handle> inputs;
  std::vector<Handle> outputs;
};

using Translator = graph_builder::Translator<Target>;

/// With the rules of rules.cpp.
const Translator& translator();

}  // namespace offramp::timvx
