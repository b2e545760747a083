#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

namespace offramp {

/// A regular file of a model, which others may change at any time. It is read and never mapped,
/// because a mapping shows each change and answers a cut with SIGBUS. Thread-safe. Every failure is
/// a ModelError.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// When it was opened.
  std::size_t size() const { return static_cast<std::size_t>(opened_.st_size); }

  /// Gives whatever is there now.
  void read(std::size_t offset, std::size_t bytes, void* to) const;
  /// Vouches for all that has been read: throws if the file was written to since it was opened.
  void require_unchanged() const;
  [[noreturn]] void fail_as_changed() const;

  /// The whole file, unchanged.
  std::string contents() const;

  /// Copies the file to a nameless one in $TMPDIR or /var/tmp, and reads that from now on. Does
  /// nothing if that cannot be done, or would take over half of the free space.
  void try_to_make_private() const;
  bool is_private() const { return is_private_; }

 private:
  class Descriptor;

  std::filesystem::path path_;
  struct stat opened_{};
  /// -1 if the file is opened anew for each use.
  int held_ = -1;
  mutable std::mutex copy_mutex_;
  mutable std::atomic<bool> is_private_ = false;
};

/// The file that the model at `model` means by the relative path `location`, with all links
/// resolved; none if there is no such file. It may lie beside the model or, if that is a link,
/// beside its target. Throws a ModelError if links lead out of both of those folders.
std::optional<std::filesystem::path> find_beside_model(const std::filesystem::path& model,
                                                       const std::filesystem::path& location);

}  // namespace offramp
