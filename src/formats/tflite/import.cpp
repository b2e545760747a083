#include "formats/tflite/import.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/tflite/scope.hpp"
#include "formats/tflite/state.hpp"
#include "formats/tflite/survey.hpp"
#include "ir/preprocess.hpp"

namespace offramp::tflite {
namespace {

/// A loop's body usually settles in two translations, so this allows for eight nested loops that
/// all carry growing values, and more in a small model.
constexpr std::int64_t translations_per_operator = 256;
constexpr std::int64_t spare_translations = 50'000;

/// The file names no open size. All first axes that are open, of ports that have more, get this
/// name; a run in which they differ departs from that.
constexpr const char* batch_axis = "batch";

bool has_open_batch(const TensorDef& tensor) {
  return tensor.shape.size() > 1 && tensor.shape[0] < 0;
}

ir::Type port_type(const std::string& name, const TensorDef& tensor, const Dim& batch) {
  ir::Type type{tensor.dtype, to_dims(tensor.shape)};
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (tensor.shape[axis] < 0) {
      type.shape[axis] = axis == 0 && has_open_batch(tensor)
                             ? batch
                             : Dim::size_symbol(fmt::format("{}[{}]", name, axis));
    }
  }
  return type;
}

class Importer {
 public:
  Importer(const Model& model, const formats::ImportOptions& options)
      : main_(&model.main()),
        options_(&options),
        states_(states_of(model)),
        session_{&model, &options, &graph_,
                 std::make_shared<const std::vector<CustomOp>>(options.custom_ops),
                 subgraphs_with_effects(model)},
        scope_(graph_, session_, model.entry, variables_) {}

  ir::Graph import() && {
    const std::vector<Wanted> outputs = wanted_outputs();
    std::vector<int> tensors;
    for (const Wanted& output : outputs) {
      if (output.tensor != absent) {
        tensors.push_back(output.tensor);
      }
    }
    const Operators operators = needed_operators(*main_, tensors, session_.has_effects);
    session_.translations_left =
        (survey(*session_.model, operators, session_.has_effects, *options_) *
         translations_per_operator) +
        spare_translations;

    std::unordered_set<int> read(tensors.begin(), tensors.end());
    for (const Operator* op : operators) {
      read.insert(op->inputs.begin(), op->inputs.end());
    }
    add_inputs(read);
    scope_.translate(operators,
                     [&](const Operator& op, ir::NodeId first, const ir::ValueIds& results) {
                       if (options_->observer) {
                         options_->observer(&op - main_->operators.data(), graph_, first, results);
                       }
                     });
    for (const Wanted& output : outputs) {
      graph_.add_output(output.name, value_of(output));
    }
    graph_.compact();
    return std::move(graph_);
  }

 private:
  /// An output: a tensor, or else the variable `key`.
  struct Wanted {
    std::string name;
    int tensor;
    std::string key = {};
  };

  std::vector<Wanted> wanted_outputs() const {
    std::vector<Wanted> all;
    all.reserve(main_->outputs.size() + states_.size());
    for (const Port& port : main_->outputs) {
      all.push_back({port.name, port.tensor});
    }
    for (const State& state : states_) {
      if (state.tensor == absent || !options_->outputs.empty()) {
        all.push_back({state.output_name(), state.tensor, state.key});
      }
    }
    if (options_->outputs.empty()) {
      return all;
    }
    std::map<std::string_view, Wanted> by_name;
    for (const Wanted& output : all) {
      by_name.emplace(output.name, output);
    }
    for (int i = 0; i < std::ssize(main_->tensors); ++i) {
      by_name.emplace(main_->tensors[i].name, Wanted{main_->tensors[i].name, i});
    }
    return transformed<std::vector<Wanted>>(options_->outputs, [&](const std::string& name) {
      if (!by_name.contains(name)) {
        fail<InputError>("the model has no value named '{}'", name);
      }
      return by_name.at(name);
    });
  }

  ir::ValueId value_of(const Wanted& output) {
    if (output.tensor != absent) {
      return scope_.result(output.tensor);
    }
    const auto found = variables_.find(session_.handle_of(output.key));
    if (found == variables_.end()) {
      fail<ModelError>("the variable '{}' is never given a value", output.key);
    }
    return found->second;
  }

  const TensorDef& input_named(const std::string& name, std::string_view what) const {
    const auto found = std::ranges::find(main_->inputs, name, &Port::name);
    if (found == main_->inputs.end()) {
      fail<InputError>("{} is given for '{}', but the model has no such input", what, name);
    }
    return main_->tensors[found->tensor];
  }

