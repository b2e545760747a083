#include "formats/onnx/write/graph_writer.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/symbols.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

constexpr std::size_t largest_shared_constant = 256;

void collect_reads(const NodeDef& node, std::unordered_set<Name>& reads) {
  reads.insert(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) {
      for (const NodeDef& inner : attribute.graph->nodes) {
        collect_reads(inner, reads);
      }
    }
  }
}

}  // namespace

Name UniqueNames::claim(const std::string& wanted, ModelFile& model) {
  std::string name = wanted;
  while (!taken_.emplace(name, 0).second) {
    name = fmt::format("{}_{}", wanted, ++taken_[wanted]);
  }
  return model.keep(std::move(name));
}

void Export::require_opset(int version) const {
  if (opset >= version) {
    return;
  }
  if (options.opset == 0) {
    throw NeedsOpset{version};
  }
  fail<UnsupportedError>("ONNX can say this only from opset {} on, not in {}", version, opset);
}

Dim Export::resolve(const Dim& size) const {
  const bool is_bound =
      options.bindings != nullptr && !size.is_unknown() && ir::is_bound(size, *options.bindings);
  return is_bound ? Dim((*options.bindings)(size)) : size;
}

Dims Export::resolve(Dims sizes) const {
  for (Dim& size : sizes) {
    size = resolve(size);
  }
  return sizes;
}

PortDef Export::declare(Name name, ir::Type type, const PortDef* like) {
  type.shape = resolve(type.shape);
  Names names(type.shape.size());
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    const Dim& size = type.shape[axis];
    if (size.is_constant() || size.is_unknown()) {
      continue;
    }
    // Readers take axes of one name to be equal, so different sizes never share one.
    Name& known = axis_names[size.hash()];
    if (known.empty()) {
      const bool is_named = like != nullptr && like->axis_names.size() == names.size() &&
                            !like->axis_names[axis].empty();
      known = axes.claim(is_named ? std::string(like->axis_names[axis]) : to_string(size), model);
    }
    names[axis] = known;
  }
  return {name, std::move(type), std::move(names)};
}

Names GraphWriter::add_multi(Name op_type, Names inputs, Attributes attributes,
                             std::size_t output_count, Name domain) {
  while (!inputs.empty() && inputs.back().empty()) {
    inputs.pop_back();
  }
  Entry entry{{{}, op_type, domain, {}, std::move(inputs), {}, std::move(attributes), {}}, false};
  std::string stem(op_type);
  if (!sources_.empty()) {
    const auto namesake = std::ranges::find_if(
        sources_, [&](const ir::Source& one) { return one.op_type == op_type; });
    entry.is_namesake = namesake != sources_.end();
    entry.node.name = session_->model.keep((entry.is_namesake ? *namesake : sources_.front()).name);
    stem = fmt::format("{}/{}", entry.node.name, op_type);
  }
  for (std::size_t i = 0; i < output_count; ++i) {
    entry.node.outputs.push_back(session_->fresh(stem + "_output"));
  }
  unclaimed_ = entry.node.outputs;
  return entries_.emplace_back(std::move(entry)).node.outputs;
}

Name GraphWriter::add(Name op_type, Names inputs, Attributes attributes) {
  return add_multi(op_type, std::move(inputs), std::move(attributes), 1).front();
}

bool GraphWriter::rename(Name from, Name to) {
  const auto found = std::ranges::find(unclaimed_, from);
  if (found == unclaimed_.end()) {
    return false;
  }
  entries_.back().node.outputs[found - unclaimed_.begin()] = to;
  *found = {};
  return true;
}

void GraphWriter::publish(Name from, Name to) {
  if (from != to) {
    rename(add("Identity", {from}), to);
  }
}

Name GraphWriter::weight(Name name, Tensor tensor) {
  initializers_.push_back({name, std::move(tensor)});
  return name;
}

Name GraphWriter::constant(const Tensor& tensor) {
  if (tensor.dtype() == DType::String || tensor.size() == 0 ||
      tensor.byte_size() > largest_shared_constant) {
    return weight(session_->fresh("constant"), tensor);
  }
  const Tensor dense = tensor.contiguous();
  Name& known =
      constants_[to_string(ir::Type::of(dense))
                     .append(reinterpret_cast<const char*>(dense.bytes()), dense.byte_size())];
  if (known.empty()) {
    known = weight(session_->fresh("constant"), dense);
  }
  return known;
}

Name GraphWriter::integers(const std::vector<std::int64_t>& values) {
  return constant(Tensor::of({std::ssize(values)}, values));
}

/// A source's name goes to the node of the same op, or else to the last that was made for it.
void GraphWriter::settle_names() {
  for (const bool namesakes : {true, false}) {
    for (std::size_t i = entries_.size(); i-- > 0;) {
      NodeDef& node = entries_[i].node;
      if (entries_[i].is_namesake == namesakes && !node.name.empty()) {
        const std::string wanted(node.name);
        node.name = session_->nodes.claim(
            session_->nodes.is_taken(wanted) ? fmt::format("{}/{}", wanted, node.op_type) : wanted,
            session_->model);
      }
    }
  }
}

GraphDef GraphWriter::finish(std::vector<PortDef> inputs, std::vector<PortDef> outputs) {
  std::unordered_set<Name> needed;
  for (const PortDef& output : outputs) {
    needed.insert(output.name);
  }
  const auto is_needed = [&](Name name) { return needed.contains(name); };
  const auto is_dead = [&](const Entry& entry) {
    return std::ranges::none_of(entry.node.outputs, is_needed);
  };
  for (std::size_t i = entries_.size(); i-- > 0;) {
    if (!is_dead(entries_[i])) {
      collect_reads(entries_[i].node, needed);
    }
  }
  std::erase_if(entries_, is_dead);
  std::erase_if(initializers_, [&](const Initializer& one) { return !is_needed(one.name); });
  settle_names();

  GraphDef graph{{}, std::move(initializers_), std::move(inputs), std::move(outputs), {}};
  for (Entry& entry : entries_) {
    graph.nodes.push_back(std::move(entry.node));
  }
  return graph;
}

}  // namespace offramp::onnx
