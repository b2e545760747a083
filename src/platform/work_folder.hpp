#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "offramp/error.hpp"

namespace offramp {

class WorkFolderError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A private temporary folder, for tools that only read and write files. It goes, with all that it
/// holds, when this does. Failures are WorkFolderErrors.
class WorkFolder {
 public:
  WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  const std::filesystem::path& path() const { return path_; }
  void write(const std::string& name, std::string_view bytes) const;
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace offramp
