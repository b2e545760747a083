#include "platform/input_file.hpp"

#include <fcntl.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <system_error>

#include "support/fail.hpp"

namespace offramp {
namespace {

/// An open file outlasts being renamed, replaced or deleted. But some models have a file for each
/// weight, and a process may usually open 1,024.
constexpr int max_held_files = 128;
std::atomic<int> held_files = 0;

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail<ModelError>("cannot {} the file: {}", action, std::generic_category().message(errno));
}

void require_regular(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) {
    fail<ModelError>("expected a regular file, found a {}",
                     S_ISDIR(status.st_mode) ? "folder" : "pipe, socket or device");
  }
}

bool is_same_time(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool lies_under(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
             folder.end();
}

#ifdef __linux__
/// Returns the descriptor of the copy, or -1.
int copy_to_nameless_file(int original, off_t size) {
  const char* given = std::getenv("TMPDIR");
  // Unlike /tmp, this one is on a disk.
  const char* folder = given != nullptr && *given != '\0' ? given : "/var/tmp";
  struct statvfs disk{};
  rlimit largest_file{};
  // To write past the limit on a file's size would raise a signal.
  if (statvfs(folder, &disk) != 0 || getrlimit(RLIMIT_FSIZE, &largest_file) != 0 ||
      static_cast<std::uint64_t>(size) >
          std::min<std::uint64_t>(disk.f_bavail * disk.f_frsize / 2, largest_file.rlim_cur)) {
    return -1;
  }
  const int copy = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  for (off_t done = 0; copy >= 0 && done < size;) {
    if (sendfile(copy, original, &done, static_cast<std::size_t>(size - done)) <= 0) {
      close(copy);
      return -1;
    }
  }
  return copy;
}
#endif

}  // namespace

/// The held descriptor, or else a new one for the time of one use.
class InputFile::Descriptor {
 public:
  explicit Descriptor(const InputFile& file)
      : is_new_(file.held_ < 0),
        // Without O_NONBLOCK, a pipe that has taken the file's place would make this wait for ever.
        number_(is_new_ ? open(file.path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                        : file.held_) {
    if (number_ < 0) {
      fail<ModelError>("cannot open the file '{}': {}", file.path_.string(),
                       std::generic_category().message(errno));
    }
  }
  explicit Descriptor(int number) : is_new_(true), number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (is_new_) {
      close(number_);
    }
  }

  int number() const { return number_; }
  int release() {
    is_new_ = false;
    return number_;
  }

  struct stat status() const {
    struct stat status{};
    if (fstat(number_, &status) != 0) {
      fail_with_errno("examine");
    }
    return status;
  }

 private:
  bool is_new_;
  int number_;
};

InputFile::InputFile(const std::filesystem::path& path) {
  // Looked at first, because merely opening a device can have effects.
  if (stat(path.c_str(), &opened_) != 0) {
    fail_with_errno("open");
  }
  require_regular(opened_);
  std::error_code error;
  path_ = std::filesystem::canonical(path, error);
  if (error) {
    path_ = path;  // Such as /proc/self/fd/3, for a file that has no name.
  }
  Descriptor descriptor(*this);
  opened_ = descriptor.status();
  require_regular(opened_);
  if (++held_files <= max_held_files) {
    held_ = descriptor.release();
  } else {
    --held_files;
  }
}

InputFile::~InputFile() {
  if (held_ >= 0) {
    close(held_);
    --held_files;
  }
}

void InputFile::read(std::size_t offset, std::size_t bytes, void* to) const {
  const Descriptor descriptor(*this);
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor.number(), static_cast<std::byte*>(to) + done,
                                bytes - done, static_cast<off_t>(offset + done));
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (count == 0) {
      fail_as_changed();
    } else if (errno != EINTR) {
      fail_with_errno("read");
    }
  }
}

void InputFile::require_unchanged() const {
  if (is_private_) {
    return;
  }
  const struct stat now = Descriptor(*this).status();
  // A writer can set the time of modification back, but not the time of change. That also moves
  // when the file loses its name, which does no harm.
  if (now.st_dev != opened_.st_dev || now.st_ino != opened_.st_ino ||
      now.st_size != opened_.st_size || !is_same_time(now.st_mtim, opened_.st_mtim) ||
      (now.st_nlink == opened_.st_nlink && !is_same_time(now.st_ctim, opened_.st_ctim))) {
    fail_as_changed();
  }
}

void InputFile::fail_as_changed() const {
  fail<ModelError>("the file '{}' has changed since it was opened; load the model again",
                   path_.string());
}

std::string InputFile::contents() const {
  std::string bytes(size(), '\0');
  read(0, bytes.size(), bytes.data());
  require_unchanged();
  return bytes;
}

void InputFile::try_to_make_private() const {
#ifdef __linux__
  const std::scoped_lock lock(copy_mutex_);
  const int copy = held_ < 0 || is_private_ ? -1 : copy_to_nameless_file(held_, opened_.st_size);
  if (copy >= 0) {
    const Descriptor closes_the_copy(copy);
    require_unchanged();
    is_private_ = dup3(copy, held_, O_CLOEXEC) >= 0;
  }
#endif
}

std::optional<std::filesystem::path> find_beside_model(const std::filesystem::path& model,
                                                       const std::filesystem::path& location) {
  namespace fs = std::filesystem;
  std::error_code error;
  const std::array folders = {fs::canonical(fs::absolute(model, error).parent_path(), error),
                              fs::canonical(model, error).parent_path()};
  for (const fs::path& folder : folders) {
    fs::path target = folder.empty() ? fs::path() : fs::canonical(folder / location, error);
    if (target.empty()) {
      continue;
    }
    if (!lies_under(target, folders[0]) && !lies_under(target, folders[1])) {
      fail<ModelError>(
          "a symbolic link leads out of the model's folder, to '{}'; put the file itself there",
          target.string());
    }
    return target;
  }
  return std::nullopt;
}

}  // namespace offramp
