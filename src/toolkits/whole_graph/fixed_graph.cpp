#include "toolkits/whole_graph/fixed_graph.hpp"

#include <algorithm>

#include "device/device.hpp"
#include "ir/evaluation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/views.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::whole_graph {
namespace {

using ir::ValueId;

bool changes_nothing(const ir::Op& op, const ir::Type& input, const ir::Type& output) {
  const auto* slice = op.as<ir::Slice>();
  const bool goes_forwards =
      slice != nullptr &&
      std::ranges::all_of(slice->steps, [](std::int64_t step) { return step == 1; });
  return input == output && (goes_forwards || op.is<ir::Reshape>() || op.is<ir::Broadcast>() ||
                             op.is<ir::Pad>() || op.is<ir::Concat>());
}

/// Vendors take no window that is longer than the padded input. The taps beyond it meet only
/// padding.
void trim_window(ir::Op& op, const ir::Type& x) {
  if (const auto* original = op.as<ir::Pool>(); original != nullptr && !original->ceil_mode) {
    ir::Pool pool = *original;
    ir::Window& window = pool.window;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Dim padded = window.pads_before[axis] + x.shape[axis + 2] + window.pads_after[axis];
      const std::int64_t taps = ceil_div(padded, window.dilations[axis]).value();
      if (window.kernel[axis] > taps && pool.kind == ir::PoolKind::Average && pool.count_padding) {
        window.pads_after[axis] = original->padding_after(axis, x.shape[axis + 2]);
      } else if (window.kernel[axis] > taps) {
        window.kernel[axis] = taps;
        window.strides[axis] = std::max(window.strides[axis], window.dilations[axis]);
      }
    }
    op = std::move(pool);
  }
}

class Fixer {
 public:
  Fixer(const ir::Graph& source, const Bindings& bindings)
      : source_(source), bindings_(bindings), copies_(source.value_count(), ValueId::None) {}

  FixedGraph fix() && {
    for (const ir::Port& input : source_.inputs()) {
      const ir::Type type = type_of(input.value);
      const ValueId port = graph_.add_input({}, type);
      copies_[index(input.value)] = is_empty(type) ? empty_constant(type) : port;
    }
    for (const ir::NodeId id : source_.nodes()) {
      const ir::ValueIds results = copy_node(source_.node(id));
      for (std::size_t i = 0; i < results.size(); ++i) {
        copies_[index(source_.node(id).outputs[i])] = results[i];
      }
    }
    FixedGraph fixed;
    for (const ir::Port& output : source_.outputs()) {
      fixed.outputs.push_back(add_output(output.value));
    }
    graph_.compact();
    keep_used_inputs(fixed);
    return fixed;
  }

 private:
  static bool is_empty(const ir::Type& type) { return product(type.shape) == 0; }

  ir::Type type_of(ValueId value) const {
    return {source_.type(value).dtype, to_dims(bindings_(source_.type(value).shape))};
  }

  ValueId empty_constant(const ir::Type& type) {
    return graph_.add_constant(Tensor(type.dtype, *constants_of(type.shape)));
  }

  ValueId copy_of(ValueId value) {
    if (value != ValueId::None && copies_[index(value)] == ValueId::None) {
      copies_[index(value)] = graph_.add_constant(*source_.constant(value));
    }
    return value == ValueId::None ? value : copies_[index(value)];
  }

  ir::ValueIds copy_node(const ir::Node& original) {
    ir::Node node{original.op.bound(bindings_), {}, {}, original.sources};
    const auto has_no_elements = [&](ValueId value) {
      return value != ValueId::None && is_empty(graph_.type(value));
    };
    for (const ValueId input : original.inputs) {
      node.inputs.push_back(copy_of(input));
    }
    auto types = transformed<ir::Types>(original.outputs,
                                        [&](const ValueId output) { return type_of(output); });
    if (types.size() == 1 && is_empty(types[0])) {
      return {empty_constant(types[0])};
    }
    if (node.op.is<ir::Concat>()) {
      std::erase_if(node.inputs, has_no_elements);
    }
    if (node.inputs.empty() || std::ranges::any_of(node.inputs, has_no_elements)) {
      return without_vendor(node);
    }
    trim_window(node.op, graph_.type(node.input(0)));
    if (changes_nothing(node.op, graph_.type(node.input(0)), types[0])) {
      return {node.input(0)};
    }
    return graph_.node(graph_.add_inferred_node(std::move(node), std::move(types))).outputs;
  }

