#include "platform/work_folder.hpp"

#include <cerrno>
#include <cstdlib>

#include "platform/draft_file.hpp"
#include "platform/file.hpp"
#include "support/fail.hpp"

namespace offramp {

WorkFolder::WorkFolder() {
  const char* root = secure_getenv("TMPDIR");
  std::string name =
      fmt::format("{}/offramp-XXXXXX", root != nullptr && *root != 0 ? root : "/tmp");
  if (mkdtemp(name.data()) == nullptr) {
    const std::string cause = std::generic_category().message(errno);
    fail<WorkFolderError>("cannot make the folder '{}': {}", name, cause);
  }
  path_ = std::filesystem::absolute(name);
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void WorkFolder::write(const std::string& name, std::string_view bytes) const {
  try {
    DraftFile file(path_ / name, DraftFile::Kind::Cached);
    file.append(bytes);
    file.commit();
  } catch (const Error& error) {
    throw WorkFolderError(error.what());
  }
}

std::string WorkFolder::read(const std::string& name) const {
  try {
    return read_whole_file(path_ / name);
  } catch (const InputError& error) {
    fail<WorkFolderError>("'{}': {}", (path_ / name).string(), error.what());
  }
}

}  // namespace offramp
