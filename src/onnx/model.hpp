#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

#include "ir/type.hpp"

// What a model file says, before any of it is interpreted. All text points into the file.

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
};

/// A single number or string is a list of one.
struct Attribute {
  Name name;
  /// Inside a function: the caller's attribute that this one stands for.
  Name reference = {};
  std::vector<std::int64_t> integers = {};
  std::vector<double> reals = {};
  Names texts = {};
  Tensor tensor = {};
  std::shared_ptr<const GraphDef> graph = {};
  std::shared_ptr<const PortDef> type = {};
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
};

/// The version in use for each domain.
using Opsets = std::map<Name, std::int64_t>;

struct FunctionDef {
  GraphDef body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

/// Domain, name and overload.
using FunctionId = std::tuple<Name, Name, Name>;

struct ModelFile {
  std::shared_ptr<Buffer> bytes;
  GraphDef graph;
  Opsets opsets;
  std::map<FunctionId, FunctionDef> functions;

  /// The model's own function that `node` calls, if any.
  const FunctionDef* function_for(const NodeDef& node) const {
    const auto found = functions.find({node.domain, node.op_type, node.overload});
    return found == functions.end() ? nullptr : &found->second;
  }
};

}  // namespace offramp::onnx
