#pragma once

#include <string>

namespace offramp::cuda {

/// One of NVIDIA's shared libraries. It stays loaded until the process ends.
class Library {
 public:
  /// Takes the copy that the process already has; or else one from NVIDIA's pip packages, the
  /// system, or the toolkit. Throws a DeviceError that begins with `if_missing`.
  Library(std::string file, const std::string& if_missing);

  /// Throws a DeviceError if the library is too old to have the function.
  void* find(const char* function) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace offramp::cuda

#define OFFRAMP_CUDA_STRING(text) #text

/// Declares a member that holds a function of the member `library`, under the name and type that it
/// has in NVIDIA's header. The header may turn the name into a versioned one, such as
/// cuMemAlloc_v2.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_CUDA_FUNCTION(name) \
  decltype(&::name) name =          \
      reinterpret_cast<decltype(&::name)>(library.find(OFFRAMP_CUDA_STRING(name)))
// NOLINTEND(bugprone-macro-parentheses)
