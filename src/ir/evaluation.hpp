#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/op.hpp"
#include "offramp/value.hpp"

namespace offramp::ir {

/// What an op's `evaluate` works with. Inputs fit what `infer` accepted, guards included. Bad
/// *data*, such as an index out of range, is an InputError. Inputs are never written to, and
/// outputs may be views of them.
class Evaluation {
 public:
  /// An absent optional input is an empty Value. `max_allocation` is as in `Limits`.
  Evaluation(std::vector<Value> inputs, std::vector<const Type*> output_types,
             const Bindings& bindings, std::size_t max_allocation = 0);

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int i) const {
    return i < input_count() && inputs_[i].kind() != Value::Kind::None;
  }
  /// Contiguous; copied on first use if it was not.
  const Tensor& input(int i);
  /// As it came: of any kind, with any strides.
  const Value& any_input(int i) const { return inputs_[i]; }

  /// Gives attributes their values.
  const Bindings& bindings() const { return *bindings_; }

  int output_count() const { return static_cast<int>(outputs_.size()); }
  DType output_dtype(int i = 0) const { return output_types_[i]->dtype; }
  /// The inferred shape; not for an output whose size depends on data.
  Shape output_shape(int i = 0) const;

  /// Allocates output `i` as inferred: contiguous and zeroed.
  const Tensor& allocate_output(int i = 0);
  /// Sets output `i`, of inferred shape, from row-major values, narrowing them to its dtype.
  void set_output(int i, std::span<const double> values);
  void set_output(int i, std::span<const std::int64_t> values);
  void set_output(int i, Value value) { outputs_[i] = std::move(value); }

  /// A zeroed tensor. Use it for sizes that depend on data: it enforces the allocation limit.
  Tensor allocate(DType dtype, Shape shape) const;

  std::vector<Value> take_outputs() { return std::move(outputs_); }

 private:
  std::vector<Value> inputs_;
  std::vector<const Type*> output_types_;
  std::vector<Value> outputs_;
  const Bindings* bindings_;
  std::size_t max_allocation_;
};

/// Infers and evaluates `op` on concrete tensors, so that one evaluator can build on another.
std::vector<Value> evaluate(const Op& op, std::vector<Value> inputs);

/// Throws a ModelError that says how to raise the limit if `bytes` exceeds it.
void check_allocation(std::size_t bytes, std::size_t max_allocation);

}  // namespace offramp::ir
