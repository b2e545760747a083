#pragma once

#include <filesystem>
#include <string_view>

namespace offramp {

/// A file that takes the place of `path` only once it is whole. Until `commit`, whatever is at
/// `path` stays as it is. A link is followed, and a pipe or a device is written directly.
///
/// Every failure is an Error that names the path and the cause.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  /// Removes a draft that was not committed.
  ~DraftFile();

  void append(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path target_;
  /// Empty when writing directly, and once committed.
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

}  // namespace offramp
