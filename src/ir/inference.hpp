#pragma once

#include <string_view>
#include <vector>

#include "ir/guard.hpp"
#include "ir/type.hpp"

namespace offramp::ir {

/// What an op's `infer` works with. It must refuse whatever `evaluate` or a kernel could not run
/// safely, by throwing a ModelError; the graph adds the node's name to the message.
class Inference {
 public:
  /// A null entry is an absent optional input.
  explicit Inference(std::vector<const Type*> inputs) : inputs_(std::move(inputs)) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i] != nullptr; }
  /// Throws unless the input is present and a tensor of known rank.
  const Type& input(int i) const;
  /// Throws unless the input is present.
  const Type& any_input(int i) const;

  /// These throw if the condition is provably false, and leave a guard if it cannot be decided.
  /// `subject` names the quantity: "the inner dimension of B".
  void require_equal(const Dim& found, const Dim& expected, std::string_view subject);
  void require_at_least(const Dim& found, const Dim& least, std::string_view subject);
  /// Requires that `shape` broadcasts to exactly `target`.
  void require_broadcasts_to(const Dims& shape, const Dims& target, std::string_view subject);
  /// NumPy broadcasting.
  Dims broadcast(const Dims& a, const Dims& b);

  std::vector<Guard>& guards() { return guards_; }

 private:
  void require(Guard::Relation relation, const Dim& found, const Dim& expected,
               std::string_view subject);

  std::vector<const Type*> inputs_;
  std::vector<Guard> guards_;
};

}  // namespace offramp::ir
