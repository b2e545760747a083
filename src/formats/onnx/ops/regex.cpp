// The ops whose attributes are regular expressions. RE2 matches in linear time, whatever a file
// asks.

#include <re2/re2.h>

#include "formats/onnx/full_match.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ir/ops/support.hpp"

namespace offramp::onnx {
namespace {

using Pattern = std::shared_ptr<const RE2>;
using Tokens = std::vector<std::string_view>;

Pattern compile_pattern(std::string_view text, bool takes_longest) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(takes_longest);
  const auto pattern = std::make_shared<const RE2>(std::string(text), options);
  if (!pattern->ok()) {
    fail<ModelError>("'{}' is not a valid regular expression: {}", text, pattern->error());
  }
  return pattern;
}

bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

/// Where the character after the one at `position` starts.
std::size_t next_character(std::string_view text, std::size_t position) {
  ++position;
  while (position < text.size() && continues_character(text[position])) {
    ++position;
  }
  return position;
}

/// The tokens of each string along a new last axis.
struct Tokenize {
  static constexpr std::string_view name = "Tokenize";
  /// One that matches the tokens, or those that match what lies between them.
  std::vector<Pattern> patterns;
  bool matches_tokens;
  /// In characters.
  std::int64_t shortest;
  bool marks_ends;
  std::string padding;

  void fields(ir::Fields& fields) const {
    for (const Pattern& pattern : patterns) {
      fields("pattern", pattern->pattern());
    }
    fields("tokens", matches_tokens)("shortest", shortest)("mark", marks_ends)("pad", padding);
  }

  ir::Types infer(ir::Inference& inference) const {
    ir::require_dtype(inference.input(0), DType::String, "the input");
    return {{DType::String, joined(inference.input(0).shape, {Dim::unknown()})}};
  }

  void evaluate(ir::Evaluation& evaluation) const {
    const Tensor& input = evaluation.input(0);
    std::vector<Tokens> rows;
    std::int64_t width = 0;
    for (const std::string& text : input.data<std::string>()) {
      width = std::max(width, std::ssize(rows.emplace_back(tokens_of(text))));
    }
    const bool has_marks = marks_ends && width > 0;
    width += has_marks ? 2 : 0;
    const Tensor output = evaluation.allocate(DType::String, joined(input.shape(), {width}));
    auto next = output.data<std::string>().begin();
    for (Tokens& row : rows) {
      if (has_marks) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
      row.resize(width, padding);
      next = std::copy(row.begin(), row.end(), next);
    }
    evaluation.set_output(0, output);
  }

  Tokens tokens_of(std::string_view text) const {
    Tokens tokens = {text};
    for (const Pattern& pattern : patterns) {
      for (const std::string_view part : std::exchange(tokens, {})) {
        cut(part, *pattern, tokens);
      }
    }
    return tokens;
  }

  void cut(std::string_view text, const RE2& pattern, Tokens& tokens) const {
    const auto keep = [&](std::string_view token) {
      const bool is_long_enough =
          std::ssize(token) - std::ranges::count_if(token, continues_character) >= shortest;
      if (is_long_enough) {
        tokens.push_back(token);
      }
      return is_long_enough;
    };
    std::size_t start = 0;
    for (re2::StringPiece match;
         start < text.size() && pattern.Match({text.data(), text.size()}, start, text.size(),
                                              RE2::UNANCHORED, &match, 1);) {
      const std::size_t at = match.data() - text.data();
      const bool is_kept =
          keep(matches_tokens ? text.substr(at, match.size()) : text.substr(start, at - start));
      start = match.empty() || (matches_tokens && !is_kept) ? next_character(text, at)
                                                            : at + match.size();
    }
    if (!matches_tokens && start < text.size()) {
      keep(text.substr(start));
    }
  }
};

Outputs regex_full_match(Node& node) {
  const Pattern pattern = compile_pattern(node.text("pattern", ""), false);
  return node.input(0).apply(FullMatch{pattern->pattern(), [pattern](const std::string& text) {
                                         return RE2::FullMatch(text, *pattern);
                                       }});
}

Outputs tokenizer(Node& node) {
  Tokenize op{{},
              node.has("tokenexp"),
              node.integer("mincharnum"),
              node.flag("mark"),
              std::string(node.text("pad_value"))};
  node.require_at_least(op.shortest, 1, "mincharnum");
  Names sources = op.matches_tokens ? Names{node.text("tokenexp")} : node.texts("separators");
  node.require_at_least(std::ssize(sources), 1, "the number of separators");
  if (sources == Names{op.matches_tokens ? "." : ""}) {
    op.matches_tokens = true;
    sources = {"(?s)."};
  }
  for (const Name source : sources) {
    op.patterns.push_back(compile_pattern(source, true));
  }
  return node.input(0).apply(std::move(op));
}

constexpr OpEntry regex_table[] = {
    {"RegexFullMatch", regex_full_match},
    {"Tokenizer", tokenizer, microsoft_domain},
};

}  // namespace

const OpTable regex_ops = regex_table;

}  // namespace offramp::onnx
