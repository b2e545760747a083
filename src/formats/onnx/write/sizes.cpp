// Spells symbolic sizes out as arithmetic on the shapes of values. Each is an Int64 vector of one.

#include "formats/onnx/write/graph_writer.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/dim_expr.hpp"

namespace offramp::onnx {

void GraphWriter::note_shape(Name value, const ir::Type& type) {
  for (int axis = 0; type.is_shaped_tensor() && axis < type.rank(); ++axis) {
    size_sources_.emplace(type.shape[axis].hash(), SizeSource{value, axis, true});
  }
}

void GraphWriter::note_symbols(Name value, const Dims& symbols) {
  for (std::int64_t i = 0; i < std::ssize(symbols); ++i) {
    size_sources_.emplace(symbols[i].hash(), SizeSource{value, i, false});
  }
}

Name GraphWriter::sizes(const Dims& dims) {
  const Dims resolved = session_->resolve(dims);
  if (const std::optional<Shape> values = constants_of(resolved)) {
    return integers(*values);
  }
  const auto parts = transformed<Names>(resolved, [&](const Dim& dim) { return size(dim); });
  return parts.size() == 1 ? parts.front() : add("Concat", parts, {integer_attribute("axis", 0)});
}

Name GraphWriter::size(const Dim& dim) {
  if (const std::optional<std::int64_t> value = session_->resolve(dim).constant()) {
    return integers({*value});
  }
  const auto is_pending = [&](const Dim& part) {
    return !session_->resolve(part).is_constant() && find_size(part).empty();
  };
  finish_parts_first(dim, is_pending, [&](const Dim& part) {
    const Name name = compute_size(part);
    fix_names();
    sizes_[part.hash()] = name;
  });
  return find_size(dim);
}

/// Empty unless the size has been computed, or a value shows it.
Name GraphWriter::find_size(const Dim& dim) {
  for (const GraphWriter* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto known = scope->sizes_.find(dim.hash()); known != scope->sizes_.end()) {
      return known->second;
    }
    if (const auto source = scope->size_sources_.find(dim.hash());
        source != scope->size_sources_.end()) {
      const Name name = read_size(source->second);
      fix_names();
      return sizes_[dim.hash()] = name;
    }
  }
  return {};
}

Name GraphWriter::read_size(const SizeSource& source) {
  const Name list = source.is_shape ? add("Shape", {source.value}) : source.value;
  return add("Gather", {list, integers({source.position})});
}

Name GraphWriter::compute_size(const Dim& dim) {
  using Kind = DimExpr::Kind;
  const DimExpr& expr = *DimExpr::of(dim);
  const auto combine = [&](Name op_type, Name so_far, Name next) {
    return so_far.empty() ? next : add(op_type, {so_far, next});
  };
  if (expr.kind == Kind::Symbol || expr.kind == Kind::Unknown) {
    fail<UnsupportedError>("no value shows the size '{}'", dim);
  }
  if (expr.kind == Kind::FloorDiv) {
    return floor_quotient(expr.operands[0], expr.operands[1]);
  }
  Name result;
  for (const auto& [coefficient, factors] : expr.terms) {
    Name term = coefficient == 1 && !factors.empty() ? Name() : integers({coefficient});
    for (const Dim& factor : factors) {
      term = combine("Mul", term, size(factor));
    }
    result = combine("Add", result, term);
  }
  for (const Dim& operand : expr.operands) {
    const Name next = size(operand);
    result = expr.kind == Kind::Broadcast && !result.empty()
                 ? add("Where", {add("Equal", {result, integers({1})}), next, result})
                 : combine(expr.kind == Kind::Min ? "Min" : "Max", result, next);
  }
  return result;
}

/// ONNX's Div rounds towards zero, and fails on a zero divisor where a Dim gives zero.
Name GraphWriter::floor_quotient(const Dim& dividend, const Dim& divisor) {
  Name a = size(dividend);
  Name b = size(divisor);
  if (divisor.lower_bound() <= 0 && divisor.upper_bound() >= 0) {
    const Name is_zero = add("Equal", {b, integers({0})});
    a = add("Where", {is_zero, integers({0}), a});
    b = add("Where", {is_zero, integers({1}), b});
  }
  if (dividend.lower_bound() < 0 || divisor.lower_bound() < 0) {
    a = add("Sub", {a, add("Mod", {a, b})});
  }
  return add("Div", {a, b});
}

}  // namespace offramp::onnx
