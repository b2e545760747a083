#include "backends/cuda/nvidia/library.hpp"

#include <cstdlib>
#include <vector>

#include "platform/library_search.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// Pip's copies come first. PyTorch needs its own, and would be handed whichever is already loaded.
std::vector<std::string> candidates(const std::vector<std::string>& files) {
  std::vector<std::string> paths;
  const auto add = [&](const std::vector<std::string>& more) {
    paths.insert(paths.end(), more.begin(), more.end());
  };
  for (const std::string& file : files) {
    add(python_package_files("nvidia/*/lib/" + file));
  }
  add(files);
  const char* const named = std::getenv("CUDA_HOME");
  for (const char* toolkit : {named != nullptr ? named : "/usr/local/cuda", "/usr/local/cuda"}) {
    for (const std::string& file : files) {
      add(matching_paths(fmt::format("{}/lib*/{}", toolkit, file)));
    }
  }
  return paths;
}

}  // namespace

SharedLibrary open_library(const std::vector<std::string>& files, const std::string& if_missing) {
  for (const std::string& file : files) {
    if (const std::optional<SharedLibrary> loaded = SharedLibrary::if_loaded(file)) {
      return *loaded;
    }
  }
  return {candidates(files), if_missing};
}

}  // namespace offramp::cuda
