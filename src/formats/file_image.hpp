#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "platform/input_file.hpp"
#include "platform/pages.hpp"
#include "tensor/buffer.hpp"

namespace offramp::formats {

/// A private copy of a file, of which only the pages that are asked for are read or take memory.
/// The parser asks for all but the weights; `address` asks for everything. Throws a ModelError if
/// it cannot read them.
class FileImage final : public Buffer {
 public:
  explicit FileImage(std::shared_ptr<const InputFile> file);

  const std::shared_ptr<const InputFile>& file() const { return file_; }
  /// Where the whole file goes. What has not been read is zero.
  std::string_view unread() const { return {start(), size()}; }
  /// Reads a part of `unread()`, and returns it. `InputFile::require_unchanged` vouches for it.
  std::string_view read(std::string_view part) const;

  bool is_owned() const override { return false; }

 private:
  void* fetch() const override;
  char* start() const { return static_cast<char*>(pages_.get()); }

  std::shared_ptr<const InputFile> file_;
  Pages pages_;
  mutable std::mutex mutex_;
  mutable std::vector<bool> has_page_;
};

}  // namespace offramp::formats
