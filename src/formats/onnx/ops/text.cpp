#include "ir/ops/text.hpp"

#include <algorithm>

#include "formats/onnx/ops/table.hpp"
#include "ir/evaluation.hpp"
#include "ir/ops/lookup.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/search.hpp"
#include "support/checked.hpp"
#include "tensor/convert.hpp"

namespace offramp::onnx {
namespace {

Outputs string_concat(Node& node) {
  return node.input(0).apply(ir::StringConcat{}, {node.input(1)});
}

Outputs string_split(Node& node) {
  return node.input(0).apply_multi(
      ir::StringSplit{std::string(node.text("delimiter", "")), node.integer("maxsplit", -1)});
}

/// If no word is left, one empty string is.
Wire without_stop_words(Node& node, Wire words) {
  Tensor stops = node.list("stopwords");
  Wire compared = words.flatten();
  if (!node.flag("is_case_sensitive")) {
    stops = ir::evaluate(ir::ChangeCase{false}, {stops}).front().tensor();
    compared = compared.apply(ir::ChangeCase{false});
  }
  const Wire found = compared.apply(ir::Find(stops));
  const Wire places = equal(found, found.scalar_of(stops.size())).apply(ir::NonZero{}).squeeze(0);
  const Wire kept = words.flatten().gather(0, places);
  const Wire padded = kept.apply(ir::Pad{ir::PadMode::Constant, {0}, {max(1 - kept.size(0), 0)}});
  return words.rank() == 2 ? padded.unsqueeze(0) : padded;
}

Outputs string_normalizer(Node& node) {
  // Of the languages whose rules of case are not Unicode's usual ones, none is known here.
  const Name locale = node.text("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az") || locale.starts_with("lt")) {
    fail<UnsupportedError>("the locale '{}' is not supported", locale);
  }
  node.ignore({"is_case_sensitive"});  // It counts only with stop words.
  const Wire words =
      node.texts("stopwords").empty() ? node.input(0) : without_stop_words(node, node.input(0));
  const auto upper = node.choice<std::optional<bool>>(
      "case_change_action", {{"NONE", std::nullopt}, {"LOWER", false}, {"UPPER", true}});
  return upper ? words.apply(ir::ChangeCase{*upper}) : words;
}

/// The pool lists all 1-grams, then all 2-grams, and so on. `tokens` numbers its entries.
ir::CountNgrams ngram_counter(const Node& node, const Ints& tokens) {
  const Ints columns = node.integers("ngram_indexes");
  Ints starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(tokens));
  if (columns.empty() || starts.front() < 0 || !std::ranges::is_sorted(starts)) {
    fail<ModelError>("ngram_counts and ngram_indexes do not describe the pool");
  }
  ir::CountNgrams op{{},
                     checked_add(*std::ranges::max_element(columns), 1),
                     node.integer("max_gram_length"),
                     node.integer("max_skip_count")};
  const std::int64_t shortest = node.integer("min_gram_length");
  auto column = columns.begin();
  for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
    for (std::int64_t i = starts[n - 1]; i + n <= starts[n] && column != columns.end(); i += n) {
      if (n >= shortest) {
        op.columns[{tokens.begin() + i, tokens.begin() + i + n}] = *column;
      }
      ++column;
    }
  }
  return op;
}

Outputs tf_idf_vectorizer(Node& node) {
  const Wire x = node.input(0);
  const Tensor pool = node.list(node.has("pool_strings") ? "pool_strings" : "pool_int64s");
  const ir::Op find = ir::Find(pool);
  const Wire rows = (x.rank() == 1 ? x.unsqueeze(0) : x).cast(pool.dtype()).apply(find);
  Wire y = rows.apply(ngram_counter(node, to_ints(ir::evaluate(find, {pool}).front().tensor())));
  const Name mode = node.text("mode");
  if (mode != "TF" && mode != "IDF" && mode != "TFIDF") {
    fail<ModelError>("'{}' is not a valid mode", mode);
  }
  node.ignore({"weights"});  // They do not count under TF.
  if (mode == "IDF") {
    y = y.apply(BinaryKind::Min, 1.0);
  }
  if (mode != "TF" && node.has("weights")) {
    y = y * node.wire(node.list("weights"));
  }
  return x.rank() == 1 ? y.squeeze(0) : y;
}

constexpr OpEntry text_table[] = {
    {"StringConcat", string_concat},
    {"StringNormalizer", string_normalizer},
    {"StringSplit", string_split},
    {"TfIdfVectorizer", tf_idf_vectorizer},
};

}  // namespace

const OpTable text_ops = text_table;

}  // namespace offramp::onnx
