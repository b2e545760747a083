#include "tools/cli/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "platform/file.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "tools/cli/print.hpp"

namespace offramp::cli {
namespace {

constexpr int default_top = 5;
constexpr std::size_t most_printed_rows = 8;

bool has_numbers(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return tensor.size() > 0 && (is_float(dtype) || is_integer(dtype) || dtype == DType::Bool);
}

std::string first_values(const Tensor& tensor) {
  constexpr std::int64_t shown = 5;
  const Tensor head =
      narrowed_view(tensor.reshaped({tensor.size()}), 0, 0, std::min(tensor.size(), shown));
  std::vector<std::string> parts;
  if (is_float(head.dtype())) {
    for (const double value : to_doubles(head)) {
      parts.push_back(fmt::format("{:.5g}", value));
    }
  } else if (head.dtype() != DType::Complex64 && head.dtype() != DType::Complex128) {
    const Tensor texts = cast(head, DType::String);
    parts.assign(texts.data<std::string>().begin(), texts.data<std::string>().end());
  }
  if (tensor.size() > std::ssize(parts)) {
    parts.emplace_back("...");
  }
  return join(parts, " ");
}

/// NaNs are counted, and left out of the rest.
struct Statistics {
  double least = NAN;
  double most = NAN;
  double mean = NAN;
  std::int64_t nans = 0;
};

Statistics statistics_of(const Tensor& tensor) {
  Statistics found;
  double sum = 0;
  for (const double value : to_doubles(tensor)) {
    found.least = std::fmin(found.least, value);
    found.most = std::fmax(found.most, value);
    sum += std::isnan(value) ? 0 : value;
    found.nans += std::isnan(value) ? 1 : 0;
  }
  found.mean = sum / static_cast<double>(tensor.size() - found.nans);
  return found;
}

std::string statistics_text(const Statistics& it, DType dtype) {
  const int digits = is_float(dtype) ? 5 : 15;
  const std::string range = fmt::format("from {:.{}g} to {:.{}g}, mean {:.5g}", it.least, digits,
                                        it.most, digits, it.mean);
  if (std::isnan(it.least)) {
    return "all NaN";
  }
  return it.nans > 0 ? fmt::format("{}, {} NaN", range, it.nans) : range;
}

/// The size of the last axis that is longer than 1, as some classifiers give [N, C, 1, 1].
std::int64_t class_count(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto axis = std::find_if(shape.rbegin(), shape.rend(), [](auto size) { return size != 1; });
  return axis == shape.rend() ? 1 : *axis;
}

/// For each row, its largest values. NaN counts as the smallest.
Json top_classes(const Tensor& tensor, int count, const std::vector<std::string>& labels) {
  const std::vector<double> values = to_doubles(tensor);
  std::vector<std::size_t> order(class_count(tensor));
  const auto end = order.begin() + std::min<std::int64_t>(count, std::ssize(order));
  Json rows = Json::array();
  for (std::size_t start = 0; start < values.size(); start += order.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, end, {}, [&](std::size_t i) {
      return std::pair(std::fmin(-values[start + i], HUGE_VAL), i);
    });
    Json& row = rows.emplace_back(Json::array());
    for (auto i = order.begin(); i != end; ++i) {
      row.push_back({{"index", *i}, {"value", values[start + *i]}});
      if (!labels.empty()) {
        row.back()["label"] = labels[*i];
      }
    }
  }
  return rows;
}

std::string top_text(const std::string& name, const Json& rows) {
  std::string text;
  for (std::size_t i = 0; i < std::min(rows.size(), most_printed_rows); ++i) {
    std::vector<Row> table;
    for (const Json& entry : rows[i]) {
      table.push_back({fmt::format("  {:.5g}", entry["value"].get<double>()), entry["index"].dump(),
                       entry.value("label", "")});
    }
    text +=
        fmt::format("\nThe largest of {}{}\n{}", name,
                    rows.size() > 1 ? fmt::format(", row {}", i) : "", format_table(table, "rrl"));
  }
  if (rows.size() > most_printed_rows) {
    text += fmt::format("\n--json gives all {} rows of {}.\n", rows.size(), name);
  }
  return text;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  if (path.empty()) {
    return {};
  }
  try {
    std::string text = read_whole_file(path);
    if (text.find('\0') != std::string::npos) {
      throw InputError("expected UTF-8 text, found UTF-16 or binary data; save the file as UTF-8");
    }
    text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
    const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
    std::vector<std::string> labels;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line, line_end);) {
      labels.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
    }
    if (labels.empty()) {
      throw InputError("expected a label on each line, found an empty file");
    }
    return labels;
  } catch (...) {
    rethrow_with_context(path);
  }
}

void print_summary(const Request& request, const io::Archive& outputs,
                   const std::vector<std::string>& labels) {
  const int top = request.top > 0 || labels.empty() ? request.top : default_top;
  Json list = Json::array();
  std::vector<Row> rows;
  std::string tops;
  std::vector<std::string> class_counts;
  for (const auto& [name, tensor] : outputs) {
    Json entry = {{"name", name}, {"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}};
    rows.push_back({name, fmt::format("{}{}", tensor.dtype(), bracketed(tensor.shape())),
                    first_values(tensor), ""});
    if (has_numbers(tensor)) {
      const Statistics found = statistics_of(tensor);
      rows.back().back() = statistics_text(found, tensor.dtype());
      entry.update(
          {{"min", found.least}, {"max", found.most}, {"mean", found.mean}, {"nans", found.nans}});
      class_counts.push_back(fmt::format("'{}' has {}", name, class_count(tensor)));
      if (top > 0 && (labels.empty() || class_count(tensor) == std::ssize(labels))) {
        entry["top"] = top_classes(tensor, top, labels);
        tops += top_text(name, entry["top"]);
      }
    }
    list.push_back(std::move(entry));
  }
  if (!labels.empty() && tops.empty()) {
    fail<InputError>("{}: it has {} labels, but no output has as many classes: {}",
                     request.labels_file, labels.size(), join(class_counts));
  }
  if (request.json) {
    print_json({{"outputs", list}});
  } else {
    print_text(format_table(rows, "llll") + tops);
  }
}

}  // namespace offramp::cli
