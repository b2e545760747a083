// Depthwise convolutions over time, which carry their last inputs from one run to the next.

#include "formats/onnx/ops/checks.hpp"
#include "formats/onnx/ops/packed_sequences.hpp"
#include "formats/onnx/ops/state_window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/conv.hpp"

namespace offramp::onnx {
namespace {

Wire with_causal_activation(const Node& node, Wire y) {
  const bool gated =
      node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  return gated ? y * y.apply(UnaryKind::Sigmoid) : y;
}

Outputs causal_conv_with_state(Node& node) {
  if (node.integer("ndim", 1) != 1) {
    fail<UnsupportedError>("only one axis is supported");
  }
  const StateWindow states(node);
  const bool is_last = node.flag("channels_last");
  const Wire input = node.input(0);
  const auto channels_second = [&](Wire x) {
    return is_last ? x.reshape({x.size(0), x.size(1), product(x.sizes_from(2))}).transposed()
                   : x.of_rank(3);
  };
  const auto as_given = [&](Wire x) {
    return is_last ? x.transposed().reshape(joined({x.size(0), x.size(2)}, input.sizes_from(2)))
                   : x;
  };
  const Wire x = channels_second(input);
  const Wire weights = node.input(1).of_rank(3);
  const ir::Window window{
      {Node::fixed(weights.size(2))}, {1}, {node.integer("dilation", 1)}, {0}, {0}};
  window.check(1);
  const Dim kept = window.extent(0) - 1;
  const Wire past = node.has_input(3) ? channels_second(states.latest(node.input(3)))
                                      : x.scalar(0).broadcast({x.size(0), x.size(1), kept});
  const Wire all = concat({past, x}, 2);
  // With no new positions the window would not fit, so one is made up and dropped again.
  ir::Conv conv{window, Node::fixed(weights.size(0))};
  conv.window.pads_after = {x.size(2) == 0 ? 1 : 0};
  const Wire y = all.apply(conv, {weights, node.optional_input(2)}).narrow(2, 0, x.size(2));
  const auto state_after = [&](const Dim& count) { return as_given(all.narrow(2, count, kept)); };
  Wires present;
  for (std::int64_t back = states.size() - 1; back > 0; --back) {
    const Dim count = max(x.size(2) - back, 0);
    const Wire is_from_this_run = node.wire(node.dim_value(0)) < node.wire(node.dim_value(count));
    present.push_back(where(is_from_this_run, state_after(count), x.scalar(0)).unsqueeze(0));
  }
  const Wire last = state_after(x.size(2));
  return {as_given(with_causal_activation(node, y)),
          states.size() == 0 ? last : concat(joined(present, {last.unsqueeze(0)}), 0)};
}

/// The same for sequences of different lengths, whose tokens are the rows of one matrix.
Outputs varlen_causal_conv_with_state(Node& node) {
  refuse_if(node.has_input(6) || node.has_input(7), "a kernel_delta or previous_mask");
  node.ignore({"delta_offset", "group_size"});  // They only describe a kernel_delta.
  const Wire x = node.input(0).of_rank(2);
  const Dim& channels = x.size(1);
  const PackedSequences sequences = sequences_at_offsets(node.input(2), x.size(0));
  const Dim batch = sequences.starts.size(0);
  const Wire weights = node.input(1).of_rank(3).squeeze(1);
  const Dim dilation = node.integer("dilation", 1);
  node.require_at_least(dilation, 1, "the dilation");
  node.require_at_least(weights.size(1), 1, "the size of the kernel");
  node.require_equal(weights.size(0), channels, "the number of kernels");
  const Dim kept = max(weights.size(1) - 1, 0) * dilation;
  const Wire past = node.input(4).of_rank(3);
  node.require_equal(past.size(0), batch, "the number of initial states");
  node.require_equal(past.size(1), channels, "the channels of the initial state");
  node.require_equal(past.size(2), kept, "the length of the initial state");

  const Wire all = concat({x, past.transposed().reshape({batch * kept, channels})}, 0);
  // A negative place lies in its sequence's state.
  const auto rows_at = [&](Wire owners, Wire places) {
    const Wire state_ends = ((owners + 1) * owners.scalar_of(kept)) + owners.scalar_of(x.size(0));
    const Wire origins = where(places < places.scalar(0), state_ends.unsqueeze(1),
                               sequences.starts.gather(0, owners).unsqueeze(1));
    return all.gather(0, origins + places);
  };
  const Wire earliest = sequences.places.scalar_of(-kept);
  const Wire taps = earliest + (x.iota(weights.size(1)) * earliest.scalar_of(dilation));
  const Wire windows = rows_at(sequences.owners, sequences.places.unsqueeze(1) + taps);
  const Wire bias = node.has_input(3) ? node.input(3).reshape({channels}) : Wire();
  const Wire y = plus_optional(sum(windows * weights.transposed(), {1}).squeeze(1), bias);
  const Wire present =
      rows_at(x.iota(batch), sequences.lengths.unsqueeze(1) + earliest + x.iota(kept));
  const std::int64_t capacity = update_capacity(node);
  return {with_causal_activation(node, y), present.transposed(),
          capacity > 0 ? first_rows(sequences, x, node.input(5), capacity)
                       : x.scalar(0).broadcast({batch, 0, channels})};
}

constexpr OpEntry causal_convolution_table[] = {
    {"CausalConvWithState", in_float32<causal_conv_with_state>},
    {"CausalConvWithState", in_float32<causal_conv_with_state>, microsoft_domain},
    {"VarlenCausalConvWithState", in_float32<varlen_causal_conv_with_state>, microsoft_domain},
};

}  // namespace

const OpTable causal_convolution_ops = causal_convolution_table;

}  // namespace offramp::onnx
