#include "runtime/control_flow.hpp"

#include <algorithm>
#include <utility>

#include "ir/evaluation.hpp"
#include "ir/ops/control.hpp"
#include "ir/rewrite.hpp"
#include "ir/symbols.hpp"
#include "platform/memory_limit.hpp"
#include "runtime/execute/context.hpp"
#include "runtime/late_program.hpp"
#include "runtime/program.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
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
        else_(*op.else_branch, environment),
        outside_(then_.ports()) {
    const PortMemories other = else_.ports();
    std::ranges::transform(outside_.inputs, other.inputs, outside_.inputs.begin(), common_memory);
    std::ranges::transform(outside_.outputs, other.outputs, outside_.outputs.begin(),
                           common_memory);
    ports_ = outside_;
    ports_.inputs.insert(ports_.inputs.begin(), on_host);
  }

  std::vector<Value> run(std::vector<Value> inputs, const Bindings& bindings,
                         const RunControl& control) const override {
    const Program& taken = single(inputs.front(), "the condition") != 0 ? then_ : else_;
    std::vector<Value> outputs;
    taken.enter(control, [&](Context& branch, const RunControl& inner) {
      outputs = branch.run(std::span(inputs).subspan(1), bindings, inner);
    });
    return outputs;
  }

  void explain(const std::string& outer_scope, Explanation& explanation) const override {
    then_.explain(inner_scope(outer_scope, name_, "then"), explanation, &outside_);
    else_.explain(inner_scope(outer_scope, name_, "else"), explanation, &outside_);
  }

  void release_memory() const override {
    then_.release_memory();
    else_.release_memory();
  }

 private:
  std::string name_;
  Program then_;
  Program else_;
  /// The node's ports without the condition.
  PortMemories outside_;
};

/// The rows that a loop has given for one output, in the memory where the first was made.
class Stack {
 public:
  bool empty() const { return count_ == 0; }
  Tensor rows() const { return narrowed_view(room_, 0, 0, count_); }

  /// If it has to grow, it makes room for `capacity` rows.
  void append(const Tensor& row, std::int64_t capacity, std::size_t max_allocation,
              Streams& streams) {
    if (!empty() &&
        (row.dtype() != room_.dtype() || !std::ranges::equal(row.shape(), row_shape()))) {
      fail<InputError>("a stacked output has shape {} in iteration 0 but {} in iteration {}",
                       bracketed(row_shape()), bracketed(row.shape()), count_);
    }
    if (empty() || count_ == room_.shape().front()) {
      Shape shape = row.shape();
      shape.insert(shape.begin(), capacity);
      ir::check_allocation(storage_size(row.dtype(), element_count(shape)), max_allocation);
      Tensor larger =
          streams.allocate(streams.memory_of(empty() ? row : room_), row.dtype(), shape);
      if (!empty()) {
        streams.copy(room_, narrowed_view(larger, 0, 0, count_));
      }
      room_ = std::move(larger);
    }
    streams.copy(row, narrowed_view(room_, 0, count_++, 1).reshaped(row.shape()));
  }

 private:
  std::span<const std::int64_t> row_shape() const { return std::span(room_.shape()).subspan(1); }

  Tensor room_;
  std::int64_t count_ = 0;
};

/// Whether a loop's body never ends the loop by its condition.
bool keeps_going(const ir::Graph& body) {
  const ir::ValueId next = body.outputs().front().value;
  return next == body.inputs()[1].value || ir::scalar_constant(body, next).value_or(0) != 0;
}

