#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace offramp::formats {
class FileImage;
}

namespace offramp::onnx {

/// Steps through the fields of a protobuf message. Unlike the reader it wraps, it checks that each
/// field has the wire type asked for, and skips those that nobody reads.
class Message {
 public:
  /// With an image, `bytes` are a part of it, and are read as they are needed.
  explicit Message(std::string_view bytes, const formats::FileImage* image = nullptr)
      : reader_(bytes.data(), bytes.size()), image_(image) {}

  bool next();
  /// As in schema.hpp.
  std::uint32_t number() const { return reader_.tag(); }
  bool is_packed() const {
    return reader_.wire_type() == protozero::pbf_wire_type::length_delimited;
  }

  std::int64_t integer();
  float real();
  std::string_view bytes();
  /// Where the field's bytes lie. In an image they may not have been read.
  std::string_view place();
  Message message() { return Message(place(), image_); }

  /// Repeated numbers come packed or one by one.
  void append_integers(std::vector<std::int64_t>& values);
  void append_floats(std::vector<double>& values);
  void append_doubles(std::vector<double>& values);

 private:
  void consume(protozero::pbf_wire_type expected);
  /// Makes the next field readable, if it is a packed list.
  void read_list() const;

  protozero::pbf_reader reader_;
  const formats::FileImage* image_;
  bool unread_ = false;
};

/// The key and the value of a StringStringEntryProto.
std::pair<std::string_view, std::string_view> read_entry(Message message);

/// In a catch block: turns protozero's exceptions into a ModelError, and passes others on.
[[noreturn]] void rethrow_wire_error();

}  // namespace offramp::onnx
