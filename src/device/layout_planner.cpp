#include "device/layout_planner.hpp"

#include <algorithm>

#include "ir/ops/concat.hpp"
#include "ir/ops/views.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::device {
namespace {

using ir::ValueId;

View sliced(const View& input, const ir::Slice& slice, const Bindings& bindings) {
  View view = input;
  view.shape = bindings(slice.sizes);
  for (int axis = 0; view.size() > 0 && axis < view.rank(); ++axis) {
    view.location.offset +=
        bindings(slice.starts[axis]) * input.strides[axis] * element_size(view.dtype);
    if (view.shape[axis] > 1) {
      view.strides[axis] *= slice.steps[axis];
    }
  }
  return view;
}

/// Whether the view is laid out in `order`, gaps between rows aside.
bool follows(const View& view, const AxisOrder& order) {
  std::int64_t least = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const std::int64_t stride = view.strides[*axis];
    if (view.shape[*axis] > 1) {
      if (stride < least || (axis == order.rbegin() && stride != 1)) {
        return false;
      }
      least = stride * view.shape[*axis];
    }
  }
  return true;
}

bool same_elements(const View& a, const View& b) {
  bool same = a.location.block == b.location.block && a.location.offset == b.location.offset;
  for (int axis = 0; same && axis < a.rank(); ++axis) {
    same = a.shape[axis] == 1 || a.strides[axis] == b.strides[axis];
  }
  return same;
}

}  // namespace

View View::broadcast_to(const Shape& target) const {
  return {dtype, target, broadcast_strides(shape, strides, target), location};
}

View View::transposed(const AxisOrder& order) const {
  return {dtype, permuted(shape, order), permuted(strides, order), location};
}

Region Layout::resolve(Location location, const Arguments& arguments) const {
  const Block& block = blocks_[location.block];
  Region region;
  switch (block.kind) {
    case Block::Kind::Input: region = arguments.inputs[block.port]; break;
    case Block::Kind::Output: region = arguments.outputs[block.port]; break;
    case Block::Kind::Scratch: region = arguments.scratch; break;
    case Block::Kind::Fixed: region.buffer = block.region.buffer; break;
  }
  region.offset += block.region.offset + location.offset;
  return region;
}

LayoutPlanner::LayoutPlanner(const ir::Graph& graph, const Bindings& bindings,
                             std::size_t alignment, Hooks hooks)
    : graph_(&graph),
      bindings_(&bindings),
      alignment_(alignment),
      hooks_(std::move(hooks)),
      views_(graph.value_count()),
      output_port_(graph.value_count(), -1) {
  const auto port_view = [&](Layout::Block::Kind kind, std::size_t port, ValueId value) {
    const Shape sizes = shape(value);
    return View{graph.type(value).dtype, sizes, dense_strides(sizes), {add_block({kind, port}, 0)}};
  };
  for (std::size_t port = 0; port < graph.inputs().size(); ++port) {
    const ValueId value = graph.inputs()[port].value;
    views_[index(value)] = {port_view(Layout::Block::Kind::Input, port, value)};
  }
  for (std::size_t port = 0; port < graph.outputs().size(); ++port) {
    const ValueId value = graph.outputs()[port].value;
    output_views_.push_back(port_view(Layout::Block::Kind::Output, port, value));
    output_port_[index(value)] = static_cast<int>(port);
  }
}

Shape LayoutPlanner::shape(ValueId value) const {
  return (*bindings_)(graph_->type(value).shape);
}

DType LayoutPlanner::storage_type(ValueId value) const {
  return hooks_.storage_type ? hooks_.storage_type(value) : graph_->type(value).dtype;
}

int LayoutPlanner::add_block(Layout::Block block, std::size_t bytes) {
  layout_.blocks_.push_back(block);
  lifetimes_.push_back({bytes, step_, step_});
  return static_cast<int>(lifetimes_.size()) - 1;
}

View LayoutPlanner::allocate(DType dtype, Shape shape, const AxisOrder& order) {
  const Location location = scratch(storage_size(dtype, element_count(shape)));
  Strides strides = dense_strides(shape, order);
  return {dtype, std::move(shape), std::move(strides), location};
}

Location LayoutPlanner::scratch(std::size_t bytes) {
  return {add_block({}, bytes)};
}

void LayoutPlanner::end_step() {
  ++step_;
}

