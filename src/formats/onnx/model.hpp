#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ir/type.hpp"

// What a model file says, before any of it is interpreted. All text points into
// `ModelFile::bytes`, or into what `ModelFile::keep` holds.

namespace offramp::onnx {

using Name = std::string_view;
using Names = std::vector<Name>;

struct GraphDef;

/// A named value whose type the file declares.
struct PortDef {
  Name name;
  /// Every size that is not a constant is unknown here.
  ir::Type type = {.ranked = false, .kind = Value::Kind::None};
  /// For each axis, its symbolic name if it has one.
  Names axis_names = {};
  /// The type as a file encoded it, which says more about a container than `type` does. If there is
  /// one, it is what the writer writes.
  std::string_view encoded_type = {};
};

/// A single number or string is a list of one.
struct Attribute {
  /// Numbered as in ONNX.
  enum class Kind : std::uint8_t {
    Undefined = 0,
    Real = 1,
    Integer = 2,
    Text = 3,
    Tensor = 4,
    Graph = 5,
    Reals = 6,
    Integers = 7,
    Texts = 8,
    Type = 13,
  };

  Name name;
  /// Inside a function: the caller's attribute that this one stands for.
  Name reference = {};
  std::vector<std::int64_t> integers = {};
  std::vector<double> reals = {};
  Names texts = {};
  Tensor tensor = {};
  std::shared_ptr<const GraphDef> graph = {};
  std::shared_ptr<const PortDef> type = {};
  /// Only the writer needs this.
  Kind kind = Kind::Undefined;
};

struct NodeDef {
  Name name;
  Name op_type;
  /// Empty for ONNX's own.
  Name domain;
  Name overload;
  /// An empty name is an absent optional input or output.
  Names inputs;
  Names outputs;
  std::vector<Attribute> attributes;
  /// The inputs that are present, and whatever nested graphs capture.
  Names reads;

  /// Unnamed nodes go by their first output.
  Name label() const { return name.empty() && !outputs.empty() ? outputs.front() : name; }
};

struct Initializer {
  Name name;
  Tensor tensor;
};

struct GraphDef {
  /// In topological order.
  std::vector<NodeDef> nodes;
  std::vector<Initializer> initializers;
  std::vector<PortDef> inputs;
  std::vector<PortDef> outputs;
  /// The names that the graph reads and does not define.
  Names captures;
  Name name = {};
};

/// The version in use for each domain.
using Opsets = std::map<Name, std::int64_t>;

struct FunctionDef {
  GraphDef body;
  std::vector<Attribute> defaults;
  Opsets opsets;
  /// The attributes that have no default.
  Names parameters = {};
};

/// Domain, name and overload.
using FunctionId = std::tuple<Name, Name, Name>;

struct ModelFile {
  std::shared_ptr<Buffer> bytes;
  GraphDef graph;
  Opsets opsets;
  std::map<FunctionId, FunctionDef> functions;
  std::vector<std::pair<Name, Name>> metadata = {};
  /// Copies of the model share these.
  std::shared_ptr<std::deque<std::string>> kept = std::make_shared<std::deque<std::string>>();

  /// Text that lives as long as the model, for building or editing one.
  Name keep(std::string text) { return kept->emplace_back(std::move(text)); }

  /// The model's own function that `node` calls, if any.
  const FunctionDef* function_for(const NodeDef& node) const {
    const auto found = functions.find({node.domain, node.op_type, node.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

/// Null if there is none.
inline const PortDef* find_port(const std::vector<PortDef>& ports, Name name) {
  const auto found = std::ranges::find(ports, name, &PortDef::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace offramp::onnx
