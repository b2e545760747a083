#include "tools/io/npz.hpp"

#include <zip.h>

#include <array>
#include <deque>
#include <memory>

#include "ir/evaluation.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"
#include "tools/io/npy.hpp"

namespace offramp::io {
namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Zip open_zip(const std::filesystem::path& path, int flags, std::string_view action) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code), &zip_discard);
  if (!zip) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    fail<InputError>("cannot {} it as .npz: {}", action, reason);
  }
  return zip;
}

/// Reads to the end, where the checksum is tested, without trusting the size that the entry claims.
std::string read_entry(zip_t* zip, zip_uint64_t position) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip, position, 0),
                                                                &zip_fclose);
  if (!file) {
    throw InputError(zip_strerror(zip));
  }
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const zip_int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) {
      throw InputError(zip_file_strerror(file.get()));
    }
    ir::check_allocation(2 * bytes.size(), 0);
    bytes.append(block.data(), count);
  }
  return bytes;
}

}  // namespace

Archive read_npz(const std::filesystem::path& path, const std::vector<std::string>& needed) {
  const Zip zip = open_zip(path, ZIP_RDONLY, "read");
  Archive archive;
  const zip_int64_t count = zip_get_num_entries(zip.get(), 0);
  for (zip_int64_t i = 0; i < count; ++i) {
    const char* stored = zip_get_name(zip.get(), i, 0);
    std::string name = stored == nullptr ? "" : stored;
    if (constexpr std::string_view suffix = ".npy"; name.ends_with(suffix)) {
      name.resize(name.size() - suffix.size());
    }
    try {
      const std::string bytes = read_entry(zip.get(), i);
      if (count > 1 && !contains(needed, name) && is_pickled_npy(bytes)) {
        log(LogLevel::Warning,
            fmt::format("{}: '{}' is left out, as it holds pickled Python objects", path.string(),
                        name));
      } else {
        archive.emplace_back(name, parse_npy(bytes));
      }
    } catch (...) {
      rethrow_with_context(fmt::format("array '{}'", name));
    }
  }
  return archive;
}

void write_npz(const std::filesystem::path& path, const Archive& archive) {
  // libzip reads these when the archive is closed, and only then renames its temporary file.
  std::deque<std::string> contents;
  Zip zip = open_zip(path, ZIP_CREATE | ZIP_TRUNCATE, "write");
  for (const auto& [name, tensor] : archive) {
    const std::string& bytes = contents.emplace_back(format_npy(tensor));
    zip_source_t* const source = zip_source_buffer(zip.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t position =
        zip_file_add(zip.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
    if (position < 0) {
      zip_source_free(source);
      fail<InputError>("cannot write array '{}': {}", name, zip_strerror(zip.get()));
    }
    zip_set_file_compression(zip.get(), position, ZIP_CM_STORE, 0);
  }
  if (zip_close(zip.get()) != 0) {
    fail<InputError>("cannot write it: {}", zip_strerror(zip.get()));
  }
  std::ignore = zip.release();
}

}  // namespace offramp::io
