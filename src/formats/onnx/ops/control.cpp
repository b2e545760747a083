#include <algorithm>

#include "formats/branches.hpp"
#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/rewrite.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

Outputs branch(Node& node) {
  const Wire condition = node.any_input(0);
  const std::array graphs = {&node.subgraph("then_branch"), &node.subgraph("else_branch")};
  if (const std::optional<double> known = ir::scalar_constant(node.graph(), condition.id())) {
    const GraphDef& taken = *graphs[*known != 0 ? 0 : 1];
    return call_graph(node, node, taken, {}, values_named(node, taken.captures));
  }
  Names names = graphs[0]->captures;
  names.insert(names.end(), graphs[1]->captures.begin(), graphs[1]->captures.end());
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const auto body = [&](int side, ir::Builder& builder, const Wires& all) {
    const auto own = transformed<Wires>(graphs[side]->captures, [&](const Name name) {
      return all[std::ranges::lower_bound(names, name) - names.begin()];
    });
    return call_graph(node, builder, *graphs[side], {}, own);
  };
  return formats::add_branches(condition, values_named(node, names), body);
}

Outputs loop(Node& node) {
  const GraphDef& body = node.subgraph("body");
  const auto optional = [&](int i) { return node.has_input(i) ? node.any_input(i) : Wire(); };
  const auto step = [&](const Iteration& now) {
    Wires arguments = now.carried;
    arguments.insert(arguments.begin(), {now.number, now.condition});
    // Some exporters declare these two as vectors of one element.
    for (std::size_t i = 0; i < std::min<std::size_t>(2, body.inputs.size()); ++i) {
      arguments[i] = arguments[i].reshape(Dims(body.inputs[i].type.rank(), 1));
    }
    return call_graph(node, now.number.builder(), body, arguments, now.captured);
  };
  return add_loop(node, {optional(0), optional(1), node.any_inputs(2),
                         values_named(node, body.captures), step, declared_results(body)});
}

Ints scan_list(const Node& node, Name name, std::size_t count) {
  Ints list = node.integers(name, Ints(count, 0));
  require_count(list.size(), count, name);
  return list;
}

/// Scans the first axis of each of `scanned`; returns the final states, then the stacks.
Wires scan_first_axes(Node& node, const Wires& states, Wires scanned, const Wires& captured) {
  const Dim length = scanned.front().size(0);
  for (const Wire& input : scanned) {
    node.require_equal(input.size(0), length, "the length of a scanned input");
  }
  const auto count = std::ssize(scanned);
  scanned.insert(scanned.end(), captured.begin(), captured.end());
  const auto step = [&](const Iteration& now) {
    Wires arguments = now.carried;
    for (int i = 0; i < count; ++i) {
      arguments.push_back(now.captured[i].gather(0, now.number));
    }
    Wires results = call_graph(node, now.number.builder(), node.subgraph("body"), arguments,
                               {now.captured.begin() + count, now.captured.end()});
    results.insert(results.begin(), now.condition);
    return results;
  };
  return add_loop(node, {node.wire(node.dim_value(length)),
                         {},
                         states,
                         scanned,
                         step,
                         declared_results(node.subgraph("body"))});
}

Wires scan_one(Node& node, const Wires& inputs) {
  const std::int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) {
    fail<ModelError>("cannot scan {} of {} inputs", count, inputs.size());
  }
  const Wires states(inputs.begin(), inputs.end() - count);
  Wires scanned(inputs.end() - count, inputs.end());
  const Ints axes = scan_list(node, "scan_input_axes", count);
  const Ints backwards =
      scan_list(node, node.opset() < 9 ? "directions" : "scan_input_directions", count);
  for (int i = 0; i < count; ++i) {
    const Wire input = scanned[i].move_axis(axes[i], 0);
    scanned[i] = backwards[i] != 0 ? input.reverse(0) : input;
  }
  Wires results =
      scan_first_axes(node, states, scanned, values_named(node, node.subgraph("body").captures));
  const std::span<Wire> stacks = std::span(results).subspan(states.size());
  const Ints stack_axes = scan_list(node, "scan_output_axes", stacks.size());
  const Ints prepended = scan_list(node, "scan_output_directions", stacks.size());
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Wire stack = prepended[i] != 0 ? stacks[i].reverse(0) : stacks[i];
    stacks[i] = stack_axes[i] != 0 ? stack.move_axis(0, stack_axes[i]) : stack;
  }
  return results;
}

/// In opset 8 every input and output has a batch axis in front.
Wires scan_batch(Node& node) {
  constexpr std::int64_t largest_batch = 1024;
  const std::int64_t batch = Node::fixed(node.input(1).size(0));
  if (node.has_input(0) || batch < 1 || batch > largest_batch) {
    fail<UnsupportedError>("in opset 8, only batches of 1 to {} full sequences are supported",
                           largest_batch);
  }
  std::vector<Wires> parts;
  for (std::int64_t sample = 0; sample < batch; ++sample) {
    Wires inputs = node.any_inputs(1);
    for (Wire& input : inputs) {
      input = input.at(0, sample);
    }
    const Wires results = scan_one(node, inputs);
    parts.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      parts[i].push_back(results[i].unsqueeze(0));
    }
  }
  return transformed<Wires>(parts, [&](const Wires& samples) { return concat(samples, 0); });
}

Outputs scan(Node& node) {
  return node.opset() < 9 ? scan_batch(node) : scan_one(node, node.any_inputs());
}

constexpr OpEntry control_table[] = {
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
};

}  // namespace

const OpTable control_ops = control_table;

}  // namespace offramp::onnx
