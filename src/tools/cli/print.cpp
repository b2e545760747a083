#include "tools/cli/print.hpp"

#include <algorithm>
#include <cstdio>

namespace offramp::cli {

void print_json(const Json& json) {
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

void print_text(std::string text) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n'; };
  std::ranges::replace_if(text, is_control, '?');
  std::fputs(text.c_str(), stdout);
}

}  // namespace offramp::cli
