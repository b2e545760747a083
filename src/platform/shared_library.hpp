#pragma once

#include <string>
#include <vector>

namespace offramp {

/// A vendor's library, opened at run time. It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Takes the first candidate that loads. Throws a DeviceError that begins with `if_missing`.
  SharedLibrary(const std::vector<std::string>& candidates, const std::string& if_missing);

  /// Throws a DeviceError if this version of the library lacks the function.
  void* find(const char* function) const;

 private:
  std::string path_;
  void* handle_ = nullptr;
};

}  // namespace offramp

#define OFFRAMP_QUOTED(text) #text

/// Declares a member that holds a function of the member `library`, under the name and type that it
/// has in the vendor's header. The header may turn the name into a versioned one, such as
/// cuMemAlloc_v2.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_LIBRARY_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(OFFRAMP_QUOTED(name)))
// NOLINTEND(bugprone-macro-parentheses)
