// Attention as a recurrence over a state of fixed size.

#include <array>

#include "formats/onnx/ops/heads.hpp"
#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/packed_sequences.hpp"
#include "formats/onnx/ops/state_window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/attention.hpp"

namespace offramp::onnx {
namespace {

/// One token. The state is [B, H, Dk, Dv], and each captured input is [B, H, T, ...]. Gives the
/// condition, the state, the output, and the value that the state took in. The last two have one
/// row for each sample.
Wires linear_attention_step(const Iteration& now) {
  const auto row = [&](int i) { return now.captured[i].gather(2, now.number).unsqueeze(2); };
  Wire state = now.carried[0];
  const Wire k = row(1);
  Wire v = row(2);
  if (now.captured[3]) {
    state = state * row(3).apply(UnaryKind::Exp).transposed();
  }
  if (now.captured[4]) {
    v = row(4) * (v - matmul(k, state));
  }
  state = (state + (k.transposed() * v)).reshape(now.carried[0].shape());
  const Wire q = row(0);
  const Wire groups = q.reshape({q.size(0), k.size(1), floor_div(q.size(1), k.size(1)), q.size(3)});
  return {now.condition, state, matmul(groups, state).reshape({q.size(0), q.size(1) * v.size(3)}),
          v.reshape({v.size(0), v.size(1) * v.size(3)})};
}

/// Whether the state decays, and whether what it holds for a key is taken out of the update.
std::pair<bool, bool> update_rule_of(const Node& node) {
  return node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                            {"gated", {true, false}},
                                                            {"delta", {false, true}},
                                                            {"linear", {false, false}}});
}

Outputs linear_attention(Node& node) {
  node.ignore({"chunk_size"});  // A hint for speed.
  const StateWindow window(node);
  const auto [is_gated, is_delta] = update_rule_of(node);
  const std::int64_t stated = node.integer("kv_num_heads");
  const std::int64_t heads = std::max(stated, node.integer("v_num_heads", 0));
  // Queries and keys may have fewer heads than the state, and are then repeated.
  const auto for_each_state = [&](Wire x) {
    return Node::fixed(x.size(1)) < heads ? node.wire(ir::repeat_heads(node, x.id(), heads)) : x;
  };
  const Wire q = for_each_state(split_heads(node.input(0).widened(), node.integer("q_num_heads")));
  const Wire keys = node.input(1).widened();
  const Wire k = for_each_state(split_heads(keys, floor_div(keys.size(-1), q.size(3))));
  const Wire v = split_heads(node.input(2).widened(), heads);
  const Wire decays = is_gated ? split_heads(node.input(4).widened(), heads) : Wire();
  const Wire rates =
      is_delta ? split_heads(node.input(5).widened(), node.input(5).size(-1)) : Wire();
  const Wire state = node.has_input(3)
                         ? window.latest(node.input(3)).widened()
                         : q.scalar(0).broadcast({q.size(0), heads, k.size(3), v.size(3)});
  Wires carried = {state};
  if (window.size() > 1) {
    carried.push_back(q.scalar(0).broadcast(joined({window.size()}, state.shape())));
  }
  const auto step = [keeps_states = node.has_output(2)](const Iteration& now) {
    Wires results = linear_attention_step(now);
    results.pop_back();
    if (now.carried.size() > 1) {
      const Wire recent = now.carried[1];
      results.insert(results.begin() + 2,
                     concat({recent.narrow(0, 1, recent.size(0) - 1), results[1].unsqueeze(0)}, 0));
    }
    return keeps_states ? joined(results, {results[1]}) : results;
  };
  const Wires results = add_loop(node, {node.wire(node.dim_value(q.size(2))),
                                        {},
                                        carried,
                                        {q * attention_scale(node, q), k, v, decays, rates},
                                        step});
  Wire present = window.size() == 0 ? results[0] : results[0].unsqueeze(0);
  if (window.size() > 1) {
    present = concat({results[1].narrow(0, 0, window.size() - 1), present}, 0);
  }
  const DType dtype = node.input(0).dtype();
  const DType state_dtype = node.has_input(3) ? node.input(3).dtype() : dtype;
  return {results[carried.size()].move_axis(0, 1).cast(dtype), present.cast(state_dtype),
          node.has_output(2) ? results.back().move_axis(0, 1).cast(state_dtype) : Wire()};
}

