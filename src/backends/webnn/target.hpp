#pragma once

#include "backends/webnn/support_limits.hpp"
#include "toolkits/graph_builder/translator.hpp"

namespace offramp::webnn {

/// What a call to the builder returned.
struct Operand : Form {
  std::size_t number;
};

/// A call to a method of MLGraphBuilder. Its parts are passed in this order.
struct Call {
  /// Operands go by the specification's names, under which a context lists their limits.
  using Operands = std::vector<std::pair<std::string_view, Operand>>;

  std::string_view method;
  /// Those named "inputs" are passed as one list.
  Operands operands;
  std::vector<Json> arguments = {};
  Json options = Json::object();
  Operands operands_in_options = {};
};

/// Records the calls that build a graph, and refuses each that the context's limits rule out.
///
/// Only types and ranks decide that. So a node of open shape can be recorded too, to see whether it
/// is refused, with `sizes_of` standing in for its sizes.
class Target {
 public:
  using Handle = Operand;
  struct Facts {};

  explicit Target(const SupportLimits& limits) : limits_(&limits) {}

  Operand input(const ir::Graph& graph, std::size_t position);
  Operand constant(const Tensor& tensor, const graph_builder::Site& /*reader*/, int /*input*/) {
    return constant(tensor);
  }
  void output(const ir::Graph& graph, std::size_t position, Operand operand);

  Operand constant(const Tensor& tensor);
  Operand add(Call call, Form result);

  /// The request that builds the graph. It points to constants that this keeps alive.
  Json recording() const;

 private:
  Operand record(Json step, Form form);

  const SupportLimits* limits_;
  Json steps_ = Json::array();
  Json outputs_ = Json::array();
  std::vector<Tensor> constants_;
};

Form form_of(const ir::Type& type);
/// With 1 for each open size.
Shape sizes_of(const Dims& sizes);

}  // namespace offramp::webnn
