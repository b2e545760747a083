#include "formats/onnx/file/external_locations.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "formats/onnx/file/message.hpp"
#include "formats/onnx/file/origin.hpp"

namespace offramp::onnx {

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

void collect_location(Message entry, std::set<std::string>& locations) {
  std::string_view key;
  std::string_view value;
  while (entry.next()) {
    switch (entry.field<EntryField>()) {
      case EntryField::Key: key = entry.bytes(); break;
      case EntryField::Value: value = entry.bytes(); break;
    }
  }
  if (key == "location") {
    locations.emplace(value);
  }
}

std::set<std::string> locations_in(const Message& model) {
  std::set<std::string> locations;
  std::vector<std::pair<Proto, Message>> unread = {{Proto::Model, model}};
  while (!unread.empty()) {
    const Proto kind = unread.back().first;
    Message message = unread.back().second;
    unread.pop_back();
    if (kind == Proto::Entry) {
      collect_location(message, locations);
      continue;
    }
    while (message.next()) {
      const auto field = std::ranges::find_if(fields_to_tensors, [&](const ProtoField& it) {
        return it.parent == kind && it.number == message.field<std::uint32_t>();
      });
      if (field != fields_to_tensors.end()) {
        unread.emplace_back(field->child, message.message());
      }
    }
  }
  return locations;
}

}  // namespace

std::set<std::string> external_locations(const std::filesystem::path& model) {
  try {
    const Origin file(model);
    return locations_in(file.message());
  } catch (const std::exception&) {
    // Loading fails too, before anything is written, and says why.
    return {};
  }
}

}  // namespace offramp::onnx
