#include <algorithm>

#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "tools/cli/inputs.hpp"
#include "tools/cli/outputs.hpp"
#include "tools/cli/print.hpp"
#include "tools/cli/progress.hpp"
#include "tools/io/npz.hpp"

namespace offramp::cli {
namespace {

/// A sequence becomes NAME/0, NAME/1, ...; a map becomes NAME/keys and NAME/values.
void flatten(const std::string& name, const Value& value, io::Archive& archive) {
  if (value.is_tensor()) {
    archive.emplace_back(name, value.tensor());
  } else if (value.kind() == Value::Kind::Map) {
    archive.emplace_back(name + "/keys", value.keys());
    archive.emplace_back(name + "/values", value.values());
  } else if (value.kind() == Value::Kind::Sequence) {
    for (std::size_t i = 0; i < value.elements().size(); ++i) {
      flatten(fmt::format("{}/{}", name, i), value.elements()[i], archive);
    }
  }
}

std::string first_values(const Tensor& tensor) {
  constexpr std::int64_t shown = 5;
  const Tensor head =
      narrowed_view(tensor.reshaped({tensor.size()}), 0, 0, std::min(tensor.size(), shown));
  std::vector<std::string> parts;
  if (is_float(head.dtype())) {
    for (const double value : to_doubles(head)) {
      parts.push_back(fmt::format("{:.5g}", value));
    }
  } else if (head.dtype() != DType::Complex64 && head.dtype() != DType::Complex128) {
    const Tensor texts = cast(head, DType::String);
    parts.assign(texts.data<std::string>().begin(), texts.data<std::string>().end());
  }
  if (tensor.size() > std::ssize(parts)) {
    parts.emplace_back("...");
  }
  return join(parts, " ");
}

}  // namespace

void run(const Request& request) {
  protect_inputs(request, {request.output_file});
  const Model model = load_model(request);
  io::Archive outputs;
  const NamedValues inputs = read_inputs(request, model.inputs());
  for (const auto& [name, value] : with_progress("running", [&] { return model.run(inputs); })) {
    flatten(name, value, outputs);
  }
  if (!request.output_file.empty()) {
    try {
      io::write_npz(request.output_file, outputs);
    } catch (...) {
      rethrow_with_context(request.output_file);
    }
  }
  Json list = Json::array();
  std::vector<Row> rows;
  for (const auto& [name, tensor] : outputs) {
    list.push_back(
        {{"name", name}, {"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}});
    rows.push_back({name, fmt::format("{}{}", tensor.dtype(), bracketed(tensor.shape())),
                    first_values(tensor)});
  }
  if (request.json) {
    print_json({{"outputs", list}});
  } else {
    print_table(rows, "lll");
  }
}

}  // namespace offramp::cli