/// The logarithms of a GatedDeltaNet's decays, from `raw` of [B, H, T, 1 or Dk].
Wire log_decays(Node& node, Wire raw) {
  enum class Gate : std::uint8_t { None, Softplus, Sigmoid };
  const auto gate = node.choice<Gate>("gate_activation", {{"none", Gate::None},
                                                          {"softplus", Gate::Softplus},
                                                          {"qwen", Gate::Softplus},
                                                          {"sigmoid", Gate::Sigmoid},
                                                          {"kda", Gate::Sigmoid}});
  if (gate == Gate::None) {
    return raw;
  }
  const Dim& heads = raw.size(1);
  const Wire rates = node.input(7).apply(UnaryKind::Exp).along(1, 4);
  const Wire bias = node.input(8).flatten();
  const Wire x = raw + bias.reshape({heads, 1, floor_div(bias.size(0), heads)});
  return gate == Gate::Softplus
             ? rates * x.apply(UnaryKind::Softplus) * -1
             : (rates * x).apply(UnaryKind::Sigmoid) * node.real("gate_lower_bound", -5);
}

/// Runs the recurrence from `state` over the captured `inputs` of its step. Gives [B * T, width],
/// with each token's output and, if `records`, the value that it stored; and then the last state.
Wires run_delta_net(Wire state, const Wires& inputs, bool records) {
  const auto step = [&](const Iteration& now) {
    const Wires all = linear_attention_step(now);
    return Wires{all[0], all[1], records ? concat({all[2], all[3]}, 1) : all[2]};
  };
  ir::Builder& builder = state.builder();
  const Dim length = inputs[0].size(2);
  const Wires results =
      add_loop(builder, {{builder, builder.dim_value(length)}, {}, {state}, inputs, step});
  const Wire rows = results[1].move_axis(0, 1);
  return {rows.reshape({state.size(0) * length, rows.size(2)}), results[0]};
}

/// The same for `inputs` of one sample, which holds a sequence for each of the `states`.
Wires run_delta_net_by_sequence(const PackedSequences& sequences, Wire states, const Wires& inputs,
                                bool records) {
  const auto run_one = [&](Wire sequence, Wire tokens, const Wires& all) {
    const auto own = transformed<Wires>(std::span(all).subspan(1),
                                        [&](Wire x) { return x ? x.gather(2, tokens) : x; });
    return run_delta_net(all[0].gather(0, sequence.unsqueeze(0)), own, records);
  };
  const Dim width = states.size(1) * states.size(3) * (records ? 2 : 1);
  const Wires results = for_each_sequence(sequences, {states.dtype(), {inputs[0].size(2), width}},
                                          joined(Wires{states}, inputs), run_one);
  return {results[0], results[1].reshape(states.shape())};
}

/// The `state_update` output. Each of the `factors` has a row for each token.
Wire recorded_updates(Node& node, const PackedSequences& sequences, const Wires& factors) {
  const std::int64_t capacity = update_capacity(node);
  Wire counts = node.input(9);
  if (node.has_input(10)) {
    const Wire active = node.input(10).item();
    counts = where(equal(active, active.scalar(0)), counts.scalar(0), counts);
  }
  const auto first_of = [&](Wire rows) {
    return first_rows(sequences, rows, counts, capacity)
        .reshape({counts.size(0), capacity * rows.size(1)});
  };
  return concat(transformed<Wires>(factors, first_of), 1);
}

/// [B, H, Dk, Dv]. Without an initial state, `sequences` that are packed start from zeros.
Wire delta_net_state(Node& node, const PackedSequences& sequences) {
  if (node.has_input(6) || !sequences.starts) {
    return node.input(6).of_rank(4).transposed();
  }
  const Wire v = node.input(2).of_rank(3);
  return v.widened().scalar(0).broadcast(
      {sequences.starts.size(0), v.size(1), node.input(0).size(-1), v.size(2)});
}

