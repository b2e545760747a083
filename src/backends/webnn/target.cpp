#include "backends/webnn/target.hpp"

#include "support/ranges.hpp"
#include "tensor/convert.hpp"

namespace offramp::webnn {
namespace {

Json reference_to(Operand operand) {
  return {{"operand", operand.number}};
}

Json descriptor(DType carrier, const Shape& shape) {
  return {{"dataType", to_string(carrier)}, {"shape", shape}};
}

Json port_json(const ir::Graph& graph, const ir::Port& port) {
  const ir::Type& type = graph.type(port.value);
  return {{"name", port.name},
          {"descriptor", descriptor(carrier_of(type.dtype), sizes_of(type.shape))}};
}

}  // namespace

Form form_of(const ir::Type& type) {
  return {carrier_of(type.dtype), type.rank()};
}

Shape sizes_of(const Dims& sizes) {
  return transformed<Shape>(sizes, [&](const Dim& size) { return size.constant().value_or(1); });
}

Operand Target::record(Json step, Form form) {
  steps_.push_back(std::move(step));
  return {form, steps_.size() - 1};
}

Operand Target::input(const ir::Graph& graph, std::size_t position) {
  const ir::Port& port = graph.inputs()[position];
  const Form form = form_of(graph.type(port.value));
  limits_->check_port("input", form);
  return record({{"input", port_json(graph, port)}}, form);
}

void Target::output(const ir::Graph& graph, std::size_t position, Operand operand) {
  limits_->check_port("output", operand);
  outputs_.push_back(port_json(graph, graph.outputs()[position]));
  outputs_.back()["number"] = operand.number;
}

Operand Target::constant(const Tensor& tensor) {
  const Form form{carrier_of(tensor.dtype()), tensor.rank()};
  limits_->check_port("constant", form);
  const Tensor& kept = constants_.emplace_back(
      form.dtype == tensor.dtype() ? tensor.contiguous() : cast(tensor, form.dtype));
  return record({{"constant", block_at(kept.bytes(), kept.byte_size())},
                 {"descriptor", descriptor(form.dtype, kept.shape())}},
                form);
}

Operand Target::add(Call call, Form result) {
  Json arguments = Json::array();
  for (const auto& [name, operand] : call.operands) {
    limits_->check_operand(call.method, name, operand);
    (name == "inputs" ? arguments[0] : arguments).push_back(reference_to(operand));
  }
  for (const auto& [name, operand] : call.operands_in_options) {
    limits_->check_operand(call.method, name, operand);
    call.options[name] = reference_to(operand);
  }
  limits_->check_operand(call.method, "output", result);
  for (Json& argument : call.arguments) {
    arguments.push_back(std::move(argument));
  }
  arguments.push_back(std::move(call.options));
  return record({{"method", call.method}, {"arguments", std::move(arguments)}}, result);
}

Json Target::recording() const {
  return {{"steps", steps_}, {"outputs", outputs_}};
}

}  // namespace offramp::webnn
