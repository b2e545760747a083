#include "passes/split_at_caches.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ir/builder.hpp"
#include "ir/dependencies.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/custom.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/views.hpp"
#include "passes/keep_last_logits.hpp"
#include "passes/match.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;
using Feed = CacheSplit::Feed;

/// Looks up through casts between floats, and lists them from the last to the first.
ValueId before_casts(const Graph& graph, ValueId value, std::vector<const Node*>& passed) {
  while (graph.produced_by<Cast>(value) != nullptr && is_float(graph.type(value).dtype) &&
         is_float(graph.type(source_of(graph, value)).dtype)) {
    passed.push_back(&graph.producing_node(value));
    value = source_of(graph, value);
  }
  return value;
}

/// Looks up through the Reshape, Broadcast and Reshape with which exporters repeat key heads.
ValueId before_repeats(const Graph& graph, ValueId value, std::vector<const Node*>& passed) {
  const ValueId spread =
      graph.produced_by<Reshape>(value) != nullptr ? source_of(graph, value) : value;
  if (graph.produced_by<Broadcast>(spread) == nullptr ||
      graph.produced_by<Reshape>(source_of(graph, spread)) == nullptr) {
    return value;
  }
  const ValueId apart = source_of(graph, spread);
  const ValueId source = source_of(graph, apart);
  const Dims& from = graph.type(source).shape;
  const Dims& wide = graph.type(spread).shape;
  const Dims& to = graph.type(value).shape;
  // A guard of the last Reshape settles the number of rows, however it is spelled.
  if (from.size() != 4 || wide.size() != 5 ||
      graph.type(apart).shape != Dims{from[0], from[1], 1, from[2], from[3]} ||
      wide != Dims{from[0], from[1], wide[2], from[2], from[3]} ||
      to != Dims{from[0], from[1] * wide[2], to[2], from[3]}) {
    return value;
  }
  for (const ValueId step : {value, spread, apart}) {
    passed.push_back(&graph.producing_node(step));
  }
  return source;
}

/// A node that appends rows to a cache which comes in and goes out through a pair of ports.
struct Update {
  PortPair ports;
  ValueId rows;
  /// `None` if the rows follow all the old ones.
  ValueId starts;
  /// Between the node and the output.
  std::vector<const Node*> casts;
};

class Splitter {
 public:
  Splitter(const Graph& graph, std::span<const PortPair> pairs)
      : source_(graph), follows_cache_(graph.value_count(), false) {
    for (const PortPair& pair : pairs) {
      match_update(pair);
    }
    find_growing_symbols();
  }

  std::optional<CacheSplit> split() && {
    const std::vector<Port> outputs = source_.outputs();
    if (updates_.empty() || std::ranges::any_of(updates_, [&](const auto& entry) {
          return grows(source_.type(entry.second.rows).shape);
        })) {
      return std::nullopt;
    }
    add_inputs();
    for (const NodeId id : source_.nodes()) {
      add_node(id);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto cache = cache_outputs_.find(i);
      const std::optional<ValueId> value =
          cache != cache_outputs_.end() ? cache->second : in_body(outputs[i].value);
      if (!value) {
        return std::nullopt;
      }
      result_.body.add_output(outputs[i].name, *value);
    }
    if (result_.caches.size() != updates_.size() || !make_prologue() || !add_guards()) {
      return std::nullopt;
    }
    result_.body.compact();
    if (keep_last_logits(result_.body)) {
      result_.feeds.push_back({Feed::Kind::LogitCount});
    }
    return result_.body.captured_symbols().empty() ? std::optional(std::move(result_))
                                                   : std::nullopt;
  }

