#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "formats/model_bytes.hpp"

// Reading a FlatBuffer without generated code. Each part passes the library's verifier right before
// it is used, so that no more of a file is read than the reader asks for. Whatever fails is a
// ModelError.

namespace offramp::tflite {

class FlatTable;

class FlatBuffer {
 public:
  explicit FlatBuffer(const formats::ModelBytes& bytes);
  FlatBuffer(const FlatBuffer&) = delete;
  FlatBuffer& operator=(const FlatBuffer&) = delete;
  ~FlatBuffer();

  const formats::ModelBytes& bytes() const { return *bytes_; }
  FlatTable root();

  /// Counts bytes that are copied out. Tables may share their parts, so a small file could
  /// otherwise unfold into any amount of memory.
  void spend(std::size_t bytes);

 private:
  friend class FlatTable;
  struct Checker;

  /// Where the offset at `position` leads.
  std::size_t follow(std::size_t position);
  FlatTable table_at(std::size_t position);
  /// Reads as much of a range as the file has.
  void fetch(std::size_t position, std::size_t bytes) const;

  const formats::ModelBytes* bytes_;
  std::string_view all_;
  std::unique_ptr<Checker> checker_;
  std::uint64_t allowance_;
};

/// Fields are numbered from 0 in the order of the schema, where a union takes two numbers: its tag
/// and its value. An absent table has no fields, and an absent vector is empty.
class FlatTable {
 public:
  FlatTable() = default;

  explicit operator bool() const { return buffer_ != nullptr; }

  template <class T>
  T scalar(int field, T fallback = {}) const {
    static_assert(std::is_arithmetic_v<T> && !std::is_same_v<T, bool>);
    if (const std::size_t position = locate(field, sizeof(T))) {
      std::memcpy(&fallback, buffer_->all_.data() + position, sizeof(T));
    }
    return fallback;
  }

  /// A vector of `T`, as a vector of `As`.
  template <class T, class As = T>
  std::vector<As> numbers(int field) const {
    const std::string_view stored = contents(field, sizeof(T));
    std::vector<As> values(stored.size() / sizeof(T));
    for (std::size_t i = 0; i < values.size(); ++i) {
      T value;
      std::memcpy(&value, stored.data() + (i * sizeof(T)), sizeof(T));
      values[i] = value;
    }
    return values;
  }

  /// A string, or a vector of bytes.
  std::string text(int field) const { return std::string(contents(field, 1)); }
  /// Where the elements of a vector lie. They have not been read.
  std::string_view place(int field, std::size_t element_size = 1) const;

  FlatTable table(int field) const;
  std::vector<FlatTable> tables(int field) const;

 private:
  friend class FlatBuffer;
  FlatTable(FlatBuffer& buffer, std::size_t position) : buffer_(&buffer), position_(position) {}

  /// The position of a field of `size` bytes; zero if it is absent.
  std::size_t locate(int field, std::size_t size) const;
  std::string_view contents(int field, std::size_t element_size) const;

  FlatBuffer* buffer_ = nullptr;
  std::size_t position_ = 0;
};

}  // namespace offramp::tflite
