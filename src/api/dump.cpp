#include "api/dump.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "formats/onnx/write/export.hpp"
#include "formats/onnx/write/write.hpp"
#include "offramp/error.hpp"
#include "platform/draft_file.hpp"
#include "support/format.hpp"
#include "support/log.hpp"

namespace offramp {
namespace {

/// Replaces no file, because an earlier dump may be the very model that is being loaded.
std::string unused_dump_name(const std::filesystem::path& folder, std::string_view label) {
  static std::atomic<int> count = 0;
  std::error_code reported_by_the_write;
  for (;;) {
    std::string name = fmt::format("{:03}-{}", count++, label);
    std::ranges::replace(name, ':', '-');
    if (!std::filesystem::exists(folder / (name + ".txt"), reported_by_the_write) &&
        !std::filesystem::exists(folder / (name + ".onnx"), reported_by_the_write)) {
      return name;
    }
  }
}

void dump(const std::filesystem::path& folder, std::string_view label, const ir::Graph& graph) {
  const std::string name = unused_dump_name(folder, label);
  const std::string stem = (folder / name).string();
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(folder, reported_by_the_write);
  DraftFile text(stem + ".txt");
  text.append(to_string(graph));
  text.commit();
  try {
    onnx::write_model(onnx::export_graph(graph), stem + ".onnx");
  } catch (const UnsupportedError& error) {
    log(LogLevel::Info, fmt::format("{} is saved as text only: {}", name, error.what()));
  }
}

}  // namespace

std::function<void(std::string_view, const ir::Graph&)> graph_dumper() {
  const char* setting = std::getenv("OFFRAMP_DUMP");
  if (setting == nullptr || *setting == '\0') {
    return nullptr;
  }
  return [folder = std::filesystem::path(setting)](std::string_view label, const ir::Graph& graph) {
    dump(folder, label, graph);
  };
}

}  // namespace offramp
