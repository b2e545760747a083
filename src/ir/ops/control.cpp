#include "ir/ops/control.hpp"

#include "ir/inference.hpp"
#include "ir/ops/support.hpp"
#include "support/fail.hpp"

namespace offramp::ir {
namespace {

void require_single(Inference& inference, int input, DType dtype, std::string_view what) {
  const Type& type = inference.any_input(input);
  if (type.dtype != dtype && type.dtype != DType::Undefined) {
    fail<ModelError>("{}: expected {}, found {}", what, dtype, type);
  }
  if (type.is_shaped_tensor()) {
    inference.require_equal(product(type.shape), 1, fmt::format("the size of {}", what));
  }
}

/// The symbols that mean the same inside and outside a nested graph.
Dims shared_symbols(const Inference& inference, const Graph& nested) {
  Dims symbols = nested.captured_symbols();
  for (int i = 0; i < inference.input_count(); ++i) {
    if (inference.has_input(i) && inference.any_input(i).is_shaped_tensor()) {
      for (const Dim& size : inference.any_input(i).shape) {
        size.collect_symbols(symbols);
      }
    }
  }
  return symbols;
}

/// The type of a nested graph's output as seen from outside, where its own symbols mean nothing.
Type outer_type(const Graph& nested, std::size_t output, const Dims& shared) {
  Type type = nested.type(nested.outputs()[output].value);
  for (Dim& size : type.shape) {
    Dims symbols = shared;
    size.collect_symbols(symbols);
    // A size that could be negative is valid only under the nested graph's guards.
    if (symbols.size() > shared.size() || size.lower_bound() < 0) {
      size = Dim::unknown();
    }
  }
  return type;
}

}  // namespace

void If::fields(Fields& fields) const {
  fields("then", *then_branch)("else", *else_branch);
}

Types If::infer(Inference& inference) const {
  require_single(inference, 0, DType::Bool, "the condition");
  require_count(then_branch->inputs().size(), inference.input_count() - 1, "inputs to a branch");
  require_count(else_branch->inputs().size(), inference.input_count() - 1, "inputs to a branch");
  require_count(else_branch->outputs().size(), then_branch->outputs().size(),
                "outputs from the else branch");
  const Dims then_symbols = shared_symbols(inference, *then_branch);
  const Dims else_symbols = shared_symbols(inference, *else_branch);
  Types types;
  for (std::size_t i = 0; i < then_branch->outputs().size(); ++i) {
    types.push_back(common_type(outer_type(*then_branch, i, then_symbols),
                                outer_type(*else_branch, i, else_symbols)));
  }
  return types;
}

void Loop::fields(Fields& fields) const {
  fields("body", *body)("carried", carried_count)("trips", trip_count.value_or(-1));
  for (const Type& row : declared_rows) {
    fields("row", to_string(row));
  }
}

Types Loop::infer(Inference& inference) const {
  require_single(inference, 0, DType::Int64, "the trip count");
  require_single(inference, 1, DType::Bool, "the condition");
  require_count(body->inputs().size(), inference.input_count(), "inputs to the body");
  if (std::ssize(body->outputs()) <= carried_count) {
    require_count(body->outputs().size(), carried_count + 1, "outputs or more from the body");
  }
  const Dims shared = shared_symbols(inference, *body);
  Types types;
  for (int i = 0; i + 1 < std::ssize(body->outputs()); ++i) {
    Type type = outer_type(*body, i + 1, shared);
    if (i < carried_count) {
      type = common_type(inference.any_input(i + 2), type);
    } else if (type.ranked) {
      type.shape.insert(type.shape.begin(), trip_count.value_or(Dim::unknown()));
    }
    types.push_back(std::move(type));
  }
  return types;
}

Types Deferred::infer(Inference& /*inference*/) const {
  return outputs;
}

}  // namespace offramp::ir
