#pragma once

#include <graph/op/all_ops.h>

#include "backends/hiai/graph.hpp"
#include "toolkits/graph_builder/translator.hpp"

namespace offramp::kirin {

/// The operators of a HiAI graph under construction.
class Target {
 public:
  /// An output of an operator. It does not keep that alive; the target does.
  using Handle = ge::OpAnchor;

  struct Facts {
    /// Such as "100.320.010.010". Versions order as text.
    std::string firmware;

    /// Throws an UnsupportedError on older firmware.
    void require(std::string_view version) const;
  };

  Handle input(const ir::Graph& source, std::size_t position);
  Handle constant(const Tensor& tensor, const graph_builder::Site& reader, int input);
  void output(const ir::Graph& source, std::size_t position, const Handle& handle);

  /// A new operator with a name of its own. Its copies are the same operator.
  template <class Op>
  Op add() {
    Op op("op" + std::to_string(operators_.size()));
    operators_.push_back(op);
    return op;
  }

  /// Of exactly the tensor's shape.
  Handle literal(const Tensor& tensor);
  Handle int32_list(const Shape& values);
  Handle reshape(const Handle& x, const Shape& shape);

  std::vector<ge::Operator> inputs;
  std::vector<ge::Operator> outputs;

 private:
  std::vector<ge::Operator> operators_;
};

using Translator = graph_builder::Translator<Target>;

/// With the rules of rules.cpp.
Translator translator_for(const std::string& firmware);

}  // namespace offramp::kirin
