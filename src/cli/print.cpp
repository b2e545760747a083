#include "cli/print.hpp"

#include <algorithm>
#include <cstdio>

namespace offramp::cli {

void print_json(const Json& json) {
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

void print_text(std::string text) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n'; };
  std::replace_if(text.begin(), text.end(), is_control, '?');
  std::fputs(text.c_str(), stdout);
}

void print_table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size(), 0);
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (alignments[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    print_text(line.erase(line.find_last_not_of(' ') + 1) + '\n');
  }
}

Json to_json(const std::vector<NodeName>& nodes) {
  Json list = Json::array();
  for (const NodeName& node : nodes) {
    list.push_back({{"name", node.name}, {"op", node.op}});
  }
  return list;
}

}  // namespace offramp::cli
