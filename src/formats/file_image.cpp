#include "formats/file_image.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::formats {
namespace {

constexpr std::size_t image_page = 4096;

}  // namespace

FileImage::FileImage(std::shared_ptr<const InputFile> file)
    : Buffer(file->size()), file_(std::move(file)), has_page_((size() / image_page) + 1, false) {
  if (size() == 0) {
    return;
  }
  pages_ = map_sparse_pages(size());
  if (pages_ == nullptr) {
    fail<ModelError>("there is no room in memory for a file of {} bytes", size());
  }
}

std::string_view FileImage::read(std::string_view part) const {
  if (part.empty()) {
    return part;
  }
  const auto offset = static_cast<std::size_t>(part.data() - start());
  const std::size_t end = ((offset + part.size() - 1) / image_page) + 1;
  const std::scoped_lock lock(mutex_);
  for (std::size_t first = offset / image_page; first < end; ++first) {
    std::size_t last = first;
    while (last < end && !has_page_[last]) {
      ++last;
    }
    if (last > first) {
      const std::size_t from = first * image_page;
      file_->read(from, std::min(last * image_page, size()) - from, start() + from);
      std::fill_n(has_page_.begin() + static_cast<std::ptrdiff_t>(first), last - first, true);
      first = last;
    }
  }
  return part;
}

void* FileImage::fetch() const {
  read(unread());
  file_->require_unchanged();
  return start();
}

}  // namespace offramp::formats