const View& LayoutPlanner::current(ValueId value) {
  std::vector<View>& views = views_[index(value)];
  if (views.empty()) {
    if (graph_->constant(value) == nullptr) {
      fail<Error>("internal error: '{}' is read before a step writes it", graph_->name(value));
    }
    const int block =
        add_block({.kind = Layout::Block::Kind::Fixed, .region = hooks_.constant(value)}, 0);
    const Shape sizes = shape(value);
    views.push_back({storage_type(value), sizes, dense_strides(sizes), {block}});
  }
  return views.front();
}

View LayoutPlanner::touch(View view) {
  lifetimes_[view.location.block].last = step_;
  return view;
}

// A copy shares the step of whatever asked for it, so it cannot overwrite anything that step holds.
void LayoutPlanner::copy(const View& from, const View& to) {
  if (from.size() > 0 && !same_elements(from, to)) {
    const int step = step_;
    hooks_.copy(touch(from), touch(to));
    step_ = step;
  }
}

View LayoutPlanner::input(ValueId value) {
  return touch(current(value));
}

View LayoutPlanner::input(ValueId value, const AxisOrder& order) {
  const View source = current(value);
  const DType dtype = storage_type(value);
  for (const View& view : views_[index(value)]) {
    if (view.dtype == dtype && view.is_dense(order)) {
      return touch({dtype, view.shape, dense_strides(view.shape, order), view.location});
    }
  }
  View dense = allocate(dtype, source.shape, order);
  copy(source, dense);
  views_[index(value)].push_back(dense);
  return dense;
}

View LayoutPlanner::output(ValueId value, const AxisOrder& order, Gaps gaps) {
  place(value, order, gaps);
  return touch(current(value));
}

/// The first part to be written decides the layout of the whole Concat, which may be part of
/// another in turn. Such a chain can be as long as the graph, so this keeps a stack of its own.
void LayoutPlanner::place(ValueId value, const AxisOrder& order, Gaps gaps) {
  struct Waiting {
    ValueId value;
    /// The next of its uses to try.
    std::size_t use;
  };
  std::vector<Waiting> waiting;
  const auto begin = [&](ValueId next) {
    if (const std::optional<View> view = place_in_output(next, order)) {
      views_[index(next)] = {*view};
    } else {
      waiting.push_back({next, 0});
    }
  };
  for (begin(value); !waiting.empty();) {
    auto& [part, use] = waiting.back();
    const ir::Node* concat = gaps == Gaps::Allowed ? find_concat(part, use) : nullptr;
    if (concat != nullptr && views_[index(concat->output())].empty()) {
      begin(concat->output());
      continue;
    }
    const View view = concat != nullptr ? concat_part(*concat, parts_of(*concat).positions.at(part))
                                        : allocate(storage_type(part), shape(part), order);
    if (concat == nullptr || follows(view, order)) {
      views_[index(part)] = {touch(view)};
      waiting.pop_back();
    } else {
      ++use;
    }
  }
}

/// Follows reshapes and transposes down to a port, to see whether writing `value` densely in
/// `order` leaves the port's elements where the caller wants them.
std::optional<View> LayoutPlanner::place_in_output(ValueId value, const AxisOrder& order) {
  const Shape sizes = shape(value);
  View placed{storage_type(value), sizes, dense_strides(sizes, order), {}};
  View seen = placed;
  while (output_port_[index(value)] < 0) {
    if (!graph_->has_single_use(value)) {
      return std::nullopt;
    }
    const ir::Node& reader = graph_->node(graph_->uses(value).front());
    if (const auto* transpose = reader.op.as<ir::Transpose>()) {
      seen = seen.transposed(transpose->order);
    } else if (reader.op.is<ir::Reshape>() && seen.is_dense(row_major(seen.rank()))) {
      seen.shape = shape(reader.output());
      seen.strides = dense_strides(seen.shape);
    } else {
      return std::nullopt;
    }
    value = reader.output();
  }
  const View& port = output_views_[output_port_[index(value)]];
  if (port.dtype != placed.dtype || !seen.is_dense(row_major(seen.rank()))) {
    return std::nullopt;
  }
  placed.location = port.location;
  return placed;
}

/// Moves `use` on to a reader of `value` that is a Concat which could hold it.
const ir::Node* LayoutPlanner::find_concat(ValueId value, std::size_t& use) const {
  for (const std::vector<ir::NodeId>& uses = graph_->uses(value); use < uses.size(); ++use) {
    const ir::Node& reader = graph_->node(uses[use]);
    if (reader.op.is<ir::Concat>() && storage_type(reader.output()) == storage_type(value)) {
      return &reader;
    }
  }
  return nullptr;
}