 private:
  void match_update(const PortPair& pair) {
    const ValueId past = source_.inputs()[pair.input].value;
    const ValueId present = source_.outputs()[pair.output].value;
    const Type& type = source_.type(past);
    Update update{pair, ValueId::None, ValueId::None, {}};
    const ValueId made = before_casts(source_, present, update.casts);
    std::ranges::reverse(update.casts);
    if (!type.is_shaped_tensor() || type.rank() != 4 || !type.shape[2].is_symbol() ||
        !is_float(type.dtype) || !is_plain(type.dtype) ||
        type.dtype != source_.type(present).dtype || source_.producer(made) == NodeId::None) {
      return;
    }
    const Node& node = source_.producing_node(made);
    ValueId old = ValueId::None;
    if (const auto* concat = node.op.as<Concat>();
        concat != nullptr && concat->axis == 2 && node.inputs.size() == 2) {
      old = node.inputs[0];
      update.rows = node.inputs[1];
    } else if (node.op.is<CacheAppend>()) {
      old = node.input(2);
      update.rows = node.inputs[0];
      update.starts = node.inputs[1];
    }
    std::vector<const Node*> unused;
    if (old != ValueId::None && before_casts(source_, old, unused) == past &&
        updates_.emplace(made, std::move(update)).second) {
      follows_cache_[index(past)] = true;
      growing_.insert(type.shape[2]);
    }
  }

  /// The cache that an attention reads as its keys or values; `None` if it is none.
  ValueId cache_behind(ValueId value, std::vector<const Node*>& passed) const {
    value = before_repeats(source_, before_casts(source_, value, passed), passed);
    value = before_casts(source_, value, passed);
    return updates_.contains(value) ? value : ValueId::None;
  }

  bool attends_to_caches(const Node& node) const {
    std::vector<const Node*> unused;
    return (node.op.is<Attention>() || node.op.is<CachedAttention>()) &&
           cache_behind(node.inputs[1], unused) != ValueId::None &&
           cache_behind(node.inputs[2], unused) != ValueId::None;
  }

  /// Beside the caches' own lengths, these are whatever else sizes a cache or a mask's last axis,
  /// and not the new rows.
  void find_growing_symbols() {
    DimSet steady;
    DimSet candidates;
    for (const auto& [value, update] : updates_) {
      candidates.insert_symbols(source_.type(value).shape[2]);
      for (const Dim& size : source_.type(update.rows).shape) {
        steady.insert_symbols(size);
      }
    }
    for (const NodeId id : source_.nodes()) {
      const Node& node = source_.node(id);
      for (const ValueId mask : {node.input(3), node.input(4)}) {
        if (mask != ValueId::None && attends_to_caches(node)) {
          candidates.insert_symbols(source_.type(mask).shape[3]);
        }
      }
    }
    for (const Dim& symbol : candidates.dims()) {
      if (!steady.find(symbol)) {
        growing_.insert(symbol);
      }
    }
  }

  bool grows(std::span<const Dim> sizes) const {
    DimSet symbols;
    for (const Dim& size : sizes) {
      symbols.insert_symbols(size);
    }
    return std::ranges::any_of(symbols.dims(),
                               [&](const Dim& it) { return growing_.find(it).has_value(); });
  }

  void add_inputs() {
    for (std::size_t i = 0; i < source_.inputs().size(); ++i) {
      const auto& [name, value] = source_.inputs()[i];
      if (!grows(source_.type(value).shape)) {
        copies_[value] = add_feed({Feed::Kind::Input, i}, name, source_.type(value));
      }
    }
  }

  ValueId add_feed(const Feed& feed, const std::string& name, Type type) {
    result_.feeds.push_back(feed);
    return result_.body.add_input(name, std::move(type));
  }

  bool follows_cache(ValueId value) const {
    return index(value) < follows_cache_.size() && follows_cache_[index(value)];
  }

  std::size_t prologue_output(ValueId value) {
    if (!contains(prologue_outputs_, value)) {
      prologue_outputs_.push_back(value);
    }
    return std::ranges::find(prologue_outputs_, value) - prologue_outputs_.begin();
  }

  /// A value in the source that holds these sizes.
  ValueId sizes_value(const Dims& sizes) {
    for (const auto& [held, value] : size_values_) {
      if (held == sizes) {
        return value;
      }
    }
    return size_values_.emplace_back(sizes, Builder(source_).dim_values(sizes)).second;
  }

  /// None if the prologue cannot compute the value, or if its shape grows.
  std::optional<ValueId> from_prologue(ValueId value) {
    const Type& type = source_.type(value);
    if (follows_cache(value) || !type.is_shaped_tensor() || grows(type.shape)) {
      return std::nullopt;
    }
    const auto [entry, is_new] = fed_.try_emplace(value);
    if (is_new) {
      entry->second =
          add_feed({Feed::Kind::Prologue, prologue_output(value)}, source_.name(value), type);
    }
    return copies_[value] = entry->second;
  }

