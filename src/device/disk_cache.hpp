#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace offramp::device {

/// Keeps what is slow to make, such as compiled code, for later processes.
///
/// Entries live under OFFRAMP_CACHE_DIR, or else `offramp` in the user's cache folder; an empty
/// OFFRAMP_CACHE_DIR turns caching off. Any number of threads and processes may share them. A cache
/// that cannot be read or written only costs time, so nothing here throws for that.
class DiskCache {
 public:
  /// `section` is the name of a folder of its own, such as "cuda-kernels". Once that holds about
  /// `most_bytes`, the entries that were used longest ago go.
  explicit DiskCache(std::string_view section, std::uint64_t most_bytes = std::uint64_t{4} << 30);

  bool is_enabled() const { return !folder_.empty(); }

  /// `key` must hold everything that the data depend on, except Offramp's own build.
  /// A damaged entry is as good as none.
  std::optional<std::string> load(std::string_view key) const;
  /// Readers see either the whole entry or none of it.
  void store(std::string_view key, std::string_view data) const;

 private:
  /// Empty if caching is off.
  std::string folder_;
  std::uint64_t most_bytes_;
};

}  // namespace offramp::device
