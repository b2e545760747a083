#include "formats/onnx/remainder.hpp"

#include <algorithm>

#include "formats/onnx/model_tensors.hpp"
#include "formats/onnx/node.hpp"
#include "ir/ops/control.hpp"
#include "support/ranges.hpp"
#include "tensor/file_buffer.hpp"
#include "tensor/sequence.hpp"

namespace offramp::onnx {
namespace {

/// A node learns one more thing about its inputs in each round, and none needs this many.
constexpr int max_stalls = 12;
/// Each deferred graph lists all the nodes that are left, so the work grows with their square.
constexpr int deferrals_per_nesting_level = 8;

/// A value that the remainder takes at run time.
struct Input {
  Name name;
  ir::Type type;
  Detail detail;
};

DType element_dtype(const Value& value) {
  const bool has_elements = value.kind() == Value::Kind::Sequence && Sequence::of(value).size() > 0;
  const Value first = has_elements ? Sequence::of(value).at(0) : value;
  return first.is_tensor() ? first.tensor().dtype() : DType::Undefined;
}

std::string contents_of(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  if (dense.dtype() != DType::String) {
    return {reinterpret_cast<const char*>(dense.bytes()), dense.byte_size()};
  }
  std::string contents;
  for (const std::string& text : dense.data<std::string>()) {
    contents += fmt::format("{}:{}", text.size(), text);
  }
  return contents;
}

/// Gives each open size a new symbol, and equal sizes the same one.
class FreshSizes {
 public:
  Dim operator()(const Dim& size) {
    if (size.is_constant()) {
      return size;
    }
    if (const std::size_t position = old_.insert(size); position < fresh_.size()) {
      return fresh_[position];
    }
    return fresh_.emplace_back(Dim::size_symbol(to_string(size)));
  }

 private:
  DimSet old_;
  Dims fresh_;
};

ir::Type type_at_run_time(const Input& input, const Value& value, FreshSizes& fresh) {
  if (value.kind() == Value::Kind::None) {
    return {.dtype = input.type.dtype, .ranked = false, .kind = input.type.kind, .optional = true};
  }
  if (!value.is_tensor()) {
    const DType seen = element_dtype(value);
    return {.dtype = seen == DType::Undefined ? input.type.dtype : seen,
            .ranked = false,
            .kind = value.kind()};
  }
  ir::Type type = ir::Type::of(value.tensor());
  const bool foreseen = input.type.is_shaped_tensor() && input.type.rank() == type.rank();
  for (int axis = 0; input.detail == Detail::Rank && axis < type.rank(); ++axis) {
    type.shape[axis] = foreseen ? fresh(input.type.shape[axis]) : Dim::unknown();
  }
  return type;
}

struct Recipe final : ir::GraphRecipe {
  Session session;
  std::shared_ptr<const Frame> frame;
  int depth = 0;
  NodeDefs nodes;
  std::vector<Input> inputs;
  /// A tensor without a dtype is an optional input that a function's caller left out.
  std::vector<Initializer> constants;
  std::vector<PortDef> outputs;

  std::string key(std::span<const Value> values) const override {
    std::string text;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      text += static_cast<char>(values[i].kind());
      text += static_cast<char>(element_dtype(values[i]));
      if (values[i].is_tensor()) {
        const Tensor& tensor = values[i].tensor();
        text += inputs[i].detail == Detail::Rank ? std::to_string(tensor.rank()) + ";"
                                                 : bracketed(tensor.shape());
        text += inputs[i].detail == Detail::Contents ? contents_of(tensor) : "";
      }
    }
    return text;
  }

  ir::Graph build(std::span<const Value> values) const override {
    ir::Graph graph;
    Session own_session = session;
    Scope scope(graph, own_session, frame, depth);
    FreshSizes fresh;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::string name(inputs[i].name);
      const ir::ValueId port = graph.add_input(name, type_at_run_time(inputs[i], values[i], fresh));
      const bool fixed = inputs[i].detail == Detail::Contents && values[i].is_tensor();
      scope.bind(inputs[i].name,
                 fixed ? graph.add_constant(values[i].tensor().clone(), name) : port);
    }
    for (const auto& [name, tensor] : constants) {
      const bool absent = tensor.dtype() == DType::Undefined;
      scope.bind(name, absent ? ir::ValueId::None
                              : graph.add_constant(with_own_buffer(tensor), std::string(name)));
    }
    const ir::ValueIds results = scope.translate(nodes, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      graph.add_output(std::string(outputs[i].name), results[i]);
    }
    graph.compact();
    return graph;
  }
};