const LayoutPlanner::ConcatParts& LayoutPlanner::parts_of(const ir::Node& concat) {
  ConcatParts& parts = concats_[concat.output()];
  if (parts.starts.empty()) {
    const int axis = concat.op.as<ir::Concat>()->axis;
    parts.starts.push_back(0);
    for (const ValueId part : concat.inputs) {
      parts.positions.emplace(part, parts.starts.size() - 1);
      parts.starts.push_back(parts.starts.back() + (*bindings_)(graph_->type(part).shape[axis]));
    }
  }
  return parts;
}

View LayoutPlanner::concat_part(const ir::Node& concat, std::size_t position) {
  const int axis = concat.op.as<ir::Concat>()->axis;
  const std::vector<std::int64_t>& starts = parts_of(concat).starts;
  View part = current(concat.output());
  part.shape[axis] = starts[position + 1] - starts[position];
  if (part.size() > 0) {
    part.location.offset += starts[position] * part.strides[axis] * element_size(part.dtype);
  }
  return part;
}

void LayoutPlanner::alias_concat(const ir::Node& node) {
  if (views_[index(node.output())].empty()) {
    const auto smaller = [&](ValueId a, ValueId b) {
      return current(a).size() < current(b).size();
    };
    const ValueId largest = *std::ranges::max_element(node.inputs, smaller);
    const bool is_port = output_port_[index(node.output())] >= 0;
    output(node.output(), is_port ? row_major(current(largest).rank()) : current(largest).order(),
           Gaps::Allowed);
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    copy(current(node.inputs[i]), concat_part(node, i));
  }
  end_step();
}

void LayoutPlanner::alias_reshape(const ir::Node& node) {
  const View source = current(node.input(0));
  const Shape target = shape(node.output());
  for (const View& view : views_[index(node.input(0))]) {
    if (std::optional<Strides> strides = reshape_strides(view.shape, view.strides, target)) {
      views_[index(node.output())] = {{view.dtype, target, std::move(*strides), view.location}};
      return;
    }
  }
  const View result = output(node.output(), row_major(static_cast<int>(target.size())));
  copy(source, {result.dtype, source.shape, dense_strides(source.shape), result.location});
  end_step();
}

bool LayoutPlanner::try_alias(const ir::Node& node) {
  if (node.op.is<ir::Concat>()) {
    alias_concat(node);
  } else if (node.op.is<ir::Reshape>()) {
    alias_reshape(node);
  } else if (const auto* transpose = node.op.as<ir::Transpose>()) {
    views_[index(node.output())] = {current(node.input(0)).transposed(transpose->order)};
  } else if (const auto* slice = node.op.as<ir::Slice>()) {
    views_[index(node.output())] = {sliced(current(node.input(0)), *slice, *bindings_)};
  } else if (node.op.is<ir::Broadcast>()) {
    views_[index(node.output())] = {current(node.input(0)).broadcast_to(shape(node.output()))};
  } else {
    return false;
  }
  return true;
}

Layout LayoutPlanner::finish(std::size_t largest_buffer) {
  for (std::size_t port = 0; port < output_views_.size(); ++port) {
    copy(current(graph_->outputs()[port].value), output_views_[port]);
    end_step();
  }
  const auto is_waiting = [](const Lifetime& it) { return it.bytes > 0; };
  for (std::size_t arena = 0; std::ranges::any_of(lifetimes_, is_waiting); ++arena) {
    std::size_t& bytes =
        arena == 0 ? layout_.scratch_bytes_ : layout_.further_arenas_.emplace_back();
    const MemoryPlan plan = plan_memory(lifetimes_, alignment_);
    for (std::size_t i = 0; i < lifetimes_.size(); ++i) {
      const std::size_t end = plan.offsets[i] + round_up(lifetimes_[i].bytes, alignment_);
      // A block that is too large by itself is for the allocator to refuse.
      if (is_waiting(lifetimes_[i]) && (end <= largest_buffer || plan.offsets[i] == 0)) {
        layout_.blocks_[i] = {
            arena == 0 ? Layout::Block::Kind::Scratch : Layout::Block::Kind::Output,
            output_views_.size() + arena - 1,
            {nullptr, plan.offsets[i]}};
        lifetimes_[i].bytes = 0;
        bytes = std::max(bytes, end);
      }
    }
  }
  return std::move(layout_);
}

}  // namespace offramp::device
