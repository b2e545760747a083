
#include "offramp/custom_op.hpp"
#include "platform/shared_library.hpp"
#include "support/fail.hpp"

namespace offramp {

std::vector<CustomOp> load_ops(const std::string& path) {
  // Without a slash, the loader would search the system's folders and not the current one.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  std::string error;
  const auto library = SharedLibrary::try_open(file, SharedLibrary::Binding::Now, error);
  if (!library) {
    fail<InputError>("the library of ops does not load: {}", error);
  }
  const auto list =
      reinterpret_cast<void (*)(std::vector<CustomOp>&)>(library->try_find("offramp_list_ops_v1"));
  if (list == nullptr) {
    fail<InputError>("{} is no library of ops: it has no OFFRAMP_OP_LIBRARY", path);
  }
  std::vector<CustomOp> ops;
  list(ops);
  return ops;
}

}  // namespace offramp
