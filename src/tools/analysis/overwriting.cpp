#include "tools/analysis/overwriting.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "api/foreign_model.hpp"
#include "formats/onnx/file/message.hpp"
#include "formats/onnx/file/origin.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

/// The messages of onnx.proto that lie between a model and the location of a tensor's data.
enum class Proto : std::uint8_t { Model, Function, Graph, Node, Attribute, Sparse, Tensor, Entry };

struct ProtoField {
  Proto parent;
  std::uint32_t number;
  Proto child;
};

constexpr auto fields_to_tensors = std::to_array<ProtoField>({
    {Proto::Model, 7, Proto::Graph},
    {Proto::Model, 25, Proto::Function},
    {Proto::Function, 7, Proto::Node},
    {Proto::Function, 11, Proto::Attribute},
    {Proto::Graph, 1, Proto::Node},
    {Proto::Graph, 5, Proto::Tensor},
    {Proto::Graph, 15, Proto::Sparse},
    {Proto::Node, 5, Proto::Attribute},
    {Proto::Attribute, 5, Proto::Tensor},
    {Proto::Attribute, 6, Proto::Graph},
    {Proto::Attribute, 10, Proto::Tensor},
    {Proto::Attribute, 11, Proto::Graph},
    {Proto::Attribute, 22, Proto::Sparse},
    {Proto::Attribute, 23, Proto::Sparse},
    {Proto::Sparse, 1, Proto::Tensor},
    {Proto::Sparse, 2, Proto::Tensor},
    {Proto::Tensor, 13, Proto::Entry},
});

void collect_location(onnx::Message entry, std::set<std::string>& locations) {
  std::string_view key;
  std::string_view value;
  while (entry.next()) {
    switch (entry.field<onnx::EntryField>()) {
      case onnx::EntryField::Key: key = entry.bytes(); break;
      case onnx::EntryField::Value: value = entry.bytes(); break;
    }
  }
  if (key == "location") {
    locations.emplace(value);
  }
}

/// Reads no weights, so it costs little beside the load that follows.
std::set<std::string> external_locations(const onnx::Message& model) {
  std::set<std::string> locations;
  std::vector<std::pair<Proto, onnx::Message>> unread = {{Proto::Model, model}};
  while (!unread.empty()) {
    const Proto kind = unread.back().first;
    onnx::Message message = unread.back().second;
    unread.pop_back();
    if (kind == Proto::Entry) {
      collect_location(message, locations);
      continue;
    }
    while (message.next()) {
      const auto* const field = std::ranges::find_if(fields_to_tensors, [&](const ProtoField& it) {
        return it.parent == kind && it.number == message.field<std::uint32_t>();
      });
      if (field != fields_to_tensors.end()) {
        unread.emplace_back(field->child, message.message());
      }
    }
  }
  return locations;
}

std::set<std::string> weight_locations(const std::filesystem::path& model) {
  if (is_openvino_ir(model)) {
    return {model.filename().replace_extension(".bin").string()};
  }
  try {
    const onnx::Origin file(model);
    return external_locations(file.message());
  } catch (const std::exception&) {
    // Loading fails too, before anything is written, and says why.
    return {};
  }
}

}  // namespace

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
  for (const std::string& location : weight_locations(*model)) {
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
