#include "formats/tflite/file/flat_table.hpp"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <limits>

#include "support/fail.hpp"

namespace offramp::tflite {
namespace {

using flatbuffers::soffset_t;
using flatbuffers::uoffset_t;
using flatbuffers::voffset_t;

/// Offsets have 31 bits. A larger file keeps its weights after the FlatBuffer.
constexpr std::size_t largest_flat_buffer = 0x7FFF'FFFE;
/// Converters share nothing but vtables and weights, neither of which is counted twice.
constexpr std::uint64_t unfolding_factor = 8;
constexpr std::uint64_t spare_allowance = 1 << 20;
/// A table with no fields takes this much, with the offset that leads to it.
constexpr std::size_t least_table_bytes = 8;

void require_verified(bool is_verified, std::size_t position) {
  if (!is_verified) {
    fail<ModelError>("the TFLite file is truncated or damaged, near byte {}", position);
  }
}

}  // namespace

struct FlatBuffer::Checker {
  explicit Checker(std::string_view bytes)
      : start(reinterpret_cast<const std::uint8_t*>(bytes.data())),
        verifier(start, std::min(bytes.size(), largest_flat_buffer), 1,
                 std::numeric_limits<uoffset_t>::max()) {}

  template <class T>
  T scalar_at(std::size_t position) const {
    require_verified(verifier.Verify<T>(position), position);
    return flatbuffers::ReadScalar<T>(start + position);
  }

  const std::uint8_t* start;
  flatbuffers::Verifier verifier;
};

FlatBuffer::FlatBuffer(const formats::ModelBytes& bytes)
    : bytes_(&bytes),
      all_(bytes.unread()),
      checker_(std::make_unique<Checker>(all_)),
      allowance_((unfolding_factor * all_.size()) + spare_allowance) {}

FlatBuffer::~FlatBuffer() = default;

FlatTable FlatBuffer::root() {
  return table_at(follow(0));
}

void FlatBuffer::spend(std::size_t bytes) {
  if (bytes > allowance_) {
    fail<ModelError>("the TFLite file is damaged: its tables refer to the same data over and over");
  }
  allowance_ -= bytes;
}

void FlatBuffer::fetch(std::size_t position, std::size_t bytes) const {
  bytes_->read(all_.substr(std::min(position, all_.size()), bytes));
}

std::size_t FlatBuffer::follow(std::size_t position) {
  fetch(position, sizeof(uoffset_t));
  const std::size_t offset = checker_->verifier.VerifyOffset(position);
  require_verified(offset != 0, position);
  return position + offset;
}

FlatTable FlatBuffer::table_at(std::size_t position) {
  spend(least_table_bytes);
  fetch(position, sizeof(soffset_t));
  const std::size_t vtable =
      position - static_cast<std::size_t>(checker_->scalar_at<soffset_t>(position));
  fetch(vtable, sizeof(voffset_t));
  fetch(vtable, checker_->scalar_at<voffset_t>(vtable));
  require_verified(checker_->verifier.VerifyTableStart(checker_->start + position), position);
  checker_->verifier.EndTable();
  return {*this, position};
}

std::size_t FlatTable::locate(int field, std::size_t size) const {
  if (buffer_ == nullptr) {
    return 0;
  }
  const FlatBuffer::Checker& checker = *buffer_->checker_;
  const std::uint8_t* start = checker.start + position_;
  const voffset_t offset =
      reinterpret_cast<const flatbuffers::Table*>(start)->GetOptionalFieldOffset(
          flatbuffers::FieldIndexToOffset(static_cast<voffset_t>(field)));
  if (offset == 0) {
    return 0;
  }
  require_verified(checker.verifier.VerifyFieldStruct(start, offset, size, size), position_);
  buffer_->fetch(position_ + offset, size);
  return position_ + offset;
}

std::string_view FlatTable::place(int field, std::size_t element_size) const {
  const std::size_t position = locate(field, sizeof(uoffset_t));
  if (position == 0) {
    return {};
  }
  const std::size_t vector = buffer_->follow(position);
  buffer_->fetch(vector, sizeof(uoffset_t));
  const FlatBuffer::Checker& checker = *buffer_->checker_;
  require_verified(checker.verifier.VerifyVectorOrString(checker.start + vector, element_size),
                   vector);
  return buffer_->all_.substr(vector + sizeof(uoffset_t),
                              checker.scalar_at<uoffset_t>(vector) * element_size);
}

std::string_view FlatTable::contents(int field, std::size_t element_size) const {
  const std::string_view elements = place(field, element_size);
  if (elements.empty()) {
    return {};
  }
  buffer_->spend(elements.size());
  return buffer_->bytes().read(elements);
}

FlatTable FlatTable::table(int field) const {
  const std::size_t position = locate(field, sizeof(uoffset_t));
  return position == 0 ? FlatTable() : buffer_->table_at(buffer_->follow(position));
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  const std::string_view offsets = place(field, sizeof(uoffset_t));
  std::vector<FlatTable> found;
  for (std::size_t i = 0; i < offsets.size(); i += sizeof(uoffset_t)) {
    const auto position = static_cast<std::size_t>(offsets.data() - buffer_->all_.data()) + i;
    found.push_back(buffer_->table_at(buffer_->follow(position)));
  }
  return found;
}

}  // namespace offramp::tflite
