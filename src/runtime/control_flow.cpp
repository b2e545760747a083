#include "runtime/control_flow.hpp"

#include <algorithm>

#include "ir/evaluation.hpp"
#include "ir/ops/control.hpp"
#include "runtime/late_program.hpp"
#include "runtime/program.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {
namespace {

using EnvironmentPtr = std::shared_ptr<const Environment>;

std::int64_t single(const Value& value, std::string_view what) {
  if (value.tensor().size() != 1) {
    fail<InputError>("{}: expected one element, found shape {}", what,
                     bracketed(value.tensor().shape()));
  }
  return to_ints(value.tensor()).front();
}

class Branches final : public ControlFlow {
 public:
  Branches(const ir::Node& node, const ir::If& op, const EnvironmentPtr& environment)
      : name_(describe(node)),
        then_(*op.then_branch, environment),
        else_(*op.else_branch, environment) {}

  std::vector<Value> run(std::vector<Value> inputs, const Bindings& bindings,
                         const RunControl& control) const override {
    const Program& taken = single(inputs.front(), "the condition") != 0 ? then_ : else_;
    return taken.run(std::span(inputs).subspan(1), control, bindings);
  }

  void explain(const std::string& outer_scope, Explanation& explanation) const override {
    then_.explain(inner_scope(outer_scope, name_, "then"), explanation);
    else_.explain(inner_scope(outer_scope, name_, "else"), explanation);
  }

  void release_memory() const override {
    then_.release_memory();
    else_.release_memory();
  }

 private:
  std::string name_;
  Program then_;
  Program else_;
};

class Repetition final : public ControlFlow {
 public:
  Repetition(const ir::Node& node, const ir::Loop& op, const EnvironmentPtr& environment)
      : name_(describe(node)),
        body_(*op.body, environment),
        carried_count_(op.carried_count),
        max_allocation_(environment->limits.max_allocation),
        declared_rows_(op.declared_rows) {
    for (std::size_t i = carried_count_ + 1; i < op.body->outputs().size(); ++i) {
      row_types_.push_back(op.body->type(op.body->outputs()[i].value));
    }
  }

  std::vector<Value> run(std::vector<Value> inputs, const Bindings& bindings,
                         const RunControl& control) const override {
    const std::int64_t limit = single(inputs[0], "the trip count");
    bool keep_going = single(inputs[1], "the condition") != 0;
    inputs[1] = Tensor::of<bool>({}, {true});
    std::vector<std::vector<Tensor>> rows(row_types_.size());
    std::size_t stacked_bytes = 0;
    for (std::int64_t iteration = 0; iteration < limit && keep_going; ++iteration) {
      control.throw_if_stopped();
      inputs[0] = Tensor::of<std::int64_t>({}, {iteration});
      std::vector<Value> outputs = body_.run(inputs, control, bindings);
      keep_going = single(outputs.front(), "the condition") != 0;
      std::move(outputs.begin() + 1, outputs.begin() + 1 + carried_count_, inputs.begin() + 2);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        rows[i].push_back(outputs[1 + carried_count_ + i].tensor());
        stacked_bytes += rows[i].back().byte_size() + bytes_per_kept_row;
      }
      ir::check_allocation(stacked_bytes, max_allocation_);
    }
    std::vector<Value> results(inputs.begin() + 2, inputs.begin() + 2 + carried_count_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      results.emplace_back(rows[i].empty() ? empty_stack(i, bindings) : stack(rows[i]));
    }
    return results;
  }

  void explain(const std::string& outer_scope, Explanation& explanation) const override {
    body_.explain(inner_scope(outer_scope, name_, "body"), explanation);
  }

  void release_memory() const override { body_.release_memory(); }

 private:
  /// A tensor's own bookkeeping, which is all that an endless loop of tiny rows would use up.
  static constexpr std::size_t bytes_per_kept_row = 512;

  static Tensor stack(const std::vector<Tensor>& rows) {
    Shape shape = rows.front().shape();
    shape.insert(shape.begin(), std::ssize(rows));
    Tensor stacked = uninitialized(rows.front().dtype(), shape);
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      if (rows[i].shape() != rows.front().shape()) {
        fail<InputError>("a stacked output has shape {} in iteration 0 but {} in iteration {}",
                         bracketed(rows.front().shape()), bracketed(rows[i].shape()), i);
      }
      copy_elements(rows[i], narrowed_view(stacked, 0, i, 1).reshaped(rows[i].shape()));
    }
    return stacked;
  }

  /// Sizes that only an iteration would have revealed are as declared, or else zero.
  Tensor empty_stack(std::size_t stack, const Bindings& bindings) const {
    const ir::Type& inferred = row_types_[stack];
    const ir::Type& declared = stack < declared_rows_.size() ? declared_rows_[stack] : inferred;
    const auto size_of = [&](const ir::Type& row, int axis) -> std::optional<std::int64_t> {
      Dims symbols;
      row.shape[axis].collect_symbols(symbols);
      const auto is_bound = [&](const Dim& symbol) { return bindings.find(symbol).has_value(); };
      if (row.shape[axis].is_unknown() || !std::ranges::all_of(symbols, is_bound)) {
        return std::nullopt;
      }
      return std::max<std::int64_t>(bindings(row.shape[axis]), 0);
    };
    const ir::Type& row = inferred.ranked ? inferred : declared;
    const ir::Type& backup = declared.rank() == row.rank() ? declared : row;
    Shape shape = {0};
    for (int axis = 0; axis < row.rank(); ++axis) {
      shape.push_back(size_of(row, axis).value_or(size_of(backup, axis).value_or(0)));
    }
    const DType dtype = inferred.dtype == DType::Undefined ? declared.dtype : inferred.dtype;
    return {dtype == DType::Undefined ? DType::Float32 : dtype, shape};
  }

  std::string name_;
  Program body_;
  int carried_count_;
  std::size_t max_allocation_;
  ir::Types declared_rows_;
  ir::Types row_types_;
};

}  // namespace

std::string inner_scope(const std::string& outer, const std::string& node, std::string_view part) {
  return fmt::format("{}{}{} of {}", outer, outer.empty() ? "" : " > ", part, node);
}

std::shared_ptr<const ControlFlow> compile_control_flow(const ir::Node& node,
                                                        const EnvironmentPtr& environment) {
  if (const auto* op = node.op.as<ir::If>()) {
    return std::make_shared<Branches>(node, *op, environment);
  }
  if (const auto* op = node.op.as<ir::Loop>()) {
    return std::make_shared<Repetition>(node, *op, environment);
  }
  if (node.op.is<ir::Deferred>()) {
    return make_late_program(node, environment);
  }
  return nullptr;
}

}  // namespace offramp::runtime
