#include "formats/onnx/file/message.hpp"

#include "formats/file_image.hpp"
#include "formats/onnx/schema.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {

using WireType = protozero::pbf_wire_type;

bool Message::next() {
  if (unread_) {
    reader_.skip();
  }
  if (image_ != nullptr) {
    // A tag, and then a number or a length.
    constexpr std::size_t longest_head = 2 * protozero::max_varint_length;
    image_->read(std::string_view(reader_.data().data(), reader_.length()).substr(0, longest_head));
  }
  unread_ = reader_.next();
  return unread_;
}

void Message::consume(WireType expected) {
  if (reader_.wire_type() != expected) {
    throw protozero::unknown_pbf_wire_type_exception();
  }
  unread_ = false;
}

std::int64_t Message::integer() {
  consume(WireType::varint);
  return reader_.get_int64();
}

float Message::real() {
  consume(WireType::fixed32);
  return reader_.get_float();
}

std::string_view Message::bytes() {
  return image_ != nullptr ? image_->read(place()) : place();
}

std::string_view Message::place() {
  consume(WireType::length_delimited);
  const protozero::data_view view = reader_.get_view();
  return {view.data(), view.size()};
}

void Message::read_list() const {
  Message(*this).bytes();
}

void Message::append_integers(std::vector<std::int64_t>& values) {
  if (!is_packed()) {
    values.push_back(integer());
    return;
  }
  read_list();
  consume(WireType::length_delimited);
  for (const std::int64_t value : reader_.get_packed_int64()) {
    values.push_back(value);
  }
}

void Message::append_floats(std::vector<double>& values) {
  if (!is_packed()) {
    values.push_back(real());
    return;
  }
  read_list();
  consume(WireType::length_delimited);
  for (const float value : reader_.get_packed_float()) {
    values.push_back(value);
  }
}

void Message::append_doubles(std::vector<double>& values) {
  if (!is_packed()) {
    consume(WireType::fixed64);
    values.push_back(reader_.get_double());
    return;
  }
  read_list();
  consume(WireType::length_delimited);
  for (const double value : reader_.get_packed_double()) {
    values.push_back(value);
  }
}

std::pair<std::string_view, std::string_view> read_entry(Message message) {
  std::pair<std::string_view, std::string_view> entry;
  while (message.next()) {
    switch (message.number()) {
      case field::entry::key: entry.first = message.bytes(); break;
      case field::entry::value: entry.second = message.bytes(); break;
      default: break;
    }
  }
  return entry;
}

void rethrow_wire_error() {
  try {
    throw;
  } catch (const protozero::end_of_buffer_exception&) {
    fail<ModelError>("a field runs past the end of its data; the file is truncated or not ONNX");
  } catch (const protozero::exception&) {
    fail<ModelError>("not valid ONNX protobuf; the file is damaged or of another format");
  }
}

}  // namespace offramp::onnx