  std::optional<ValueId> in_body(ValueId value) {
    if (const auto found = copies_.find(value); found != copies_.end()) {
      return found->second;
    }
    if (const Tensor* constant = source_.constant(value)) {
      return copies_[value] = result_.body.add_constant(*constant, source_.name(value));
    }
    return from_prologue(value);
  }

  /// `scores` is the shape that it broadcasts to, without the last axis.
  std::optional<ValueId> mask_in_body(ValueId mask, const Dims& scores) {
    if (mask == ValueId::None || (!grows(source_.type(mask).shape) && is_column(mask))) {
      return in_body(mask);
    }
    if (follows_cache(mask)) {
      return std::nullopt;
    }
    const auto [entry, is_new] = masks_.try_emplace(mask);
    if (is_new) {
      Type type = source_.type(mask);
      for (int axis = 0; axis < 3; ++axis) {
        type.shape[axis] = grows({&type.shape[axis], 1}) ? scores[axis] : type.shape[axis];
      }
      const std::size_t output = prologue_output(Builder(source_).broadcast(mask, type.shape));
      type.shape[3] = capacity_;
      entry->second = add_feed({Feed::Kind::Mask, output}, source_.name(mask), std::move(type));
    }
    return entry->second;
  }

  bool is_column(ValueId mask) const { return source_.type(mask).shape[3] == 1; }

  /// A node that the body cannot have is left out, and so in turn are those that need it.
  void add_node(NodeId id) {
    const Node& node = source_.node(id);
    if (std::ranges::any_of(node.inputs, [&](ValueId it) { return follows_cache(it); })) {
      for (const ValueId output : node.outputs) {
        follows_cache_[index(output)] = true;
      }
    }
    if (!node.outputs.empty() && updates_.contains(node.output())) {
      add_write(node, updates_.at(node.output()));
    } else if (attends_to_caches(node)) {
      add_attention(node);
    } else if (!grows(source_.symbols_of(id)) && !grows(node.defines)) {
      add_copy(node);
    }
  }

  void add_copy(Node node) {
    for (ValueId& input : node.inputs) {
      const std::optional<ValueId> copy = in_body(input);
      if (!copy) {
        return;
      }
      input = *copy;
    }
    const ValueIds originals = node.outputs;
    Types types = transformed<Types>(originals, [&](ValueId it) { return source_.type(it); });
    Graph& body = result_.body;
    const Node& copy = body.node(body.add_inferred_node(std::move(node), std::move(types)));
    for (std::size_t i = 0; i < originals.size(); ++i) {
      copies_[originals[i]] = copy.outputs[i];
      body.set_name(copy.outputs[i], source_.name(originals[i]));
    }
  }

  void add_write(const Node& node, const Update& update) {
    const auto& [name, past] = source_.inputs()[update.ports.input];
    const ValueId starts =
        update.starts != ValueId::None ? update.starts : sizes_value({source_.type(past).shape[2]});
    std::optional<ValueId> rows = in_body(update.rows);
    const std::optional<ValueId> fed_starts = from_prologue(starts);
    if (!rows || !fed_starts) {
      return;
    }
    Builder builder(result_.body, node.sources);
    for (const Node* cast : update.casts) {
      rows = Builder(result_.body, cast->sources).add(cast->op, {*rows});
    }
    Type type = builder.type(*rows);
    const Dim count = std::exchange(type.shape[2], capacity_);
    const ValueId cache = add_feed({Feed::Kind::Input, update.ports.input}, name, std::move(type));
    written_[node.output()] = cache_outputs_[update.ports.output] =
        builder.add(CacheWrite{}, {*rows, *fed_starts, cache});
    const Dim length = source_.type(node.output()).shape[2];
    result_.caches.push_back(
        {update.ports, prologue_output(sizes_value({length, count})), prologue_output(starts)});
  }

