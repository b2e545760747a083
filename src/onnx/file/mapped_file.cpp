#include "onnx/file/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "support/checked.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

class Mapping final : public Buffer {
 public:
  Mapping(void* address, std::size_t size) : Buffer(host_memory(), address, size) {}
  ~Mapping() override { munmap(address(), size()); }

  void evict(std::size_t offset, std::size_t bytes) const override {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t first = round_up(offset, page);
    const std::size_t end = std::min(offset + bytes, size()) / page * page;
    if (first < end) {
      madvise(static_cast<std::byte*>(address()) + first, end - first, MADV_DONTNEED);
    }
  }

  bool is_owned() const override { return false; }
};

struct OpenFile {
  int descriptor;

  ~OpenFile() { close(descriptor); }
};

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail<ModelError>("cannot {} the file: {}", action, std::generic_category().message(errno));
}

}  // namespace

std::shared_ptr<Buffer> map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    fail_with_errno("open");
  }
  const OpenFile file{descriptor};
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0) {
    fail_with_errno("examine");
  }
  if (!S_ISREG(status.st_mode)) {
    fail<ModelError>("expected a regular file, found a {}",
                     S_ISDIR(status.st_mode) ? "folder" : "pipe, socket or device");
  }
  if (status.st_size == 0) {
    return std::make_shared<Buffer>(host_memory(), nullptr, 0);
  }
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED) {
    fail_with_errno("map");
  }
  return std::make_shared<Mapping>(address, status.st_size);
}

}  // namespace offramp::onnx