/// A run follows the recipe, and must not need the model's files for that.
void keep_tensors(const Recipe& recipe) {
  const auto constants = transformed<std::vector<Tensor>>(
      recipe.constants, [&](const Initializer& constant) { return constant.tensor; });
  keep_readable(constants);
  for (const auto& [name, attribute] : recipe.frame->arguments) {
    for_each_tensor(*attribute, pin);
  }
  for (const NodeDef* node : recipe.nodes) {
    for (const Attribute& attribute : node->attributes) {
      for_each_tensor(attribute, pin);
    }
  }
  for (const auto& [id, function] : recipe.session.model->functions) {
    for_each_tensor(function, pin);
  }
}

Session resumed_session(Session session, const NodeDef& first) {
  session.stalls = session.resumed_at == &first ? session.stalls + 1 : 0;
  session.resumed_at = &first;
  if (session.stalls > max_stalls) {
    fail<ModelError>("{}: expected tensors as inputs, found an empty optional or an unknown type",
                     describe(source_of(first)));
  }
  if (++session.deferrals / deferrals_per_nesting_level > session.limits.max_nesting) {
    fail<ModelError>("too many ranks in a row depend on data; max_nesting sets the limit");
  }
  return session;
}

}  // namespace

void Remainder::append(const NodeDef& node) {
  nodes_.push_back(&node);
  made_.insert(node.outputs.begin(), node.outputs.end());
}

void Remainder::add(const NodeDef& node, const NotYetKnown& need, const Scope& scope) {
  const auto is_asked_for = [&](Name name) { return scope.find(name) == need.value; };
  const auto has_open_sizes = [&](Name name) {
    const ir::ValueId value = scope.find(name);
    return value != ir::ValueId::None && !constants_of(scope.graph().type(value).shape);
  };
  const Names& reads = node.reads;
  const bool only_one = need.value != ir::ValueId::None && std::ranges::any_of(reads, is_asked_for);
  // An open size that no input has must come from an input's contents.
  const bool sizes_suffice = std::ranges::any_of(reads, has_open_sizes);
  const Detail detail =
      need.detail == Detail::Sizes && !sizes_suffice ? Detail::Contents : need.detail;
  for (const Name name : reads) {
    if (!only_one || is_asked_for(name)) {
      details_[name] = std::max(details_[name], detail);
    }
  }
  append(node);
}

bool Remainder::add_if_dependent(const NodeDef& node) {
  const bool dependent =
      std::ranges::any_of(node.reads, [&](Name name) { return made_.contains(name); });
  if (dependent) {
    append(node);
  }
  return dependent;
}

void Remainder::defer(Scope& scope, std::span<const PortDef> outputs) const {
  if (nodes_.empty()) {
    return;
  }
  ir::Graph& graph = scope.graph();
  const auto recipe = std::make_shared<Recipe>();
  recipe->session = resumed_session(scope.session(), *nodes_.front());
  recipe->frame = scope.frame();
  recipe->depth = scope.depth();
  recipe->nodes = nodes_;

  ir::ValueIds inputs;
  ir::Sources sources;
  std::unordered_set<Name> seen = made_;
  for (const NodeDef* node : nodes_) {
    sources.push_back(source_of(*node));
    for (const Name name : node->reads) {
      if (!seen.insert(name).second) {
        continue;
      }
      const ir::ValueId value = scope.find(name);
      if (const Tensor* constant = graph.constant(value); constant || value == ir::ValueId::None) {
        recipe->constants.push_back({name, constant != nullptr ? *constant : Tensor()});
      } else {
        const Detail detail = details_.contains(name) ? details_.at(name) : Detail::Rank;
        recipe->inputs.push_back({name, graph.type(value), detail});
        inputs.push_back(value);
      }
    }
  }

  keep_tensors(*recipe);

  ir::Deferred op{recipe, {}};
  for (const PortDef& output : outputs) {
    if (made_.contains(output.name)) {
      recipe->outputs.push_back(output);
      const ir::Type& declared = output.type;
      op.outputs.push_back({declared.dtype, {}, false, declared.kind, declared.optional});
    }
  }
  const ir::Node& deferred = graph.node(graph.add_node(std::move(op), inputs, std::move(sources)));
  for (std::size_t i = 0; i < deferred.outputs.size(); ++i) {
    scope.bind(recipe->outputs[i].name, deferred.outputs[i]);
    graph.set_name(deferred.outputs[i], std::string(recipe->outputs[i].name));
  }
}

}  // namespace offramp::onnx
