#include "api/compiled_model.hpp"

#include <algorithm>
#include <set>

#include "api/conform.hpp"
#include "api/signature.hpp"
#include "api/weights.hpp"
#include "passes/simplify.hpp"
#include "runtime/state/stateful_program.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp {
namespace {

ir::Types input_types_of(const ir::Graph& graph) {
  return transformed<ir::Types>(graph.inputs(),
                                [&](const ir::Port& input) { return graph.type(input.value); });
}

std::vector<Value> arrange_inputs(const std::vector<ValueInfo>& infos, const ir::Types& types,
                                  const NamedValues& given) {
  std::vector<Value> arranged;
  arranged.reserve(infos.size());
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const Value* value = given.find(infos[i].name);
    if (value == nullptr && !infos[i].optional) {
      fail<InputError>("input '{}' is missing: expected {}, found nothing", infos[i].name,
                       types[i]);
    }
    try {
      arranged.push_back(value == nullptr ? Value() : conform_input(*value, types[i]));
    } catch (...) {
      rethrow_with_context(fmt::format("input '{}'", infos[i].name));
    }
  }
  return arranged;
}

std::vector<Explanation::Node> nodes_of(const formats::Document& document,
                                        const std::vector<ir::Types>& types) {
  std::set<std::string_view> stored;
  for (const formats::Weight& weight : document.weights()) {
    if (!weight.is_embedded) {
      stored.insert(weight.name);
    }
  }
  std::vector<Explanation::Node> nodes;
  for (const formats::SourceNode& node : document.nodes()) {
    nodes.push_back({node.label(),
                     {node.reads.begin(), node.reads.end()},
                     {node.outputs.begin(), node.outputs.end()}});
    std::erase_if(nodes.back().inputs,
                  [&](std::string_view name) { return stored.contains(name); });
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (std::size_t j = 0; i < types.size() && j < types[i].size(); ++j) {
      nodes[i].types.push_back(types[i][j].ranked ? to_string(types[i][j]) : "");
    }
    nodes[i].types.resize(nodes[i].outputs.size());
  }
  return nodes;
}

/// The options, with an observer that notes the types of each node's results.
formats::ImportOptions noting_types(formats::ImportOptions options, std::vector<ir::Types>& types) {
  options.observer = [&types](std::size_t node, const ir::Graph& graph, ir::NodeId /*first_added*/,
                              const ir::ValueIds& results) {
    types.resize(std::max(types.size(), node + 1));
    types[node] = transformed<ir::Types>(results, [&](ir::ValueId result) {
      return result == ir::ValueId::None ? ir::Type::unranked(DType::Undefined)
                                         : graph.type(result);
    });
  };
  return options;
}

}  // namespace

struct CompiledModel::Variant {
  Variant(ir::Graph graph, const formats::Document& document,
          const std::shared_ptr<const runtime::Environment>& environment)
      : inputs(describe_ports(graph, graph.inputs(), document.inputs())),
        outputs(describe_ports(graph, graph.outputs(), document.outputs())),
        input_types(input_types_of(graph)),
        usual_pairs(usual_state_pairs(graph)),
        program(std::move(graph), usual_pairs, environment) {
    program.warn_of_fallback();
  }

  static std::size_t position(const std::vector<ValueInfo>& ports, const std::string& name) {
    return std::ranges::find(ports, name, &ValueInfo::name) - ports.begin();
  }

  bool may_share(const std::string& input, const std::string& output) const {
    return program.may_share({position(inputs, input), position(outputs, output)});
  }

  runtime::Carried carry(const SessionState& state) const {
    runtime::Carried carried{.logits_to_keep = state.logits_to_keep};
    for (const auto& [port, value, is_frozen] : state.entries) {
      carried.entries.push_back(
          {{position(inputs, port->input), position(outputs, port->output)}, value, is_frozen});
    }
    return carried;
  }

  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  ir::Types input_types;
  std::vector<runtime::PortPair> usual_pairs;
  runtime::StatefulProgram program;
};

CompiledModel::CompiledModel(formats::DocumentPtr document, formats::ImportOptions options,
                             std::shared_ptr<const runtime::Environment> environment)
    : document_(std::move(document)),
      options_(std::move(options)),
      environment_(std::move(environment)) {
  ir::Graph graph = document_->import(noting_types(options_, node_types_));
  declarations_.emplace(*document_, graph);
  state_signature_.emplace(graph, document_->inputs());
  if (declarations_->invites_departures(*document_, options_)) {
    const auto& devices = environment_->devices;
    keep_weights_readable(*document_, !devices.empty() && !devices.front()->memory().is_host());
  }
  main_ = compile(std::move(graph), *document_);
}

