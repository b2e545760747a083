#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace offramp {

/// A file that takes the place of `path` only once it is whole. Until `commit`, whatever is at
/// `path` stays as it is. A link is followed, and a pipe or a device is written directly.
///
/// Every failure is an Error that names the path and the cause.
class DraftFile {
 public:
  enum class Kind : std::uint8_t {
    Lasting,
    /// Only its owner may read it, and `commit` does not wait for the disk.
    Cached,
  };
  /// Of the drafts that a crash leaves behind.
  static constexpr std::string_view extension = ".draft";

  explicit DraftFile(const std::filesystem::path& path, Kind kind = Kind::Lasting);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  /// Removes a draft that was not committed.
  ~DraftFile();

  void append(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  Kind kind_;
  std::filesystem::path target_;
  /// Empty when writing directly, and once committed.
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

}  // namespace offramp
