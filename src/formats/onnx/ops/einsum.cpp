// Einsum, as transposes, sums and matrix products taken from left to right.

#include <algorithm>
#include <cctype>

#include "formats/onnx/ops/table.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

/// Letters stand for themselves. The axes under an ellipsis count back from -1.
using Labels = std::vector<int>;

struct Operand {
  Wire value;
  Labels labels;
};

int position(const Labels& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

int count_letters(Name term) {
  return static_cast<int>(term.size() - std::ranges::count(term, '.'));
}

Labels parse_term(Name term, int ellipsis_rank) {
  Labels labels;
  bool has_ellipsis = false;
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      labels.push_back(term[i]);
    } else if (term.substr(i).starts_with("...") && !std::exchange(has_ellipsis, true)) {
      for (int label = -ellipsis_rank; label < 0; ++label) {
        labels.push_back(label);
      }
      i += 2;
    } else {
      fail<ModelError>("'{}' is not a valid term of an equation", term);
    }
  }
  return labels;
}

/// Puts the axes in the order of `groups`, merges each group into one axis, and drops no element.
Wire arrange(const Operand& operand, const Labels& kept, std::initializer_list<Labels> groups) {
  AxisOrder order;
  Dims shape;
  const auto take = [&](int label) {
    order.push_back(position(operand.labels, label));
    return operand.value.size(order.back());
  };
  for (const int label : kept) {
    shape.push_back(take(label));
  }
  for (const Labels& group : groups) {
    Dim& size = shape.emplace_back(1);
    for (const int label : group) {
      size = size * take(label);
    }
  }
  return operand.value.transpose(order).reshape(shape);
}

/// Takes diagonals until no label comes twice.
Operand without_repeats(Operand operand) {
  for (int second = 0; second < std::ssize(operand.labels); ++second) {
    const int first = position(operand.labels, operand.labels[second]);
    if (first != second) {
      const Wire x = operand.value.move_axis(second, -1).move_axis(first, -2);
      const Dim& size = x.size(-1);
      x.builder().require_equal(x.size(-2), size, "the size of an axis with a repeated label");
      operand.value = x.reshape(joined(x.sizes(0, x.rank() - 2), {size * size}))
                          .gather(-1, x.iota(size) * x.iota(0).scalar_of(size + 1));
      operand.labels.push_back(operand.labels[second]);
      operand.labels.erase(operand.labels.begin() + second);
      operand.labels.erase(operand.labels.begin() + first);
      return without_repeats(std::move(operand));
    }
  }
  return operand;
}

Operand sum_unless_needed(Operand operand, const Labels& needed) {
  for (int axis = operand.value.rank() - 1; axis >= 0; --axis) {
    if (!contains(needed, operand.labels[axis])) {
      operand.value = sum(operand.value, {axis}).squeeze(axis);
      operand.labels.erase(operand.labels.begin() + axis);
    }
  }
  return operand;
}

Operand contract(Node& node, Operand a, Operand b, const Labels& needed) {
  a = sum_unless_needed(a, joined(needed, b.labels));
  b = sum_unless_needed(b, joined(needed, a.labels));
  Labels batch;
  Labels summed;
  Labels rows;
  Labels columns = b.labels;
  std::erase_if(columns, [&](int label) { return contains(a.labels, label); });
  Dims a_shape = a.value.shape();
  Dims b_shape = b.value.shape();
  for (const int label : a.labels) {
    if (!contains(b.labels, label)) {
      rows.push_back(label);
    } else if (contains(needed, label)) {
      batch.push_back(label);
    } else {
      summed.push_back(label);
      Dim& left = a_shape[position(a.labels, label)];
      Dim& right = b_shape[position(b.labels, label)];
      left = right = formats::broadcast_shapes(node, {left}, {right}).front();
    }
  }
  a.value = a.value.broadcast(a_shape);
  b.value = b.value.broadcast(b_shape);
  const Wire result =
      matmul(arrange(a, batch, {rows, summed}), arrange(b, batch, {summed, columns}));
  Dims shape = result.sizes(0, result.rank() - 2);
  for (const int label : joined(rows, columns)) {
    const Operand& owner = contains(rows, label) ? a : b;
    shape.push_back(owner.value.size(position(owner.labels, label)));
  }
  return {result.reshape(shape), joined(joined(batch, rows), columns)};
}

std::vector<Operand> parse_operands(Node& node, Name terms) {
  require_count(std::ranges::count(terms, ',') + 1, node.input_count(), "terms");
  std::vector<Operand> operands;
  for (const Wire& value : node.inputs()) {
    const Name term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    operands.push_back({value, parse_term(term, value.rank() - count_letters(term))});
    require_count(operands.back().labels.size(), value.rank(), fmt::format("labels in '{}'", term));
  }
  return operands;
}

/// Without an arrow: the ellipsis, then the letters that come once, in alphabetical order.
Labels output_labels(const std::vector<Operand>& operands, std::optional<Name> term) {
  std::map<int, int> counts;
  for (const Operand& operand : operands) {
    for (const int label : operand.labels) {
      ++counts[label];
    }
  }
  Labels labels;
  if (!term) {
    for (const auto& [label, count] : counts) {
      if (label < 0 || count == 1) {
        labels.push_back(label);
      }
    }
    return labels;
  }
  labels = parse_term(*term, counts.empty() ? 0 : -std::min(counts.begin()->first, 0));
  for (const int label : labels) {
    if (counts.erase(label) == 0) {
      fail<ModelError>("the result '{}' repeats a label, or has one that no input has", *term);
    }
  }
  return labels;
}

Outputs einsum(Node& node) {
  std::string text(node.text("equation"));
  std::erase(text, ' ');
  const Name equation = text;
  const std::size_t arrow = equation.find("->");
  const std::vector<Operand> operands = parse_operands(node, equation.substr(0, arrow));
  const Labels output = output_labels(
      operands, arrow == Name::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)));
  Operand result = without_repeats(operands.front());
  for (std::size_t i = 1; i < operands.size(); ++i) {
    Labels needed = output;
    for (std::size_t later = i + 1; later < operands.size(); ++later) {
      needed = joined(std::move(needed), operands[later].labels);
    }
    result = contract(node, result, without_repeats(operands[i]), needed);
  }
  return arrange(sum_unless_needed(result, output), output, {});
}

/// A product of two has nothing between its steps, and keeps its factors narrow.
Outputs einsum_op(Node& node) {
  return node.input_count() == 2 ? einsum(node) : in_float32<einsum>(node);
}

constexpr OpEntry einsum_table[] = {
    {"Einsum", einsum_op},
};

}  // namespace

const OpTable einsum_ops = einsum_table;

}  // namespace offramp::onnx
