#include "ir/inference.hpp"

#include "support/fail.hpp"

namespace offramp::ir {
namespace {

using Relation = Guard::Relation;

/// Whether the guard always holds or never does; none if that depends on the symbols.
std::optional<bool> decide(const Guard& guard) {
  const Dim& found = guard.found;
  const Dim& expected = guard.expected;
  if (found.is_constant() && expected.is_constant()) {
    return guard.holds(found.value(), expected.value());
  }
  if (found == expected || found.is_unknown() || expected.is_unknown()) {
    return true;
  }
  if (guard.relation == Relation::Broadcastable) {
    return found == 1 || expected == 1 ? std::optional(true) : std::nullopt;
  }
  const Dim met =
      guard.relation == Relation::Equal ? is_equal(found, expected) : 1 - is_less(found, expected);
  return met.is_constant() ? std::optional(met == 1) : std::nullopt;
}

}  // namespace

const Type& Inference::any_input(int i) const {
  if (!has_input(i)) {
    fail<ModelError>("input {} is missing", i);
  }
  return *inputs_[i];
}

const Type& Inference::input(int i) const {
  const Type& type = any_input(i);
  if (!type.is_shaped_tensor()) {
    fail<ModelError>("input {}: expected a tensor of known rank, found {}", i, type);
  }
  return type;
}

void Inference::require(Relation relation, const Dim& found, const Dim& expected,
                        std::string_view subject) {
  Guard guard{relation, found, expected, {}};
  const std::optional<bool> holds = decide(guard);
  if (holds == true) {
    return;
  }
  guard.subject = subject;
  if (holds == false) {
    throw ModelError(guard.complaint(to_string(found), to_string(expected)));
  }
  guards_.push_back(std::move(guard));
}

void Inference::require_equal(const Dim& found, const Dim& expected, std::string_view subject) {
  require(Relation::Equal, found, expected, subject);
}

void Inference::require_at_least(const Dim& found, const Dim& least, std::string_view subject) {
  require(Relation::AtLeast, found, least, subject);
}

void Inference::require_broadcasts_to(const Dims& shape, const Dims& target,
                                      std::string_view subject) {
  if (shape.size() > target.size()) {
    fail<ModelError>("{}: expected a shape that broadcasts to {}, found {}", subject,
                     bracketed(target), bracketed(shape));
  }
  const std::size_t lead = target.size() - shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = shape[axis];
    const Dim& wanted = target[lead + axis];
    if (size != 1 && size != wanted) {
      const std::string where = fmt::format("{}, axis {}", subject, axis);
      require(Relation::Broadcastable, size, wanted, where);
      require(Relation::Equal, offramp::broadcast(wanted, size), wanted, where);
    }
  }
}

Dims Inference::broadcast(const Dims& a, const Dims& b) {
  Dims result(std::max(a.size(), b.size()));
  const auto size_at = [&](const Dims& shape, std::size_t axis) {
    const std::size_t lead = result.size() - shape.size();
    return axis < lead ? Dim(1) : shape[axis - lead];
  };
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    const Dim left = size_at(a, axis);
    const Dim right = size_at(b, axis);
    if (left != 1 && right != 1 && left != right) {
      require(Relation::Broadcastable, right, left,
              fmt::format("broadcasting {} with {}, axis {}", bracketed(a), bracketed(b), axis));
    }
    result[axis] = offramp::broadcast(left, right);
  }
  return result;
}

}  // namespace offramp::ir
