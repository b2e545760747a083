#include <algorithm>
#include <unordered_set>

#include "formats/tflite/file/builtins.hpp"
#include "formats/tflite/file/metadata.hpp"
#include "formats/tflite/file/tensor_reader.hpp"
#include "support/fail.hpp"

namespace offramp::tflite {
namespace {

namespace model_field {
constexpr int version = 0, operator_codes = 1, subgraphs = 2, description = 3, buffers = 4,
              metadata = 6, signature_defs = 7;
}
namespace code_field {
constexpr int deprecated_builtin_code = 0, custom_code = 1, builtin_code = 3;
}
namespace subgraph_field {
constexpr int tensors = 0, inputs = 1, outputs = 2, operators = 3;
}
namespace operator_field {
constexpr int opcode_index = 0, inputs = 1, outputs = 2, custom_options = 5,
              large_custom_options_offset = 9, large_custom_options_size = 10;
}
namespace signature_field {
constexpr int inputs = 0, outputs = 1, signature_key = 2, subgraph_index = 4;
}
/// Metadata, and the ports of a signature, pair a name with an index.
namespace pair_field {
constexpr int name = 0, index = 1;
}

constexpr std::uint32_t schema_version = 3;

int checked_index(std::int64_t index, std::size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<std::int64_t>(count)) {
    fail<ModelError>("{} {} is asked for, but there are {}", what, index, count);
  }
  return static_cast<int>(index);
}

/// Hands out names, each once.
class UniqueNames {
 public:
  /// `number` tells the holder from any other that wants the same name.
  std::string claim(const std::string& wanted, std::string_view kind, std::size_t number) {
    std::string name = wanted.empty() ? fmt::format("{}_{}", kind, number) : wanted;
    while (!taken_.insert(name).second) {
      name += fmt::format("_{}", number);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
};

/// Ports choose first. One that has a name, from a signature, gives it to its tensor.
void settle_names(Subgraph& graph) {
  UniqueNames names;
  std::vector<bool> is_settled(graph.tensors.size(), false);
  for (std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      std::string& name = graph.tensors[port.tensor].name;
      if (!is_settled[port.tensor]) {
        name = port.name = names.claim(port.name.empty() ? name : port.name, "tensor", port.tensor);
        is_settled[port.tensor] = true;
      } else {
        const bool is_same = port.name.empty() || port.name == name;
        port.name = is_same ? name : names.claim(port.name, "tensor", port.tensor);
      }
    }
  }
  for (std::size_t i = 0; i < graph.tensors.size(); ++i) {
    if (!is_settled[i]) {
      graph.tensors[i].name = names.claim(graph.tensors[i].name, "tensor", i);
    }
  }
  for (std::size_t i = 0; i < graph.operators.size(); ++i) {
    Operator& op = graph.operators[i];
    op.name = op.outputs.empty() ? names.claim({}, op.type, i) : graph.tensors[op.outputs[0]].name;
  }
}

/// A tensor that is given or computed is no constant, even if the file has elements for it.
void forget_overwritten_data(Subgraph& graph) {
  for (const Port& input : graph.inputs) {
    graph.tensors[input.tensor].data = {};
  }
  for (const Operator& op : graph.operators) {
    for (const int output : op.outputs) {
      graph.tensors[output].data = {};
    }
  }
}

class ModelReader {
 public:
  ModelReader(const formats::ModelBytes& bytes, const Limits& limits)
      : file_(bytes),
        root_(file_.root()),
        codes_(root_.tables(model_field::operator_codes)),
        subgraphs_(root_.tables(model_field::subgraphs)),
        tensors_(file_, root_.tables(model_field::buffers), limits) {}

  Model read(const std::optional<std::string>& signature_key) {
    if (subgraphs_.empty()) {
      fail<ModelError>("the TFLite file holds no graph");
    }
    if (const auto version = root_.scalar<std::uint32_t>(model_field::version);
        version != schema_version) {
      fail<ModelError>("expected version {} of TFLite's schema, found {}", schema_version, version);
    }
    Model model;
    read_metadata(model);
    const FlatTable signature = choose_signature(signature_key, model);
    model.entry = checked_index(signature.scalar<std::uint32_t>(signature_field::subgraph_index),
                                subgraphs_.size(), "subgraph");
    for (int i = 0; i < std::ssize(subgraphs_); ++i) {
      model.subgraphs.push_back(std::make_shared<const Subgraph>(
          read_subgraph(subgraphs_[i], i == model.entry ? signature : FlatTable())));
    }
    return model;
  }

 private:
  std::string_view contents(std::string_view place) {
    file_.spend(place.size());
    return file_.bytes().read(place);
  }

