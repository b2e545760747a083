#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "ir/fields.hpp"
#include "ir/ids.hpp"
#include "ir/type.hpp"

namespace offramp::ir {

class Builder;
class Evaluation;
class Inference;

/// Null for an input that is left out.
using InputTypes = std::span<const Type* const>;

/// What an op is like, for code that would otherwise keep a list of ops.
struct Traits {
  /// Its result is its one input under other sizes and strides.
  bool is_view = false;
  /// It computes nothing, so it counts no flops.
  bool only_moves_data = is_view;
  /// It reads only as much of its first input as it gives out.
  bool picks_elements = false;
  /// Its results stay near the range of its inputs, so they fit a narrow type if those do.
  bool keeps_range = only_moves_data;
  bool multiplies_matrices = false;
  /// It owns graphs, which the host drives.
  bool is_control_flow = false;
  /// It stands for many ops. Unless a device is to take it whole, it is expanded before any pass.
  bool is_layer = false;
  /// It is neither folded nor merged.
  bool is_random = false;
};

/// An op is a plain struct of attributes that knows no device. It has
///
///     static constexpr std::string_view name;     // unique among ops
///     void fields(Fields&) const;                 // unless it has no attributes
///     Types infer(Inference&) const;              // checks inputs, gives the output types
///
/// and one or both of
///
///     void evaluate(Evaluation&) const;           // the plain reference, and the constant folder
///     ValueIds expand(Builder&, const ValueIds& inputs) const;   // the same in simpler ops
///
/// It may add `double flops(const Types& inputs, const Types& outputs) const` over constant shapes
/// (the default is one per output element), and `static constexpr Traits traits`. If its second
/// input holds indices into its first, it adds `Dims indexed_sizes(InputTypes inputs) const`, the
/// size of the axis that each coordinate addresses. Any layer may define ops: back ends use their
/// own for fused steps.
template <class T>
concept OpDefinition = requires(const T& op, Inference& inference) {
  T::name;
  op.infer(inference);
};

/// An immutable op of any type; cheap to copy.
class Op {
 public:
  template <OpDefinition T>
  Op(T op) : table_(&table_for<T>), op_(new T(std::move(op)), table_for<T>.destroy) {}

  std::string_view name() const { return table_->name; }

  /// Names, not addresses, identify types, because every module has its own copy of the tables.
  template <OpDefinition T>
  bool is() const {
    return name() == T::name;
  }
  template <OpDefinition T>
  const T* as() const {
    return is<T>() ? static_cast<const T*>(op_.get()) : nullptr;
  }

  bool can_evaluate() const { return table_->evaluate != nullptr; }
  bool can_expand() const { return table_->expand != nullptr; }
  const Traits& traits() const { return table_->traits; }

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const { return table_->infer(op_.get(), inference); }
  void evaluate(Evaluation& evaluation) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
  /// Empty for an op that takes no indices.
  Dims indexed_sizes(InputTypes inputs) const {
    return table_->indexed_sizes != nullptr ? table_->indexed_sizes(op_.get(), inputs) : Dims();
  }

  /// Adds the symbols that the attributes mention, those that nested graphs capture included.
  void collect_symbols(Dims& symbols) const;
  /// A copy with numbers for the sizes in its attributes, but not for those in nested graphs.
  Op bound(const Bindings& bindings) const;
  /// Bytes that are equal only for ops that compute the same thing.
  std::string identity() const;

 private:
  struct Table {
    std::string_view name;
    Traits traits = {};
    const void* (*copy)(const void*) = nullptr;
    void (*destroy)(const void*) = nullptr;
    void (*fields)(const void*, Fields&) = nullptr;
    Types (*infer)(const void*, Inference&) = nullptr;
    void (*evaluate)(const void*, Evaluation&) = nullptr;
    ValueIds (*expand)(const void*, Builder&, const ValueIds&) = nullptr;
    double (*flops)(const void*, const Types&, const Types&) = nullptr;
    Dims (*indexed_sizes)(const void*, InputTypes) = nullptr;
  };

  template <class T, auto method, class... Args>
  static auto call(const void* op, Args... arguments) {
    return (static_cast<const T*>(op)->*method)(arguments...);
  }

  template <class T>
  static constexpr Table make_table() {
    Table table{.name = T::name};
    table.copy = [](const void* op) -> const void* { return new T(*static_cast<const T*>(op)); };
    table.destroy = [](const void* op) { delete static_cast<const T*>(op); };
    table.infer = call<T, &T::infer, Inference&>;
    if constexpr (requires { T::traits; }) {
      table.traits = T::traits;
    }
    if constexpr (!std::is_empty_v<T>) {
      table.fields = call<T, &T::fields, Fields&>;
    }
    if constexpr (requires { &T::evaluate; }) {
      table.evaluate = call<T, &T::evaluate, Evaluation&>;
    }
    if constexpr (requires { &T::expand; }) {
      table.expand = call<T, &T::expand, Builder&, const ValueIds&>;
    }
    if constexpr (requires { &T::flops; }) {
      table.flops = call<T, &T::flops, const Types&, const Types&>;
    }
    if constexpr (requires { &T::indexed_sizes; }) {
      table.indexed_sizes = call<T, &T::indexed_sizes, InputTypes>;
    }
    return table;
  }

  template <class T>
  static constexpr Table table_for = make_table<T>();

  const Table* table_;
  std::shared_ptr<const void> op_;
};

/// Such as "Softmax(axis=1, log=0)".
std::string to_string(const Op& op);

}  // namespace offramp::ir
