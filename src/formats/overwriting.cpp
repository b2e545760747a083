#include "formats/overwriting.hpp"

#include "formats/open.hpp"
#include "support/fail.hpp"

namespace offramp {

void refuse_to_overwrite(const std::filesystem::path& output, const std::filesystem::path& input,
                         std::string_view role) {
  std::error_code absent;
  if (std::filesystem::is_regular_file(output, absent) &&
      std::filesystem::equivalent(output, input, absent)) {
    fail<InputError>("writing '{}' would destroy {} '{}'; give the output another name",
                     output.string(), role, input.string());
  }
}

void refuse_to_overwrite_weights(const std::filesystem::path& output, const ModelSource& source) {
  const auto* model = std::get_if<std::filesystem::path>(&source.content);
  std::error_code absent;
  if (model == nullptr || !std::filesystem::is_regular_file(output, absent)) {
    return;
  }
  // The data may lie beside a link to the model, or beside what the link points to.
  const std::filesystem::path resolved = std::filesystem::canonical(*model, absent);
  for (const std::string& location : formats::weight_locations(*model)) {
    for (const std::filesystem::path& folder : {model->parent_path(), resolved.parent_path()}) {
      refuse_to_overwrite(output, folder / location, "the model's weights in");
    }
  }
}

void refuse_to_overwrite_model(const std::filesystem::path& output, const ModelSource& source) {
  if (const auto* model = std::get_if<std::filesystem::path>(&source.content)) {
    refuse_to_overwrite(output, *model, "the model");
  }
  refuse_to_overwrite_weights(output, source);
}

}  // namespace offramp
