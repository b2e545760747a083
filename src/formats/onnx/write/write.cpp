#include "formats/onnx/write/write.hpp"

#include <optional>

#include "formats/onnx/write/encode.hpp"
#include "platform/draft_file.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

/// External tensors begin on a page, so that readers can map each on its own.
constexpr std::int64_t external_alignment = 4096;

void require_fits(std::size_t bytes) {
  if (bytes > max_message_bytes) {
    fail<UnsupportedError>("the model takes {} bytes, and ONNX holds at most {} in one piece",
                           bytes, max_message_bytes);
  }
}

std::string encode_whole(const ModelFile& model, const EncodeOptions& encoding) {
  require_fits(weight_bytes(model));
  std::string bytes = encode(model, encoding);
  require_fits(bytes.size());
  return bytes;
}

/// Data that is already there belongs to a model that must stay whole, so it is never replaced.
std::filesystem::path unused_data_path(const std::filesystem::path& model) {
  std::filesystem::path path = model.string() + ".data";
  std::error_code ignored;
  for (int number = 1; std::filesystem::exists(path, ignored); ++number) {
    path = fmt::format("{}.{}.data", model.string(), number);
  }
  return path;
}

std::string encode_with_data_file(const ModelFile& model, const std::filesystem::path& data_path,
                                  EncodeOptions encoding) {
  DraftFile data(data_path);
  std::size_t end = 0;
  encoding.store_outside = [&](std::string_view bytes) {
    const std::size_t offset = round_up(end, external_alignment);
    data.append(std::string(offset - end, '\0'));
    data.append(bytes);
    end = offset + bytes.size();
    return ExternalPlace{data_path.filename().string(), offset};
  };
  std::string bytes = encode(model, encoding);
  require_fits(bytes.size());
  data.commit();
  return bytes;
}

}  // namespace

std::string to_bytes(const ModelFile& model) {
  return encode_whole(model, {});
}

std::string to_bytes(const Tensor& tensor, Name name) {
  require_fits(tensor.byte_size());
  return encode(tensor, name);
}

void write_model(const ModelFile& model, const std::filesystem::path& path,
                 std::size_t inline_limit) {
  if (path.extension() == ".tflite") {
    fail<InputError>("cannot write '{}': models are written as ONNX, so name it .onnx",
                     path.string());
  }
  const EncodeOptions encoding{.lists_numbers = path.extension() == ".pbtxt"};
  DraftFile file(path);
  std::optional<std::string> bytes;
  if (weight_bytes(model) <= inline_limit) {
    bytes = encode(model, encoding);
  }
  if (!bytes || bytes->size() > inline_limit) {
    bytes = encode_with_data_file(model, unused_data_path(path), encoding);
  }
  file.append(encoding.lists_numbers ? print_encoded(*bytes) : std::move(*bytes));
  file.commit();
}

}  // namespace offramp::onnx
