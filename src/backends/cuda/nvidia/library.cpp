#include "backends/cuda/nvidia/library.hpp"

#include <cstdlib>
#include <vector>

#include "platform/library_search.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

/// Pip's copies come first. PyTorch needs its own, and would be handed whichever is already loaded.
std::vector<std::string> candidates(const std::string& file) {
  std::vector<std::string> paths = python_package_files("nvidia/*/lib/" + file);
  paths.push_back(file);
  const char* const named = std::getenv("CUDA_HOME");
  for (const char* toolkit : {named != nullptr ? named : "/usr/local/cuda", "/usr/local/cuda"}) {
    const std::vector<std::string> more = matching_paths(fmt::format("{}/lib*/{}", toolkit, file));
    paths.insert(paths.end(), more.begin(), more.end());
  }
  return paths;
}

}  // namespace

SharedLibrary open_library(const std::string& file, const std::string& if_missing) {
  const std::optional<SharedLibrary> loaded = SharedLibrary::if_loaded(file);
  return loaded ? *loaded : SharedLibrary(candidates(file), if_missing);
}

}  // namespace offramp::cuda
