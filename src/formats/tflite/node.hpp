#pragma once

#include <initializer_list>

#include "formats/formulas.hpp"
#include "formats/tflite/model.hpp"
#include "ir/ops/support.hpp"
#include "ir/wire.hpp"

namespace offramp::tflite {

using ir::BinaryKind;
using ir::concat;
using ir::require_count;
using ir::UnaryKind;
using ir::Wire;
using ir::Wires;

class Scope;

/// The results of an operator. Each is converted to the type that the file declares for it, so real
/// numbers are quantised, and integers stay as they are.
struct Outputs {
  Outputs(Wire only) : wires{only} {}
  Outputs(Wires all) : wires(std::move(all)) {}
  Outputs(std::initializer_list<Wire> all) : wires(all) {}

  /// One result that is channels-first, as core ops give it.
  static Outputs image(Wire channels_first);

  Wires wires;
  bool is_channels_first = false;
  /// For complex results, whose real parts are `wires`.
  Wires imaginary;
};

enum class ComplexPart : std::uint8_t { None, Real, Imaginary };

ir::Source source_of(const Operator& op);

/// The same elements with their axes in `order`. A transposition before it is undone or merged.
Wire reordered(Wire x, const AxisOrder& order);

/// Quantises real numbers as `tensor` stores them. `axis` is where its quantised axis lies in `x`.
Wire quantized_as(const TensorDef& tensor, Wire x, int axis);

/// Whether an entry of a list of sizes could be -1 on purpose: a constant, or one read from data.
bool may_be_negative(const Dim& entry);

/// What an op's translator works with: one operator, and the builder for its core ops.
class Node : public ir::Builder {
 public:
  Node(Scope& scope, const Operator& definition);

  Scope& scope() const { return *scope_; }
  const Operator& definition() const { return *definition_; }
  Wire wire(ir::ValueId id) { return {*this, id}; }
  Wire wire(const Tensor& tensor) { return wire(constant(tensor)); }

  int input_count() const { return static_cast<int>(definition_->inputs.size()); }
  int output_count() const { return static_cast<int>(definition_->outputs.size()); }
  bool has_input(int i) const { return i < input_count() && definition_->inputs[i] != absent; }
  const TensorDef& input_tensor(int i) const;
  const TensorDef& output_tensor(int i = 0) const;

  /// An input as the file stores it, for ops that only move elements or take plain integers.
  Wire stored(int i);
  Wires all_stored(int first = 0);
  /// The numbers that an input stands for: float32, if it is quantised to 16 bits or fewer.
  Wire input(int i) { return dequantized(i, stored(i)); }
  Wire optional_input(int i) { return has_input(i) ? input(i) : Wire(); }
  /// The same with its axes in `order`. They move while the elements are still integers.
  Wire input(int i, const AxisOrder& order);
  /// A channels-last input of the given rank, as channels-first.
  Wire image(int i, int rank = 4) { return input(i, channels_first(rank)); }
  /// Weights, or a bias, in the float type of the data that they apply to. `order` may be empty.
  Wire weights(int i, Wire data, const AxisOrder& order = {});
  /// The bias of a product of the inputs `data` and `weights`; it may be absent. The kernels add
  /// an integer bias to their sums, so its scale is that of the sums, whatever the file says.
  Wire bias(int i, int data, int weights, Wire like);
  /// What `elements` of an input stand for, if they have only been moved about. `order` says how,
  /// and is needed only for scales along an axis.
  Wire dequantized(int i, Wire elements, const AxisOrder& order = {});

  Dims dims(int i) { return formats::dims_of(stored(i)); }
  Dim dim(int i) { return formats::dim_of(stored(i)); }
  /// For what decides the structure of the translation, such as axes.
  Ints constant_ints(int i);
  std::int64_t constant_int(int i);
  static std::int64_t fixed(const Dim& size);

  // The fields of a builtin's options.
  std::int64_t integer(const std::string& name) const { return option<std::int64_t>(name); }
  bool flag(const std::string& name) const { return integer(name) != 0; }
  double real(const std::string& name) const { return option<double>(name); }
  const Ints& integers(const std::string& name) const { return option<Ints>(name); }
  template <class T>
  const T& option(const std::string& name) const {
    return std::get<T>(definition_->options.at(name));
  }

  /// Applies the operator's fused activation.
  Wire activated(Wire x) const;

  /// From here on, complex inputs give this part. Until then they are refused.
  void select_part(ComplexPart part) { part_ = part; }

  /// Converts a result to the type and the layout of output `i`.
  ir::ValueId as_output(int i, Wire result, bool is_channels_first);

  static AxisOrder channels_first(int rank) { return inverse(channels_last(rank)); }

 private:
  Wire complex_part(int i);

  Scope* scope_;
  const Operator* definition_;
  ComplexPart part_ = ComplexPart::None;
};

bool is_complex(DType dtype);

}  // namespace offramp::tflite