  void add_attention(const Node& node) {
    std::vector<const Node*> passed;
    const ValueId keys = cache_behind(node.inputs[1], passed);
    const ValueId values = cache_behind(node.inputs[2], passed);
    const auto* cached = node.op.as<CachedAttention>();
    const Dims& queries = source_.type(node.inputs[0]).shape;
    if (!written_.contains(keys) || !written_.contains(values) ||
        source_.type(keys).shape[1] != source_.type(values).shape[1] ||
        result_.body.type(written_[keys]).dtype != result_.body.type(written_[values]).dtype) {
      return;
    }
    const ValueId ends = cached != nullptr ? node.input(CachedAttention::ends_input)
                                           : sizes_value({source_.type(keys).shape[2]});
    ValueIds inputs;
    for (const std::optional<ValueId> input :
         {in_body(node.inputs[0]), std::optional(written_[keys]), std::optional(written_[values]),
          mask_in_body(node.input(3), queries), mask_in_body(node.input(4), queries),
          from_prologue(ends), in_body(node.input(CachedAttention::sinks_input))}) {
      if (!input) {
        return;
      }
      inputs.push_back(*input);
    }
    Sources sources = node.sources;
    for (const Node* other : passed) {
      merge_sources(sources, other->sources);
    }
    const CachedAttention op =
        cached != nullptr ? *cached : CachedAttention{*node.op.as<Attention>()};
    const NodeId added = result_.body.add_node(op, std::move(inputs), std::move(sources));
    if (node.keep_precision) {
      result_.body.set_keep_precision(added);
    }
    if (result_.body.type(result_.body.node(added).output()) == source_.type(node.output())) {
      copies_[node.output()] = result_.body.node(added).output();
    }
  }

  /// Some of its nodes are in the body too, so it must hold none that could give another result.
  bool make_prologue() {
    Graph& prologue = result_.prologue =
        extract(source_, source_.nodes(), transformed<ValueIds>(source_.inputs(), &Port::value),
                prologue_outputs_);
    for (const Guard& guard : source_.guards()) {
      prologue.add_guard(guard);
    }
    prologue.compact();
    const auto is_read = [&](const CacheSplit::Cache& cache) {
      return !prologue.uses(prologue.inputs()[cache.ports.input].value).empty();
    };
    const auto is_impure = [&](NodeId id) {
      const Op& op = prologue.node(id).op;
      return op.traits().is_random || op.traits().is_control_flow || op.is<Custom>();
    };
    return std::ranges::none_of(result_.caches, is_read) &&
           std::ranges::none_of(prologue.nodes(), is_impure);
  }

  /// Gives the body the guards on sizes that only it reveals.
  bool add_guards() {
    const Dependencies in_source(source_);
    const Dependencies in_prologue(result_.prologue);
    const auto is_late = [&](const Dim& symbol) {
      return in_source.definer(symbol) != NodeId::None &&
             in_prologue.definer(symbol) == NodeId::None;
    };
    return std::ranges::all_of(source_.guards(), [&](const Guard& guard) {
      Dims symbols;
      guard.collect_symbols(symbols);
      if (std::ranges::none_of(symbols, is_late)) {
        return true;
      }
      result_.body.add_guard(guard);
      return !grows(symbols);
    });
  }

  /// The graph, with what the prologue needs besides.
  Graph source_;
  /// By the result of the node.
  std::map<ValueId, Update> updates_;
  std::vector<bool> follows_cache_;
  DimSet growing_;
  Dim capacity_ = Dim::size_symbol("capacity");
  std::vector<std::pair<Dims, ValueId>> size_values_;
  ValueIds prologue_outputs_;
  // From values of the source to those of the body.
  std::unordered_map<ValueId, ValueId> copies_ = {{ValueId::None, ValueId::None}};
  std::unordered_map<ValueId, ValueId> fed_;
  std::unordered_map<ValueId, ValueId> masks_;
  std::unordered_map<ValueId, ValueId> written_;
  /// By the position of the output.
  std::map<std::size_t, ValueId> cache_outputs_;
  CacheSplit result_;
};

}  // namespace

std::optional<CacheSplit> split_at_caches(const Graph& graph, std::span<const PortPair> pairs) {
  return pairs.empty() ? std::nullopt : Splitter(graph, pairs).split();
}

}  // namespace offramp::passes