const std::vector<ValueInfo>& CompiledModel::inputs() const {
  return main_->inputs;
}

const std::vector<ValueInfo>& CompiledModel::outputs() const {
  return main_->outputs;
}

NamedValues CompiledModel::run(const NamedValues& inputs, const RunOptions& options,
                               std::vector<StepTime>* profile, const SessionState& state) const {
  const formats::Departures departures = declarations_->departures_of(inputs);
  try {
    return run(*variant_for(departures), inputs, options, profile, state);
  } catch (const InputError& error) {
    const formats::Departures defaults_only{departures.overridden};
    if (departures == defaults_only) {
      throw;
    }
    // The departure is the likeliest cause, and the model as declared says what it is.
    try {
      return run(*variant_for(defaults_only), inputs, options, profile, state);
    } catch (const InputError& declared) {
      fail<InputError>("{}. The model cannot run so: {}", declared.what(), error.what());
    }
  }
}

NamedValues CompiledModel::run(const Variant& variant, const NamedValues& inputs,
                               const RunOptions& options, std::vector<StepTime>* profile,
                               const SessionState& state) {
  NamedValues outputs;
  try {
    const std::vector<Tensor> into = arrange_outputs(
        variant.outputs, options.outputs, inputs, std::bind_front(&Variant::may_share, &variant));
    const runtime::Carried carried = variant.carry(state);
    std::vector<Value> results = variant.program.run(
        arrange_inputs(variant.inputs, variant.input_types, inputs), carried,
        {&options.should_stop, profile}, {into, options.on_device, options.stream});
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool was_given = !into.empty() && into[i].dtype() != DType::Undefined;
      if (std::ranges::none_of(carried.entries,
                               [&](const auto& it) { return it.ports.output == i; })) {
        outputs.set(variant.outputs[i].name,
                    was_given ? std::move(results[i]) : detach_output(std::move(results[i])));
      }
    }
  } catch (const std::bad_alloc&) {
    rethrow_with_context("the run failed");
  }
  return outputs;
}

void CompiledModel::with_streams(const std::function<void(runtime::Streams&)>& work) const {
  main_->program.with_streams(work);
}

Explanation CompiledModel::explain() const {
  Explanation explanation;
  for (const std::shared_ptr<device::Device>& device : environment_->devices) {
    explanation.devices.push_back({device->name(), device->description()});
  }
  if (environment_->host_name == "reference") {
    explanation.devices.push_back({"reference", "plain evaluators"});
  }
  main_->program.explain(explanation);
  explanation.graph = nodes_of(*document_, node_types_);
  return explanation;
}

ir::Graph CompiledModel::imported() const {
  document_->require_core_ops();
  ir::Graph graph = with_own_buffers(*document_)->import(options_);
  passes::simplify(graph, {.disabled = passes::pass_names()});
  return graph;
}

void CompiledModel::release_memory() const {
  main_->program.release_memory();
  const std::scoped_lock lock(variants_mutex_);
  variants_ = decltype(variants_)(max_variants);
}

std::shared_ptr<const CompiledModel::Variant> CompiledModel::compile(
    ir::Graph graph, const formats::Document& document) const {
  if (environment_->simplify) {
    environment_->simplify(graph);
  }
  auto variant = std::make_shared<const Variant>(std::move(graph), document, environment_);
  document.for_each_tensor(read_if_leased);
  return variant;
}

std::shared_ptr<const CompiledModel::Variant> CompiledModel::variant_for(
    formats::Departures departures) const {
  if (departures == formats::Departures()) {
    return main_;
  }
  const std::scoped_lock lock(variants_mutex_);
  if (!departures.separate_axes.empty()) {
    separate_axes_.merge(departures.separate_axes);
    departures.separate_axes = separate_axes_;
  }
  if (const auto* cached = variants_.find(departures)) {
    return *cached;
  }
  formats::ImportOptions options = options_;
  options.departures = departures;
  const formats::DocumentPtr document = with_own_buffers(*document_);
  return variants_.insert(departures, compile(document->import(options), *document));
}

}  // namespace offramp
