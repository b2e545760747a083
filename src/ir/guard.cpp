#include "ir/guard.hpp"

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {

void Guard::collect_symbols(Dims& symbols) const {
  found.collect_symbols(symbols);
  expected.collect_symbols(symbols);
}

bool Guard::holds(std::int64_t found_value, std::int64_t expected_value) const {
  switch (relation) {
    case Relation::Equal: return found_value == expected_value;
    case Relation::AtLeast: return found_value >= expected_value;
    default: return found_value == expected_value || found_value == 1 || expected_value == 1;
  }
}

std::string Guard::complaint(const std::string& found_text,
                             const std::string& expected_text) const {
  return fmt::format("{}: expected {}{}{}, found {}", subject,
                     relation == Relation::AtLeast ? "at least " : "", expected_text,
                     relation == Relation::Broadcastable ? " or 1" : "", found_text);
}

void Guard::check(const Bindings& bindings) const {
  const std::int64_t found_value = bindings(found);
  const std::int64_t expected_value = bindings(expected);
  if (holds(found_value, expected_value)) {
    return;
  }
  Dims symbols;
  collect_symbols(symbols);
  const auto causes = transformed<std::vector<std::string>>(
      symbols, [&](const Dim& symbol) { return fmt::format("{} = {}", symbol, bindings(symbol)); });
  fail<InputError>("{} (with {})",
                   complaint(std::to_string(found_value), std::to_string(expected_value)),
                   join(causes));
}

}  // namespace offramp::ir