  void add_inputs(const std::unordered_set<int>& read) {
    for (const auto& [name, steps] : options_->preprocess) {
      input_named(name, "preprocessing");
    }
    for (const auto& [name, shape] : options_->shapes) {
      if (has_open_batch(input_named(name, "a shape")) && !shape.empty() && shape[0] >= 0) {
        batch_ = shape[0];
      }
    }
    for (const Port& port : main_->inputs) {
      if (!scope_.is_bound(port.tensor) &&
          (options_->outputs.empty() || read.contains(port.tensor))) {
        scope_.bind(port.tensor, add_input(port.name, main_->tensors[port.tensor]));
      }
    }
    for (const State& state : states_) {
      if (options_->departures.overridden.contains(state.input_name())) {
        const ir::ValueId value = add_input(state.input_name(), *state.like);
        if (state.tensor == absent) {
          variables_[session_.handle_of(state.key)] = value;
        } else {
          scope_.bind(state.tensor, value);
        }
      }
    }
  }

  ir::ValueId add_input(const std::string& name, const TensorDef& tensor) {
    if (!tensor.refusal.empty()) {
      fail<UnsupportedError>("input '{}': {}", name, tensor.refusal);
    }
    const formats::Departures& departures = options_->departures;
    const bool is_separate = !batch_.is_constant() && departures.separate_axes.contains(batch_axis);
    ir::Type type = port_type(name, tensor, is_separate ? Dim::size_symbol(batch_axis) : batch_);
    const auto rank = departures.ranks.find(name);
    while (rank != departures.ranks.end() && type.rank() < rank->second) {
      type.shape.push_back(Dim::size_symbol(fmt::format("{}[{}]", name, type.rank())));
    }
    const auto steps = options_->preprocess.find(name);
    if (steps != options_->preprocess.end()) {
      return add_image_input(name, tensor, type, steps->second);
    }
    if (const auto given = options_->shapes.find(name); given != options_->shapes.end()) {
      resize(name, type, given->second);
    }
    return graph_.add_input(name, std::move(type));
  }

  /// As in LiteRT, any size may be changed: older converters had no way to leave one open.
  static void resize(const std::string& name, ir::Type& type, const Shape& shape) {
    if ((type.rank() > 0 && type.rank() != std::ssize(shape)) ||
        std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
      fail<InputError>("input '{}': expected {}, but the shape {} is given", name, type,
                       bracketed(shape));
    }
    type.shape = to_dims(shape);
  }

  /// Preprocessing gives real numbers, so a quantised input takes them quantised.
  ir::ValueId add_image_input(const std::string& name, const TensorDef& tensor, ir::Type type,
                              const Preprocessing& steps) {
    if (const auto given = options_->shapes.find(name); given != options_->shapes.end()) {
      resize(name, type, ir::in_model_order(given->second, type.shape, steps));
    }
    type.dtype = tensor.quantization ? DType::Float32 : type.dtype;
    ir::Builder builder(graph_, ir::Sources{{name, "Preprocess"}});
    const Wire real(builder, ir::add_preprocessed_input(graph_, name, type, steps));
    return (tensor.quantization ? quantized_as(tensor, real, tensor.quantization->axis) : real)
        .id();
  }

  const Subgraph* main_;
  const formats::ImportOptions* options_;
  std::vector<State> states_;
  Dim batch_ = Dim::size_symbol(batch_axis);
  ir::Graph graph_;
  Session session_;
  Variables variables_;
  Scope scope_;
};

std::vector<formats::DeclaredPort> declare(const Model& model, bool is_input) {
  const Dim batch = Dim::size_symbol(batch_axis);
  std::vector<formats::DeclaredPort> declared;
  for (const Port& port : is_input ? model.main().inputs : model.main().outputs) {
    const TensorDef& tensor = model.main().tensors[port.tensor];
    // Nothing says that the first axis of an output is the batch.
    declared.push_back({port.name, is_input ? port_type(port.name, tensor, batch)
                                            : ir::Type::unranked(tensor.dtype)});
  }
  for (const State& state : states_of(model)) {
    if (is_input || state.tensor == absent) {
      const std::string name = is_input ? state.input_name() : state.output_name();
      declared.push_back({name, port_type(name, *state.like, batch), is_input,
                          is_input ? first_value(*state.like) : Tensor()});
    }
  }
  return declared;
}

}  // namespace

std::vector<formats::DeclaredPort> declared_inputs(const Model& model) {
  return declare(model, true);
}

std::vector<formats::DeclaredPort> declared_outputs(const Model& model) {
  return declare(model, false);
}

ir::Graph import_model(const Model& model, const formats::ImportOptions& options) {
  return Importer(model, options).import();
}

}  // namespace offramp::tflite
