#include "device/disk_cache.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <tuple>
#include <vector>

#include "device/build_id.hpp"
#include "offramp/error.hpp"
#include "platform/draft_file.hpp"
#include "platform/file.hpp"
#include "support/format.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

// An entry is a file named after the digest of its key. It holds a checksum of that name and the
// data, and then the data.

namespace offramp::device {
namespace {

constexpr std::size_t digest_size = 32;

std::string digest(std::string_view salt, std::string_view bytes) {
  const Fingerprint hash = fingerprint(std::string(salt).append(1, '\0').append(bytes));
  return fmt::format("{:016x}{:016x}", hash.high, hash.low);
}

std::string cache_root() {
  if (const char* own = std::getenv("OFFRAMP_CACHE_DIR")) {
    return own;
  }
  if (const char* shared = std::getenv("XDG_CACHE_HOME"); shared != nullptr && *shared == '/') {
    return fmt::format("{}/offramp", shared);
  }
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? fmt::format("{}/.cache/offramp", home) : "";
}

/// Removes the entries that were used longest ago until the rest fit.
void prune(const std::string& folder, std::uintmax_t most_bytes) {
  namespace fs = std::filesystem;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); !error && it != fs::end(it); it.increment(error)) {
    std::error_code gone;
    if (const std::uintmax_t size = it->file_size(gone);
        !gone && (it->path().stem().string().size() == digest_size ||
                  it->path().extension() == DraftFile::extension)) {
      entries.emplace_back(it->last_write_time(gone), size, it->path());
    }
  }
  std::sort(entries.rbegin(), entries.rend());
  std::uintmax_t total = 0;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > most_bytes && total != size) {
      fs::remove(path, error);
    }
  }
}

}  // namespace

DiskCache::DiskCache(std::string_view section, std::uint64_t most_bytes)
    : folder_(cache_root()), most_bytes_(most_bytes) {
  if (!folder_.empty()) {
    folder_ += fmt::format("/{}", section);
  }
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  if (folder_.empty()) {
    return std::nullopt;
  }
  const std::string name = digest(build_id(), key);
  const std::filesystem::path path = folder_ + "/" + name;
  std::string content;
  try {
    content = read_whole_file(path);
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (content.size() < digest_size ||
      !content.starts_with(digest(name, std::string_view(content).substr(digest_size)))) {
    return std::nullopt;
  }
  std::error_code read_only;
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), read_only);
  content.erase(0, digest_size);
  return content;
}

void DiskCache::store(std::string_view key, std::string_view data) const {
  if (folder_.empty()) {
    return;
  }
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string name = digest(build_id(), key);
  try {
    DraftFile entry(folder_ + "/" + name, DraftFile::Kind::Cached);
    entry.append(digest(name, data));
    entry.append(data);
    entry.commit();
  } catch (const Error& error) {
    log(LogLevel::Info, fmt::format("cannot write to the cache in {}: {}", folder_, error.what()));
  }
  // Listing the folder is slow, so each entry sets it off with a chance that grows with its size.
  constexpr std::uint64_t prunings_per_fill = 64;
  if (fingerprint(name).low % (most_bytes_ / prunings_per_fill + 1) < data.size()) {
    prune(folder_, most_bytes_);
  }
}

}  // namespace offramp::device
