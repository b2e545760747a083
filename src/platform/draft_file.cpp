#include "platform/draft_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "support/fail.hpp"

namespace offramp {

DraftFile::DraftFile(const std::filesystem::path& path, Kind kind) : kind_(kind), target_(path) {
  struct stat existing = {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    target_ = exists ? std::filesystem::canonical(path) : path;
    for (int attempt = 0; descriptor_ < 0 && (attempt == 0 || errno == EEXIST); ++attempt) {
      draft_ =
          target_.parent_path() / fmt::format(".offramp-{}-{}{}", getpid(), attempt, extension);
      descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         kind == Kind::Cached ? 0600 : 0666);
    }
  }
  if (descriptor_ < 0) {
    fail_with_errno();
  }
  if (exists && !draft_.empty()) {
    fchmod(descriptor_, existing.st_mode & 0777);
  }
}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (!draft_.empty()) {
    unlink(draft_.c_str());
  }
}

void DraftFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      fail_with_errno();
    }
  }
}

void DraftFile::commit() {
  const bool is_direct = draft_.empty();
  if ((!is_direct && kind_ == Kind::Lasting && fsync(descriptor_) != 0) ||
      close(std::exchange(descriptor_, -1)) != 0 ||
      (!is_direct && rename(draft_.c_str(), target_.c_str()) != 0)) {
    fail_with_errno();
  }
  draft_.clear();
}

void DraftFile::fail_with_errno() const {
  const std::string cause = std::generic_category().message(errno);
  fail<Error>("cannot write '{}': {}", target_.string(), cause);
}

}  // namespace offramp