/// The recurrence of LinearAttention, with its tokens first and its state transposed.
Outputs gated_delta_net(Node& node) {
  node.ignore({"chunk_size", "gate_activation", "gate_lower_bound", "beta_activation"});
  const auto [is_gated, is_delta] = update_rule_of(node);
  const bool is_ragged = node.has_input(3);
  const bool is_packed = !node.has_input(1);
  const int leading = node.input(0).rank() - (is_packed ? 1 : 2);
  const Dims tokens = node.input(0).sizes(0, resolve_axis(leading, node.input(0).rank()));
  PackedSequences sequences;
  if (is_ragged) {
    require_count(tokens.size(), 1, "axis of tokens with cu_seqlens");
    sequences = sequences_at_offsets(node.input(3), tokens[0]);
  }
  const Wire state = delta_net_state(node, sequences);
  const auto& [batch, heads, key_size, value_size] =
      std::array{state.size(0), state.size(1), state.size(2), state.size(3)};
  if (is_ragged) {
    node.require_equal(batch, sequences.starts.size(0), "the number of initial states");
  }
  const Dim samples = is_ragged ? 1 : batch;
  const Dim length = leading == 2 ? tokens[1] : floor_div(product(tokens), max(samples, 1));
  const auto by_token = [&](int i) {
    const Wire x = node.input(i).widened();
    return x.reshape({samples, length, product(x.sizes_from(leading))});
  };
  Heads all{by_token(0), {}, {}};
  if (is_packed) {
    const Dim width = floor_div(all.q.size(2) - (heads * value_size), 2);
    all = {all.q.narrow(2, 0, width), all.q.narrow(2, width, width),
           all.q.narrow(2, 2 * width, heads * value_size)};
  } else {
    all = {all.q, by_token(1), by_token(2)};
  }
  // The schema gives no epsilon. ONNX Runtime has a larger one for Kimi's gate.
  const Name gate = node.text("gate_activation", "none");
  const double epsilon = gate == "sigmoid" || gate == "kda" ? 1e-6 : 1e-12;
  for (Wire* x : {&all.q, &all.k}) {
    *x = split_heads(*x, floor_div(x->size(2), key_size));
    if (node.flag("qk_l2_norm")) {
      *x = *x / (sum(*x * *x, {3}) + epsilon).apply(UnaryKind::Sqrt);
    }
  }
  const Wire decays = is_gated ? log_decays(node, split_heads(by_token(4), heads)) : Wire();
  Wire rates = is_delta ? split_heads(by_token(5), heads) : Wire();
  if (rates && node.choice<bool>("beta_activation", {{"none", false}, {"sigmoid", true}})) {
    rates = rates.apply(UnaryKind::Sigmoid);
  }
  const auto for_each_state = [&](Wire x) {
    return node.wire(ir::repeat_heads(node, x.id(), state.size(1)));
  };
  const Wires inputs = {for_each_state(all.q) * attention_scale(node, all.q), for_each_state(all.k),
                        split_heads(all.v, heads), decays, rates};
  const bool records = update_capacity(node) > 0;
  const Wires results = is_ragged ? run_delta_net_by_sequence(sequences, state, inputs, records)
                                  : run_delta_net(state, inputs, records);
  const Dim width = heads * value_size;
  const Wire y = results[0].narrow(1, 0, width).reshape(joined(tokens, {heads, value_size}));
  Wire updates = state.scalar(0).broadcast({batch, 0});
  if (records) {
    const auto rows_of = [&](Wire x) {
      return merge_heads(x).reshape({samples * length, x.size(1) * x.size(3)});
    };
    const Wire retained = decays ? rows_of(decays).apply(UnaryKind::Exp)
                                 : state.scalar(1).broadcast({samples * length, heads});
    if (!is_ragged) {
      sequences = sequences_of_lengths(node.wire(node.dim_value(length)).broadcast({batch}),
                                       batch * length);
    }
    updates = recorded_updates(node, sequences,
                               {retained, rows_of(all.k), results[0].narrow(1, width, width)});
  } else {
    node.ignore_inputs({10});
  }
  return {y.cast(node.input(0).dtype()), results[1].transposed(), updates};
}

Outputs linear_attention_gate(Node& node) {
  const Wire a = node.input(0);
  const Wire decay = node.input(2) * (a.widened() + node.input(1)).apply(UnaryKind::Softplus);
  const Wire b = node.optional_input(3);
  return {decay.cast(a.dtype()), b ? b.apply(UnaryKind::Sigmoid) : b};
}

constexpr OpEntry linear_attention_table[] = {
    {"GatedDeltaNet", gated_delta_net, microsoft_domain},
    {"LinearAttention", linear_attention},
    {"LinearAttention", linear_attention, microsoft_domain},
    {"LinearAttentionGate", linear_attention_gate, microsoft_domain},
};

}  // namespace

const OpTable linear_attention_ops = linear_attention_table;

}  // namespace offramp::onnx
