#include <gtest/gtest.h>

#include <fstream>
#include <set>

#include "formats/onnx/ops/catalogue.hpp"

namespace offramp::onnx {
namespace {

TEST(OpPage, NamesEveryOp) {
  std::ifstream page(OFFRAMP_OP_PAGE);
  std::set<std::string, std::less<>> words;
  for (std::string word; page >> word;) {
    const std::size_t start = word.rfind('.') + 1;
    words.insert(word.substr(start, word.find(',') - start));
  }
  for (const auto& [domain, op] : supported_ops()) {
    EXPECT_TRUE(words.contains(op)) << "docs/ops.md lacks " << op << "; run ./dev ops";
  }
}

}  // namespace
}  // namespace offramp::onnx
