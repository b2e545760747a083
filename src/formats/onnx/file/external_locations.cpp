#include "formats/onnx/file/external_locations.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "formats/onnx/file/message.hpp"
#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/schema.hpp"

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
    {Proto::Model, field::model::graph, Proto::Graph},
    {Proto::Model, field::model::functions, Proto::Function},
    {Proto::Function, field::function::node, Proto::Node},
    {Proto::Function, field::function::attribute_proto, Proto::Attribute},
    {Proto::Graph, field::graph::node, Proto::Node},
    {Proto::Graph, field::graph::initializer, Proto::Tensor},
    {Proto::Graph, field::graph::sparse_initializer, Proto::Sparse},
    {Proto::Node, field::node::attribute, Proto::Attribute},
    {Proto::Attribute, field::attribute::t, Proto::Tensor},
    {Proto::Attribute, field::attribute::g, Proto::Graph},
    {Proto::Attribute, field::attribute::tensors, Proto::Tensor},
    {Proto::Attribute, field::attribute::graphs, Proto::Graph},
    {Proto::Attribute, field::attribute::sparse_tensor, Proto::Sparse},
    {Proto::Attribute, field::attribute::sparse_tensors, Proto::Sparse},
    {Proto::Sparse, field::sparse::values, Proto::Tensor},
    {Proto::Sparse, field::sparse::indices, Proto::Tensor},
    {Proto::Tensor, field::tensor::external_data, Proto::Entry},
});

std::set<std::string> locations_in(const Message& model) {
  std::set<std::string> locations;
  std::vector<std::pair<Proto, Message>> unread = {{Proto::Model, model}};
  while (!unread.empty()) {
    const Proto kind = unread.back().first;
    Message message = unread.back().second;
    unread.pop_back();
    if (kind == Proto::Entry) {
      if (const auto [key, value] = read_entry(message); key == "location") {
        locations.emplace(value);
      }
      continue;
    }
    while (message.next()) {
      const auto field = std::ranges::find_if(fields_to_tensors, [&](const ProtoField& it) {
        return it.parent == kind && it.number == message.number();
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