class Repetition final : public ControlFlow {
 public:
  Repetition(const ir::Node& node, const ir::Loop& op, const EnvironmentPtr& environment)
      : name_(describe(node)),
        body_(*op.body, environment),
        carried_count_(op.carried_count),
        max_allocation_(environment->limits.max_allocation != 0 ? environment->limits.max_allocation
                                                                : memory_limit()),
        is_counted_(op.trip_count || keeps_going(*op.body)),
        declared_rows_(op.declared_rows),
        outside_(body_.ports()) {
    for (std::size_t i = carried_count_ + 1; i < op.body->outputs().size(); ++i) {
      row_types_.push_back(op.body->type(op.body->outputs()[i].value));
    }
    outside_.inputs[0] = outside_.inputs[1] = outside_.outputs[0] = on_host;
    ports_ = {outside_.inputs, {outside_.outputs.begin() + 1, outside_.outputs.end()}};
    std::copy_n(outside_.inputs.begin() + 2, carried_count_, outside_.outputs.begin() + 1);
  }

  std::vector<Value> run(std::vector<Value> inputs, const Bindings& bindings,
                         const RunControl& control) const override {
    std::vector<Value> outputs;
    body_.enter(control, [&](Context& body, const RunControl& inner) {
      outputs = repeat(body, inputs, bindings, inner);
    });
    return outputs;
  }

  void explain(const std::string& outer_scope, Explanation& explanation) const override {
    body_.explain(inner_scope(outer_scope, name_, "body"), explanation, &outside_);
  }

  void release_memory() const override { body_.release_memory(); }

 private:
  /// Bounds what is queued on a device, and so how long a cancelled run goes on.
  static constexpr std::int64_t most_trips_in_flight = 256;

  /// Otherwise the host waits for a device only if that computes the condition.
  std::vector<Value> repeat(Context& body, std::vector<Value> inputs, const Bindings& bindings,
                            const RunControl& control) const {
    Streams& streams = control.state->streams;
    const std::int64_t limit = single(inputs[0], "the trip count");
    bool keep_going = single(inputs[1], "the condition") != 0;
    inputs[1] = Tensor::of<bool>({}, {true});
    std::vector<Stack> stacks(row_types_.size());
    for (std::int64_t trip = 0; trip < limit && keep_going; ++trip) {
      control.throw_if_stopped();
      if (trip > 0 && trip % most_trips_in_flight == 0) {
        streams.drain();
      }
      inputs[0] = Tensor::of<std::int64_t>({}, {trip});
      std::vector<Value> outputs = body.run(inputs, bindings, control);
      std::move(outputs.begin() + 1, outputs.begin() + 1 + carried_count_, inputs.begin() + 2);
      for (std::size_t i = 0; i < stacks.size(); ++i) {
        const Tensor& row = outputs[1 + carried_count_ + i].tensor();
        // A loop that is too long to end may still be meant to run until it is cancelled.
        const bool will_fill =
            is_counted_ && std::cmp_less_equal(limit, max_allocation_ / (row.byte_size() + 1));
        stacks[i].append(row, will_fill ? limit : std::min(limit, (2 * trip) + 1), max_allocation_,
                         streams);
      }
      streams.move(outputs.front(), on_host);
      streams.await_downloads();
      keep_going = single(outputs.front(), "the condition") != 0;
    }
    std::vector<Value> results(inputs.begin() + 2, inputs.begin() + 2 + carried_count_);
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      results.emplace_back(stacks[i].empty() ? empty_stack(i, bindings) : stacks[i].rows());
    }
    return results;
  }

  /// Sizes that only an iteration would have revealed are as declared, or else zero.
  Tensor empty_stack(std::size_t stack, const Bindings& bindings) const {
    const ir::Type& inferred = row_types_[stack];
    const ir::Type& declared = stack < declared_rows_.size() ? declared_rows_[stack] : inferred;
    const auto size_of = [&](const ir::Type& row, int axis) -> std::optional<std::int64_t> {
      if (row.shape[axis].is_unknown() || !ir::is_bound(row.shape[axis], bindings)) {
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
  bool is_counted_;
  ir::Types declared_rows_;
  ir::Types row_types_;
  /// Where each trip takes its inputs from, and where its outputs go.
  PortMemories outside_;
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
  return make_late_program(node, environment);
}

}  // namespace offramp::runtime
