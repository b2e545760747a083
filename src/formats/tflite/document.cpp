#include "formats/tflite/document.hpp"

#include "formats/cut_behind.hpp"
#include "formats/tflite/import.hpp"
#include "formats/tflite/survey.hpp"
#include "support/ranges.hpp"

namespace offramp::tflite {
namespace {

class TfliteDocument final : public formats::Document {
 public:
  explicit TfliteDocument(Model model) : model_(std::move(model)) {}

  std::vector<formats::DeclaredPort> inputs() const override { return declared_inputs(model_); }
  std::vector<formats::DeclaredPort> outputs() const override { return declared_outputs(model_); }
  std::map<std::string, std::string> metadata() const override { return model_.metadata; }

  ir::Graph import(const formats::ImportOptions& options) const override {
    return import_model(model_, options);
  }

  std::vector<formats::SourceNode> nodes() const override {
    const Subgraph& main = model_.main();
    const auto names_of = [&](const std::vector<int>& tensors) {
      std::vector<std::string_view> names;
      for (const int tensor : tensors) {
        if (tensor != absent) {
          names.emplace_back(main.tensors[tensor].name);
        }
      }
      return names;
    };
    std::vector<formats::SourceNode> nodes;
    std::set<int> counted = {model_.entry};
    nodes.reserve(main.operators.size());
    for (const Operator& op : main.operators) {
      nodes.push_back(
          {op.name, op.type, names_of(op.inputs), names_of(op.outputs), nested_bytes(op, counted)});
    }
    return nodes;
  }

  std::set<std::string_view> node_names() const override {
    std::set<std::string_view> names;
    for (const auto& subgraph : model_.subgraphs) {
      for (const Operator& op : subgraph->operators) {
        names.insert({op.name, op.type});
      }
    }
    return names;
  }

  std::vector<formats::Weight> weights() const override {
    std::vector<formats::Weight> weights;
    for (const TensorDef& tensor : model_.main().tensors) {
      if (tensor.is_constant()) {
        weights.push_back({tensor.name, &tensor.data});
      }
    }
    return weights;
  }

  formats::DocumentPtr with_weights(const Replacements& replacements) const override {
    auto main = std::make_shared<Subgraph>(model_.main());
    for (TensorDef& tensor : main->tensors) {
      if (const auto found = replacements.find(tensor.name); found != replacements.end()) {
        tensor.data = found->second;
      }
    }
    return with_main(std::move(main));
  }

  void for_each_tensor(const std::function<void(const Tensor&)>& visit) const override {
    for (const auto& subgraph : model_.subgraphs) {
      for (const TensorDef& tensor : subgraph->tensors) {
        if (tensor.is_constant()) {
          visit(tensor.data);
        }
      }
    }
  }

  std::optional<formats::Excerpt> excerpt(const std::string& output, int depth,
                                          const NamedValues& values) const override {
    // What a variable or a table holds is not among the values.
    if (subgraphs_with_effects(model_)[model_.entry]) {
      return std::nullopt;
    }
    const Subgraph& whole = model_.main();
    const std::vector<formats::SourceNode> all = nodes();
    const auto inputs = transformed<std::vector<std::string_view>>(whole.inputs, &Port::name);
    const auto cut = formats::cut_behind(all, inputs, values, output, depth);
    auto part = std::make_shared<Subgraph>(Subgraph{whole.tensors, {}, {}, {}});
    for (const formats::SourceNode* node : cut.nodes) {
      part->operators.push_back(whole.operators[node - all.data()]);
    }
    formats::Excerpt excerpt{nullptr, {}, cut.cut.empty(), {}};
    for (int i = 0; i < std::ssize(part->tensors); ++i) {
      TensorDef& tensor = part->tensors[i];
      const Value* value = cut.wanted.contains(tensor.name) ? values.find(tensor.name) : nullptr;
      if (tensor.name == output) {
        part->outputs.push_back({output, i});
      } else if (value != nullptr && formats::looks_like_a_shape(value->tensor(), DType::Int32)) {
        tensor.data = value->tensor();
      } else if (value != nullptr) {
        tensor.shape = value->tensor().shape();
        part->inputs.push_back({tensor.name, i});
        excerpt.inputs.set(tensor.name, *value);
      }
    }
    excerpt.document = with_main(std::move(part));
    return excerpt;
  }

 private:
  formats::DocumentPtr with_main(std::shared_ptr<const Subgraph> main) const {
    Model changed = model_;
    changed.subgraphs[changed.entry] = std::move(main);
    return as_document(std::move(changed));
  }

  /// Of the constants in the subgraphs that `op` runs and that are not `counted` yet.
  std::int64_t nested_bytes(const Operator& op, std::set<int>& counted) const {
    std::size_t bytes = 0;
    for (std::vector<int> pending = op.subgraphs; !pending.empty();) {
      const int index = pending.back();
      pending.pop_back();
      if (!counted.insert(index).second) {
        continue;
      }
      for (const TensorDef& tensor : model_.subgraphs[index]->tensors) {
        bytes += tensor.is_constant() ? tensor.data.byte_size() : 0;
      }
      for (const Operator& inner : model_.subgraphs[index]->operators) {
        pending.insert(pending.end(), inner.subgraphs.begin(), inner.subgraphs.end());
      }
    }
    return static_cast<std::int64_t>(bytes);
  }

  Model model_;
};

}  // namespace

formats::DocumentPtr as_document(Model model) {
  return std::make_shared<const TfliteDocument>(std::move(model));
}

}  // namespace offramp::tflite
