// Variables and hash tables. Their handles are constants, so no node of a graph stands for either.

#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/scope.hpp"
#include "formats/tflite/state.hpp"
#include "ir/ops/lookup.hpp"

namespace offramp::tflite {
namespace {

Outputs variable_handle(Node& node) {
  return node.wire(
      node.dim_value(node.scope().session().handle_of(variable_key(node.definition()))));
}

Outputs read_variable(Node& node) {
  const Variables& variables = node.scope().variables();
  const auto found = variables.find(node.constant_int(0));
  if (found == variables.end()) {
    fail<ModelError>("the variable '{}' is read before it has a value", node.input_tensor(0).name);
  }
  return node.wire(found->second);
}

Outputs assign_variable(Node& node) {
  node.scope().variables()[node.constant_int(0)] = node.stored(1).id();
  return Wires();
}

Outputs table_handle(Node& node) {
  return node.wire(node.dim_value(node.integer("table_id")));
}

/// Only the first import counts.
Outputs fill_table(Node& node) {
  const Tensor* keys = node.stored(1).flatten().constant();
  const Tensor* values = node.stored(2).flatten().constant();
  if (keys == nullptr || values == nullptr) {
    fail<UnsupportedError>("the keys and the values of a table must be constants");
  }
  require_count(values->size(), keys->size(), "values, one for each key");
  node.scope().session().tables.emplace(node.constant_int(0),
                                        Session::Table{keys->clone(), *values});
  return Wires();
}

const Session::Table& table_of(Node& node) {
  const auto& tables = node.scope().session().tables;
  const auto found = tables.find(node.constant_int(0));
  if (found == tables.end()) {
    fail<ModelError>("the table '{}' is read before it is filled", node.input_tensor(0).name);
  }
  return found->second;
}

Outputs look_up(Node& node) {
  const Session::Table& table = table_of(node);
  const Wire fallback = node.stored(2).flatten().narrow(0, 0, 1);
  return concat({node.wire(table.values), fallback}, 0)
      .gather(0, node.stored(1).apply(ir::Find(table.keys)));
}

Outputs table_size(Node& node) {
  return node.wire(node.dim_values({std::ssize(ir::Find(table_of(node).keys).positions)}));
}

constexpr OpEntry resource_table[] = {
    {"ASSIGN_VARIABLE", assign_variable}, {"HASHTABLE", table_handle},
    {"HASHTABLE_FIND", look_up},          {"HASHTABLE_IMPORT", fill_table},
    {"HASHTABLE_SIZE", table_size},       {"READ_VARIABLE", read_variable},
    {"VAR_HANDLE", variable_handle},
};

}  // namespace

const OpTable resource_ops = resource_table;

}  // namespace offramp::tflite
