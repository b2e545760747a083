#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace offramp {

/// A library that is opened at run time, with local symbols. It stays loaded until the process
/// ends, because drivers and exceptions in flight may hold on to its code.
class SharedLibrary {
 public:
  /// Whether a library with a missing symbol fails to open, or fails only if that is called.
  enum class Binding : std::uint8_t { Now, Lazy };

  /// Takes the first candidate that loads. Throws a DeviceError that begins with `if_missing`.
  SharedLibrary(const std::vector<std::string>& candidates, const std::string& if_missing);

  /// If it does not load, gives none and stores the system's reason in `error`.
  static std::optional<SharedLibrary> try_open(const std::string& path, Binding binding,
                                               std::string& error);
  /// None unless the process has loaded it already.
  static std::optional<SharedLibrary> if_loaded(const std::string& name);

  /// Throws a DeviceError if this version of the library lacks the function.
  void* find(const char* function) const;
  /// Null if the library lacks the function.
  void* try_find(const char* function) const;

 private:
  SharedLibrary(std::string path, void* handle) : path_(std::move(path)), handle_(handle) {}

  std::string path_;
  void* handle_ = nullptr;
};

/// The library or program that holds this code, with links resolved; empty if that is unknown.
std::filesystem::path file_of_code(const void* address);

}  // namespace offramp

#define OFFRAMP_QUOTED(text) #text

/// Declares a member that holds a function of the member `library`, under the name and type that it
/// has in the vendor's header. The header may turn the name into a versioned one, such as
/// cuMemAlloc_v2.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name.
#define OFFRAMP_LIBRARY_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(OFFRAMP_QUOTED(name)))
// NOLINTEND(bugprone-macro-parentheses)
