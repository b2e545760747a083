// Vocabularies, maps and trees, mostly as ops of the ai.onnx.ml domain.

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/onnx/write/node_writer.hpp"
#include "ir/evaluation.hpp"
#include "ir/ops/forest.hpp"
#include "ir/ops/lookup.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::ReduceKind;

Name add_ml(const NodeWriter& w, Name op_type, Name input, Attributes attributes,
            std::int64_t since = 2) {
  constexpr Name domain = "ai.onnx.ml";
  std::int64_t& version = w.out.session().model.opsets[domain];
  version = std::max(version, since);
  return w.out.add_multi(op_type, {input}, std::move(attributes), 1, domain).front();
}

/// Strings under the first name, integers under the second.
Attribute key_list(const NodeWriter& w, const Tensor& keys, Name for_strings, Name for_integers) {
  if (keys.dtype() != DType::String) {
    return integers_attribute(for_integers, to_ints(keys));
  }
  Names texts;
  const Tensor dense = keys.contiguous();
  for (const std::string& key : dense.data<std::string>()) {
    texts.push_back(w.keep(key));
  }
  return texts_attribute(for_strings, std::move(texts));
}

Results find(const NodeWriter& w, const ir::Find& op) {
  if (op.keys.size() == 0) {
    return w.filled(w.shape(), 0, DType::Int64);
  }
  // Readers disagree on which of two equal keys counts, so both give the first position.
  const Shape firsts = to_ints(ir::evaluate(op, {op.keys}).front().tensor());
  Attributes attributes = {integers_attribute("values_int64s", firsts),
                           integer_attribute("default_int64", op.keys.size())};
  if (is_float(w.dtype())) {
    attributes.push_back(tensor_attribute("keys_tensor", cast(op.keys, DType::Float64)));
    return add_ml(w, "LabelEncoder", w.input(0, DType::Float64), std::move(attributes), 4);
  }
  attributes.push_back(key_list(w, op.keys, "keys_strings", "keys_int64s"));
  return add_ml(w, "LabelEncoder",
                w.dtype() == DType::String ? w.input(0) : w.input(0, DType::Int64),
                std::move(attributes));
}

Results count_ngrams(const NodeWriter& w, const ir::CountNgrams& op) {
  Shape pool;
  Shape starts;
  Shape columns;
  for (std::int64_t length = 1; length <= op.longest && columns.size() < op.columns.size();
       ++length) {
    starts.push_back(std::ssize(pool));
    for (const auto& [ngram, column] : op.columns) {
      if (std::ssize(ngram) == length) {
        pool.insert(pool.end(), ngram.begin(), ngram.end());
        columns.push_back(column);
      }
    }
  }
  if (columns.empty()) {
    return w.filled(w.result_shape(), 0, DType::Float32);
  }
  const Name counts = w.out.add(
      "TfIdfVectorizer", w.inputs(),
      {text_attribute("mode", "TF"), integer_attribute("min_gram_length", 1),
       integer_attribute("max_gram_length", std::ssize(starts)),
       integer_attribute("max_skip_count", op.max_skip), integers_attribute("pool_int64s", pool),
       integers_attribute("ngram_counts", starts), integers_attribute("ngram_indexes", columns)});
  const std::int64_t missing = op.width - 1 - *std::ranges::max_element(columns);
  return missing == 0 ? counts : w.out.add("Pad", {counts, w.out.integers({0, 0, 0, missing})});
}

Results zip_map(const NodeWriter& w, const ir::ZipMap& op) {
  return add_ml(w, "ZipMap", w.input(0, DType::Float32),
                {key_list(w, op.keys, "classlabels_strings", "classlabels_int64s")});
}

/// ONNX cannot list the keys of a map. But keys that are only looked up in a vocabulary may as well
/// be that vocabulary, with zero for each value that is missing.
Results map_entries(const NodeWriter& w, const ir::MapEntries& op) {
  const auto flat = [&](Name row) { return w.out.add("Reshape", {row, w.out.integers({-1})}); };
  const std::vector<ir::NodeId>& readers = w.graph.uses(w.node.output());
  if (readers.empty()) {
    const Name to = op.value_dtype == DType::String  ? "TO_STRING"
                    : op.value_dtype == DType::Int64 ? "TO_INT64"
                                                     : "TO_FLOAT";
    return Names{{}, flat(add_ml(w, "CastMap", w.input(0), {text_attribute("cast_to", to)}))};
  }
  const auto* lookup = w.graph.node(readers.front()).op.as<ir::Find>();
  if (readers.size() > 1 || lookup == nullptr) {
    fail<UnsupportedError>("ONNX cannot list the keys of a map");
  }
  const Attribute vocabulary = key_list(w, lookup->keys, "string_vocabulary", "int64_vocabulary");
  return Names{w.out.constant(lookup->keys),
               flat(add_ml(w, "DictVectorizer", w.input(0), {vocabulary}))};
}

/// The lists of TreeEnsemble. Its leaves vote for one target, so a tree is listed once for each of
/// those that it votes for.
class TreeLists {
 public:
  /// `abstention` is the weight of a leaf that has no vote for a target.
  TreeLists(const ir::Forest& forest, double abstention)
      : forest_(forest), abstention_(abstention) {
    for (const std::int64_t root : forest.roots) {
      const std::vector<std::int64_t> reached = reached_from(root);
      std::set<std::int64_t> targets;
      for (const std::int64_t position : reached) {
        for (const ir::Vote& vote : forest.nodes[position].votes) {
          targets.insert(vote.target);
        }
      }
      for (const std::int64_t target : targets) {
        add_tree(reached, target);
      }
    }
  }