  void read_metadata(Model& model) {
    if (std::string text = root_.text(model_field::description); !text.empty()) {
      model.metadata["description"] = std::move(text);
    }
    for (const FlatTable& entry : root_.tables(model_field::metadata)) {
      add_metadata(entry.text(pair_field::name),
                   contents(tensors_.buffer(entry.scalar<std::uint32_t>(pair_field::index))),
                   model.metadata);
    }
  }

  /// Also lists the signatures in the metadata.
  FlatTable choose_signature(const std::optional<std::string>& key, Model& model) const {
    FlatTable chosen;
    std::vector<std::string> keys;
    for (const FlatTable& signature : root_.tables(model_field::signature_defs)) {
      keys.push_back(signature.text(signature_field::signature_key));
      chosen = keys.back() == key ? signature : chosen;
    }
    if (key && !chosen) {
      fail<InputError>("the model has no signature '{}'; its signatures are {}", *key,
                       bracketed(keys));
    }
    if (!keys.empty()) {
      model.metadata["signatures"] = join(keys);
    }
    return chosen;
  }

  Subgraph read_subgraph(const FlatTable& table, const FlatTable& signature) {
    Subgraph graph{tensors_.read(table.tables(subgraph_field::tensors)), {}, {}, {}};
    const auto ports = [&](int field, int named_field) {
      std::vector<Port> found;
      for (const FlatTable& port : signature.tables(named_field)) {
        found.push_back(
            {port.text(pair_field::name), port.scalar<std::int32_t>(pair_field::index)});
      }
      for (const int index :
           signature ? std::vector<int>() : table.numbers<std::int32_t, int>(field)) {
        found.push_back({{}, index});
      }
      for (const Port& port : found) {
        file_.spend(
            graph.tensors[checked_index(port.tensor, graph.tensors.size(), "tensor")].name.size());
      }
      return found;
    };
    graph.inputs = ports(subgraph_field::inputs, signature_field::inputs);
    graph.outputs = ports(subgraph_field::outputs, signature_field::outputs);
    for (const FlatTable& op : table.tables(subgraph_field::operators)) {
      try {
        graph.operators.push_back(read_operator(op, graph));
      } catch (const Error&) {
        rethrow_with_context(fmt::format("operator {}", graph.operators.size()));
      }
    }
    settle_names(graph);
    forget_overwritten_data(graph);
    return graph;
  }

  Operator read_operator(const FlatTable& table, const Subgraph& graph) {
    const FlatTable& code = codes_[checked_index(
        table.scalar<std::uint32_t>(operator_field::opcode_index), codes_.size(), "operator code")];
    // The older field holds only numbers up to 127.
    const std::int32_t number =
        std::max<std::int32_t>(code.scalar<std::uint8_t>(code_field::deprecated_builtin_code),
                               code.scalar<std::int32_t>(code_field::builtin_code));
    Operator op{{}, builtin_name(number), number == custom_code};
    op.inputs = table.numbers<std::int32_t, int>(operator_field::inputs);
    op.outputs = table.numbers<std::int32_t, int>(operator_field::outputs);
    if (op.is_custom) {
      op.type = code.text(code_field::custom_code);
      op.custom_options = read_custom_options(table);
    } else {
      read_builtin_options(table, op);
    }
    for (const int input : op.inputs) {
      if (input != absent) {
        checked_index(input, graph.tensors.size(), "tensor");
      }
    }
    for (const int output : op.outputs) {
      file_.spend(graph.tensors[checked_index(output, graph.tensors.size(), "tensor")].name.size());
    }
    for (const int subgraph : op.subgraphs) {
      checked_index(subgraph, subgraphs_.size(), "subgraph");
    }
    return op;
  }

  std::string read_custom_options(const FlatTable& op) {
    const auto offset = op.scalar<std::uint64_t>(operator_field::large_custom_options_offset);
    const auto size = op.scalar<std::uint64_t>(operator_field::large_custom_options_size);
    return offset > 1 ? std::string(contents(tensors_.range(offset, size)))
                      : op.text(operator_field::custom_options);
  }

  FlatBuffer file_;
  FlatTable root_;
  std::vector<FlatTable> codes_;
  std::vector<FlatTable> subgraphs_;
  TensorReader tensors_;
};

}  // namespace

bool is_tflite(std::string_view head) {
  constexpr std::size_t identifier_at = 4;
  return head.size() > identifier_at && head.substr(identifier_at).starts_with("TFL3");
}

Model read_model(const formats::ModelBytes& bytes, const std::optional<std::string>& signature,
                 const Limits& limits) {
  Model model;
  try {
    model = ModelReader(bytes, limits).read(signature);
  } catch (const Error&) {
    bytes.require_unchanged();
    throw;
  }
  bytes.require_unchanged();
  return model;
}

}  // namespace offramp::tflite
