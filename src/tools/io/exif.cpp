#include "tools/io/exif.hpp"

namespace offramp::io {
namespace {

/// Before the TIFF structure in a JPEG, and in some WebP files.
constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// Zero where the bytes run out.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size,
                      bool big_endian = true) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    value = (value << 8) | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

}  // namespace

std::string_view find_exif(std::string_view file) {
  if (file.starts_with("\x89PNG")) {
    for (std::size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
      if (file.substr(at + 4, 4) == "eXIf") {
        return file.substr(at + 8, number_at(file, at, 4));
      }
    }
    return {};
  }
  for (std::size_t at = 2; at + 10 <= file.size() && file[at] == '\xFF';
       at += 2 + number_at(file, at + 2, 2)) {
    if (file[at + 1] == '\xE1' && file.substr(at + 4).starts_with(exif_prefix)) {
      return file.substr(at + 4);
    }
  }
  return {};
}

std::size_t orientation_of(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x0112;
  constexpr std::size_t entry_size = 12;
  exif.remove_prefix(exif.starts_with(exif_prefix) ? exif_prefix.size() : 0);
  const bool big_endian = exif.starts_with("MM");
  const std::size_t directory = number_at(exif, 4, 4, big_endian);
  for (std::size_t i = 0; i < number_at(exif, directory, 2, big_endian); ++i) {
    const std::size_t entry = directory + 2 + (i * entry_size);
    if (number_at(exif, entry, 2, big_endian) == orientation_tag) {
      return number_at(exif, entry + 8, 2, big_endian);
    }
  }
  return 1;
}

}  // namespace offramp::io
