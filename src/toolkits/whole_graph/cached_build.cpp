#include "toolkits/whole_graph/cached_build.hpp"

#include "support/format.hpp"
#include "support/log.hpp"

namespace offramp::whole_graph {

std::unique_ptr<Compiled> load_or_compile(
    const device::DiskCache& cache, const std::string& key,
    const std::function<std::string()>& compile,
    const std::function<std::unique_ptr<Compiled>(std::string)>& load) {
  if (std::optional<std::string> known = cache.load(key)) {
    try {
      return load(std::move(*known));
    } catch (const DeviceError& error) {
      log(LogLevel::Info, fmt::format("a cached model is compiled again: {}", error.what()));
    }
  }
  std::string bytes = compile();
  cache.store(key, bytes);
  try {
    return load(std::move(bytes));
  } catch (const DeviceError& error) {
    throw device::CompileError(error.what());
  }
}

}  // namespace offramp::whole_graph