  ir::ValueIds without_vendor(const ir::Node& node) {
    if (node.op.is<ir::ScatterElements>() || node.op.is<ir::ScatterNd>()) {
      return {node.input(0)};
    }
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) {
      if (input != ValueId::None && graph_.constant(input) == nullptr) {
        break;
      }
      inputs.push_back(input == ValueId::None ? Value() : *graph_.constant(input));
    }
    if (inputs.size() < node.inputs.size() || !node.op.can_evaluate()) {
      fail<device::CompileError>("{} reads an empty tensor", describe(node));
    }
    return transformed<ir::ValueIds>(
        ir::evaluate(node.op, std::move(inputs)),
        [&](const Value& result) { return graph_.add_constant(result.tensor()); });
  }

  FixedGraph::Origin add_output(ValueId original) {
    using Kind = FixedGraph::Origin::Kind;
    const ValueId value = copy_of(original);
    const ir::Type& type = graph_.type(value);
    const std::size_t bytes = storage_size(type.dtype, product(type.shape).value());
    const auto position_among = [&](const std::vector<ir::Port>& ports) -> std::size_t {
      return std::ranges::find_if(
                 ports, [&](const ir::Port& port) { return copy_of(port.value) == value; }) -
             ports.begin();
    };
    if (const Tensor* constant = graph_.constant(value)) {
      return {Kind::Constant, 0, constant->contiguous(), bytes};
    }
    if (graph_.producer(value) == ir::NodeId::None) {
      return {Kind::Input, position_among(source_.inputs()), {}, bytes};
    }
    if (graph_.is_output(value)) {
      return {Kind::EarlierOutput, position_among(source_.outputs()), {}, bytes};
    }
    graph_.add_output({}, value);
    return {Kind::Computed, 0, {}, bytes};
  }

  void keep_used_inputs(FixedGraph& fixed) {
    ir::ValueIds inputs;
    for (std::size_t i = 0; i < graph_.inputs().size(); ++i) {
      if (const ValueId value = graph_.inputs()[i].value; !graph_.uses(value).empty()) {
        graph_.set_name(value, fmt::format("input{}", inputs.size()));
        inputs.push_back(value);
        fixed.inputs.push_back(i);
      }
    }
    ir::ValueIds outputs;
    for (const ir::Port& output : graph_.outputs()) {
      graph_.set_name(output.value, fmt::format("output{}", outputs.size()));
      outputs.push_back(output.value);
    }
    fixed.graph = extract(graph_, graph_.nodes(), inputs, outputs);
  }

  const ir::Graph& source_;
  const Bindings& bindings_;
  ir::Graph graph_;
  ir::ValueIds copies_;
};

}  // namespace

FixedGraph fix_shapes(const ir::Graph& partition, const Bindings& bindings) {
  return Fixer(partition, bindings).fix();
}

std::string identity_of(const ir::Graph& fixed) {
  std::string key;
  for (std::size_t i = 0; i < fixed.value_count(); ++i) {
    key += to_string(fixed.type(static_cast<ValueId>(i)));
    if (const Tensor* constant = fixed.constant(static_cast<ValueId>(i))) {
      const Tensor dense = constant->contiguous();
      append_bytes(key, fingerprint({reinterpret_cast<char*>(dense.bytes()), dense.byte_size()}));
    }
  }
  for (const ir::NodeId id : fixed.nodes()) {
    const ir::Node& node = fixed.node(id);
    key += node.op.identity();
    for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
      append_bytes(key, values->size());
      for (const ValueId value : *values) {
        append_bytes(key, value);
      }
    }
  }
  for (const std::vector<ir::Port>* ports : {&fixed.inputs(), &fixed.outputs()}) {
    for (const ir::Port& port : *ports) {
      append_bytes(key += port.name, port.value);
    }
  }
  return key;
}

}  // namespace offramp::whole_graph
