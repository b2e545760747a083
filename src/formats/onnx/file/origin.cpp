#include "formats/onnx/file/origin.hpp"

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/storage.hpp"

namespace offramp::onnx {
namespace {

void require_relative(std::string_view location) {
  const std::filesystem::path path(location);
  const bool climbs = contains(path, "..");
  if (path.empty() || path.has_root_path() || climbs ||
      location.find('\0') != std::string_view::npos) {
    fail<ModelError>("external data must lie in the model's folder, but its location is '{}'",
                     location.substr(0, location.find('\0')));
  }
}

}  // namespace

Origin::Origin(const std::filesystem::path& path) : ModelBytes(path), path_(path) {}

Origin::Origin(std::shared_ptr<Buffer> bytes, formats::ExternalFiles external)
    : ModelBytes(std::move(bytes)), given_(std::move(external)) {}

Tensor Origin::external_tensor(std::string_view location, std::size_t offset, DType dtype,
                               const Shape& shape) {
  require_relative(location);
  try {
    const auto given = given_.find(location);
    return given != given_.end()
               ? offramp::tensor_at(given->second, offset, dtype, shape)
               : formats::tensor_in_file(external_file(location), offset, dtype, shape);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("external data file '{}'", location));
  }
}

const std::shared_ptr<const InputFile>& Origin::external_file(std::string_view location) {
  if (const auto found = opened_.find(location); found != opened_.end()) {
    return found->second;
  }
  if (image() == nullptr) {
#ifdef __EMSCRIPTEN__
    fail<ModelError>("it is missing; give its bytes in the option external_data");
#else
    fail<ModelError>("a model given as bytes has no folder to find it in; load it by its path");
#endif
  }
  const std::optional<std::filesystem::path> path = find_beside_model(path_, location);
  if (!path) {
    fail<ModelError>("it is missing; it belongs beside the model, at '{}'",
                     (path_.parent_path() / location).string());
  }
  auto file = std::make_shared<const InputFile>(*path);
  if (file->size() < 1024 && file->contents().starts_with("version https://git-lfs")) {
    fail<ModelError>("it is a Git LFS pointer, not the data; run 'git lfs pull'");
  }
  return opened_[std::string(location)] = std::move(file);
}

}  // namespace offramp::onnx
