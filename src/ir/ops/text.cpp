#include "ir/ops/text.hpp"

#include <algorithm>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "ir/ops/support.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

const Type& string_input(const Inference& inference, int i) {
  require_dtype(inference.input(i), DType::String, "the input");
  return inference.input(i);
}

std::vector<std::string_view> split(std::string_view text, const StringSplit& op) {
  constexpr std::string_view white_space = " \t\n\v\f\r";
  const bool on_space = op.delimiter.empty();
  std::vector<std::string_view> parts;
  while (true) {
    if (on_space) {
      text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
      if (text.empty()) {
        return parts;
      }
    }
    const std::size_t end = on_space ? text.find_first_of(white_space) : text.find(op.delimiter);
    if (end == std::string_view::npos || std::ssize(parts) == op.max_splits) {
      parts.push_back(text);
      return parts;
    }
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + op.delimiter.size());
  }
}

/// Makes this thread's character functions speak UTF-8 while it lives.
class Utf8Locale {
 public:
  Utf8Locale() {
    static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

/// Bytes that are not valid UTF-8 pass unchanged.
std::string with_case(std::string_view text, bool upper) {
  std::string result;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (length == 0 || length > text.size()) {
      result += text.front();
      text.remove_prefix(1);
      continue;
    }
    const std::wint_t changed = upper ? std::towupper(character) : std::towlower(character);
    char bytes[MB_LEN_MAX];
    const std::size_t written = std::wcrtomb(bytes, static_cast<wchar_t>(changed), &state);
    result += written <= MB_LEN_MAX ? std::string_view(bytes, written) : text.substr(0, length);
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace

Types StringConcat::infer(Inference& inference) const {
  return {{DType::String, inference.broadcast(string_input(inference, 0).shape,
                                              string_input(inference, 1).shape)}};
}

void StringConcat::evaluate(Evaluation& evaluation) const {
  const Shape shape = evaluation.output_shape();
  const Tensor result = broadcast_view(strided_input(evaluation, 0), shape).clone();
  const Tensor endings = broadcast_view(strided_input(evaluation, 1), shape).contiguous();
  auto ending = endings.data<std::string>().begin();
  for (std::string& text : result.data<std::string>()) {
    text += *ending++;
  }
  evaluation.set_output(0, result);
}

Types StringSplit::infer(Inference& inference) const {
  Type parts = string_input(inference, 0);
  const Type counts{DType::Int64, parts.shape};
  parts.shape.push_back(Dim::unknown());
  return {parts, counts};
}

void StringSplit::evaluate(Evaluation& evaluation) const {
  const Tensor& input = evaluation.input(0);
  std::vector<std::vector<std::string_view>> rows;
  const auto counts = transformed<std::vector<std::int64_t>>(
      input.data<std::string>(),
      [&](const std::string& text) { return std::ssize(rows.emplace_back(split(text, *this))); });
  Shape shape = input.shape();
  shape.push_back(counts.empty() ? 0 : *std::ranges::max_element(counts));
  const Tensor parts = evaluation.allocate(DType::String, shape);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    std::copy(rows[i].begin(), rows[i].end(),
              parts.data<std::string>().begin() + (i * shape.back()));
  }
  evaluation.set_output(0, parts);
  evaluation.set_output(1, std::span<const std::int64_t>(counts));
}

Types ChangeCase::infer(Inference& inference) const {
  return {string_input(inference, 0)};
}

void ChangeCase::evaluate(Evaluation& evaluation) const {
  const Utf8Locale locale;
  const Tensor result = strided_input(evaluation, 0).clone();
  for (std::string& text : result.data<std::string>()) {
    text = with_case(text, upper);
  }
  evaluation.set_output(0, result);
}

}  // namespace offramp::ir