  Attributes attributes() const {
    const auto doubles = [](Name name, const std::vector<double>& values) {
      return tensor_attribute(name, Tensor::of({std::ssize(values)}, values));
    };
    Attributes all = {tensor_attribute("nodes_modes", Tensor::of({std::ssize(modes_)}, modes_)),
                      doubles("nodes_splits", splits_), doubles("leaf_weights", weights_)};
    for (const auto& [name, values] : lists_) {
      all.push_back(integers_attribute(name, values));
    }
    if (!members_.empty()) {
      all.push_back(doubles("membership_values", members_));
    }
    return all;
  }

 private:
  /// The root comes first.
  std::vector<std::int64_t> reached_from(std::int64_t root) const {
    std::vector<std::int64_t> reached = {root};
    std::set<std::int64_t> seen = {root};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      const ir::TreeNode& node = forest_.nodes[reached[next]];
      for (const std::int64_t child : {node.if_true, node.if_false}) {
        if (node.test != ir::TreeTest::Leaf && seen.insert(child).second) {
          reached.push_back(child);
        }
      }
    }
    return reached;
  }

  std::int64_t add_leaf(const ir::TreeNode& leaf, std::int64_t target) {
    double weight = abstention_;
    for (const ir::Vote& vote : leaf.votes) {
      if (vote.target == target) {
        weight = forest_.aggregate == ReduceKind::Min   ? std::min(weight, vote.weight)
                 : forest_.aggregate == ReduceKind::Max ? std::max(weight, vote.weight)
                                                        : weight + vote.weight;
      }
    }
    lists_["leaf_targetids"].push_back(target);
    weights_.push_back(weight);
    return std::ssize(weights_) - 1;
  }

  void add_tree(const std::vector<std::int64_t>& reached, std::int64_t target) {
    const auto is_leaf = [&](std::int64_t at) {
      return forest_.nodes[at].test == ir::TreeTest::Leaf;
    };
    lists_["tree_roots"].push_back(std::ssize(modes_));
    std::map<std::int64_t, std::int64_t> places;
    std::int64_t next_branch = std::ssize(modes_);
    for (const std::int64_t at : reached) {
      places[at] = is_leaf(at) ? add_leaf(forest_.nodes[at], target) : next_branch++;
    }
    const auto add_branch = [&](const ir::TreeNode& node) {
      modes_.push_back(static_cast<std::uint8_t>(node.test));
      splits_.push_back(node.threshold);
      lists_["nodes_featureids"].push_back(node.feature);
      lists_["nodes_missing_value_tracks_true"].push_back(node.missing_is_true ? 1 : 0);
      lists_["nodes_truenodeids"].push_back(places[node.if_true]);
      lists_["nodes_trueleafs"].push_back(is_leaf(node.if_true) ? 1 : 0);
      lists_["nodes_falsenodeids"].push_back(places[node.if_false]);
      lists_["nodes_falseleafs"].push_back(is_leaf(node.if_false) ? 1 : 0);
      if (node.test == ir::TreeTest::Member) {
        members_.insert(members_.end(), node.members.begin(), node.members.end());
        members_.push_back(NAN);
      }
    };
    if (is_leaf(reached.front())) {
      add_branch({.test = ir::TreeTest::Less, .if_true = reached[0], .if_false = reached[0]});
    }
    for (const std::int64_t at : reached) {
      if (!is_leaf(at)) {
        add_branch(forest_.nodes[at]);
      }
    }
  }

  const ir::Forest& forest_;
  double abstention_;
  std::map<Name, Shape> lists_;
  std::vector<std::uint8_t> modes_;
  std::vector<double> splits_;
  std::vector<double> weights_;
  std::vector<double> members_;
};

Results forest(const NodeWriter& w, const ir::Forest& op) {
  const bool is_min = op.aggregate == ReduceKind::Min;
  const bool is_max = op.aggregate == ReduceKind::Max;
  const double abstention = is_min ? HUGE_VAL : is_max ? -HUGE_VAL : 0;
  Attributes attributes = TreeLists(op, abstention).attributes();
  attributes.push_back(integer_attribute("n_targets", op.targets));
  attributes.push_back(integer_attribute("aggregate_function", is_min ? 2 : is_max ? 3 : 1));
  const Name scores = add_ml(w, "TreeEnsemble", w.input(0, DType::Float64), attributes, 5);
  const auto number = [&](double value) { return w.scalar(value, DType::Float64); };
  if (is_min || is_max) {
    return w.out.add("Where",
                     {w.out.add("Equal", {scores, number(abstention)}), number(0), scores});
  }
  return op.aggregate == ReduceKind::Mean
             ? w.out.add("Div", {scores, number(static_cast<double>(op.roots.size()))})
             : scores;
}

constexpr OpWriter ml_table[] = {
    writer_for<ir::CountNgrams, count_ngrams>(),
    writer_for<ir::Find, find>(),
    writer_for<ir::Forest, forest>(),
    writer_for<ir::MapEntries, map_entries>(),
    writer_for<ir::ZipMap, zip_map>(),
};

}  // namespace

const OpWriters ml_writers = ml_table;

}  // namespace offramp::onnx
