#include "api/state_ports.hpp"

#include <algorithm>

#include "ir/symbols.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp {
namespace {

/// The names that the output for an input may have, in order of preference.
std::vector<std::string> usual_outputs_for(std::string_view input) {
  constexpr std::string_view past = "past";
  constexpr std::string_view long_past = "past_key_values.";
  if (!input.starts_with("past_")) {
    return {};
  }
  std::vector<std::string> names = {fmt::format("present{}", input.substr(past.size()))};
  if (input.starts_with(long_past)) {
    names.push_back(fmt::format("present.{}", input.substr(long_past.size())));
  }
  return names;
}

std::optional<std::int64_t> value_if_bound(const Dim& size, const Bindings& bindings) {
  return ir::is_bound(size, bindings) ? std::optional(bindings(size)) : std::nullopt;
}

}  // namespace

std::vector<passes::PortPair> usual_state_pairs(const ir::Graph& graph) {
  std::vector<passes::PortPair> pairs;
  std::map<std::string_view, std::size_t> outputs;
  for (const ir::Port& output : graph.outputs()) {
    outputs.emplace(output.name, outputs.size());
  }
  for (std::size_t input = 0; input < graph.inputs().size(); ++input) {
    for (const std::string& name : usual_outputs_for(graph.inputs()[input].name)) {
      if (const auto found = outputs.find(name); found != outputs.end()) {
        pairs.push_back({input, found->second});
        break;
      }
    }
  }
  return outputs.size() == graph.outputs().size() ? pairs : std::vector<passes::PortPair>();
}

StateSignature::StateSignature(const ir::Graph& graph,
                               const std::vector<formats::DeclaredPort>& declared)
    : usual_(usual_state_pairs(graph)) {
  const auto typed = [&](const ir::Port& it) { return TypedPort{it.name, graph.type(it.value)}; };
  inputs_ = transformed<std::vector<TypedPort>>(graph.inputs(), typed);
  outputs_ = transformed<std::vector<TypedPort>>(graph.outputs(), typed);
  for (const formats::DeclaredPort& port : declared) {
    if (port.first_value.dtype() == DType::Undefined) {
      continue;
    }
    const auto output =
        std::ranges::find_first_of(outputs_, usual_outputs_for(port.name), {}, &TypedPort::name);
    if (output != outputs_.end()) {
      usual_.push_back({inputs_.size(), static_cast<std::size_t>(output - outputs_.begin())});
    }
    inputs_.push_back({port.name, port.type});
    first_values_[port.name] = port.first_value;
  }
  for (const ir::Guard& guard : graph.guards()) {
    for (const auto& [symbol, size] :
         {std::pair(guard.found, guard.expected), std::pair(guard.expected, guard.found)}) {
      if (guard.relation == ir::Guard::Relation::Equal && symbol.is_symbol() &&
          !contains(ir::symbols_in(size), symbol)) {
        equalities_.emplace_back(symbol, size);
      }
    }
  }
}

std::vector<StatePort> StateSignature::find(const std::map<std::string, std::string>& named) const {
  std::vector<StatePort> ports;
  ports.reserve(named.size());
  for (const auto& [input, output] : named) {
    ports.push_back(describe(input, output));
  }
  for (std::size_t i = 0; named.empty() && i < usual_.size(); ++i) {
    ports.push_back(describe(inputs_[usual_[i].input].name, outputs_[usual_[i].output].name));
  }
  if (ports.empty()) {
    const auto names = [](const std::vector<TypedPort>& all) {
      return bracketed(transformed<std::vector<std::string>>(all, &TypedPort::name));
    };
    fail<InputError>(
        "no ports have the usual names for state: the inputs are {}, and the outputs {}. Name each "
        "input with the output that feeds it, as in state={{\"input\": \"output\"}}",
        names(inputs_), names(outputs_));
  }
  return ports;
}

StatePort StateSignature::describe(const std::string& input, const std::string& output) const {
  const auto type_of = [](const std::vector<TypedPort>& all, const std::string& name,
                          std::string_view role) -> const ir::Type& {
    const auto found = std::ranges::find(all, name, &TypedPort::name);
    if (found == all.end()) {
      fail<InputError>("state: unknown {} '{}': expected {}", role, name,
                       join(transformed<std::vector<std::string>>(all, &TypedPort::name)));
    }
    return found->type;
  };
  StatePort port{input, output, type_of(inputs_, input, "input")};
  const ir::Type& next = type_of(outputs_, output, "output");
  if (!port.type.is_shaped_tensor() || !is_plain(port.type.dtype)) {
    fail<InputError>("state: input '{}': expected a tensor of numbers of known rank, found {}",
                     input, port.type);
  }
  if ((next.dtype != DType::Undefined && next.dtype != port.type.dtype) ||
      (next.ranked && next.rank() != port.type.rank())) {
    fail<InputError>("state: output '{}' is {}, which cannot feed input '{}', which is {}", output,
                     next, input, port.type);
  }
  port.length_axis = length_axis_of(port, next);
  port.is_from_encoder =
      input.find(".encoder.") != std::string::npos &&
      std::ranges::find(inputs_, passes::cache_branch_name, &TypedPort::name) != inputs_.end();
  return port;
}

std::optional<int> StateSignature::length_axis_of(const StatePort& port,
                                                  const ir::Type& next) const {
  const Dims& shape = port.type.shape;
  for (int axis = 0; next.ranked && axis < port.type.rank(); ++axis) {
    const Dim& later = next.shape[axis];
    // Broadcasting against the batch mentions a size too, but keeps an empty axis empty.
    Bindings empty;
    const Dims symbols = ir::symbols_in(later);
    for (const Dim& symbol : symbols) {
      empty.bind(symbol, symbol == shape[axis] ? 0 : 1);
    }
    if (contains(symbols, shape[axis]) && empty(later) > 0) {
      return axis;
    }
  }
  // The types cannot show it where a branch makes the output. The name still does.
  const int rows = port.type.rank() - 2;
  const bool is_usual = contains(usual_outputs_for(port.input), port.output);
  return is_usual && rows > 0 && shape[rows].is_symbol() &&
                 (!next.ranked || next.shape[rows] != shape[rows])
             ? std::optional(rows)
             : std::nullopt;
}

Tensor StateSignature::initial_value(const StatePort& port, const NamedValues& inputs) const {
  if (const auto declared = first_values_.find(port.input); declared != first_values_.end()) {
    return declared->second.clone();
  }
  Bindings known;
  std::optional<std::int64_t> batch;
  for (const auto& [name, type] : inputs_) {
    const Value* given = inputs.find(name);
    if (given == nullptr || !given->is_tensor() || given->tensor().rank() != type.rank()) {
      continue;
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      batch = batch.value_or(given->tensor().shape()[0]);
      if (type.shape[axis].is_symbol() && !known.find(type.shape[axis])) {
        known.bind(type.shape[axis], given->tensor().shape()[axis]);
      }
    }
  }
  Shape shape;
  for (const Dim& size : port.type.shape) {
    std::optional<std::int64_t> value = value_if_bound(size, known);
    for (const auto& [symbol, other] : equalities_) {
      value = !value && symbol == size ? value_if_bound(other, known) : value;
    }
    shape.push_back(std::ssize(shape) == port.length_axis ? 0 : value.value_or(batch.value_or(1)));
  }
  return {port.type.dtype, shape};
}

}  // namespace offramp
