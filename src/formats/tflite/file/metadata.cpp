#include "formats/tflite/file/metadata.hpp"

#include <algorithm>
#include <array>

#include "formats/tflite/file/flat_table.hpp"
#include "support/fail.hpp"

namespace offramp::tflite {
namespace {

using Metadata = std::map<std::string, std::string>;

namespace description_field {
constexpr int subgraphs = 3, inputs = 2, outputs = 3, process_units = 4;
}

constexpr std::uint8_t normalization_unit = 1;

void add_text(Metadata& metadata, const std::string& key, const std::string& text) {
  if (!text.empty()) {
    metadata[key] = text;
  }
}

void describe_tensors(const std::vector<FlatTable>& tensors, std::string_view side,
                      Metadata& metadata) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string prefix = fmt::format("{}.{}.", side, i);
    add_text(metadata, prefix + "name", tensors[i].text(0));
    add_text(metadata, prefix + "description", tensors[i].text(1));
    for (const FlatTable& unit : tensors[i].tables(description_field::process_units)) {
      if (unit.scalar<std::uint8_t>(0) == normalization_unit) {
        add_text(metadata, prefix + "mean", join(unit.table(1).numbers<float>(0), ","));
        add_text(metadata, prefix + "std", join(unit.table(1).numbers<float>(1), ","));
      }
    }
  }
}

void add_model_description(std::string_view bytes, Metadata& metadata) {
  const std::shared_ptr<Buffer> aligned = host_memory().allocate(bytes.size());
  std::ranges::copy(bytes, static_cast<char*>(aligned->address()));
  const formats::ModelBytes nested(aligned);
  FlatBuffer buffer(nested);
  const FlatTable root = buffer.root();
  constexpr auto texts = std::to_array<std::pair<const char*, int>>(
      {{"name", 0}, {"description", 1}, {"version", 2}, {"author", 4}, {"license", 5}});
  for (const auto& [key, field] : texts) {
    add_text(metadata, key, root.text(field));
  }
  const std::vector<FlatTable> subgraphs = root.tables(description_field::subgraphs);
  if (!subgraphs.empty()) {
    describe_tensors(subgraphs[0].tables(description_field::inputs), "input", metadata);
    describe_tensors(subgraphs[0].tables(description_field::outputs), "output", metadata);
  }
}

}  // namespace

void add_metadata(const std::string& name, std::string_view bytes, Metadata& metadata) {
  if (name == "TFLITE_METADATA") {
    try {
      add_model_description(bytes, metadata);
    } catch (const ModelError&) {
      return;
    }
    return;
  }
  const std::string_view text = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
  const auto is_text = [](unsigned char byte) {
    return byte >= ' ' || byte == '\n' || byte == '\r' || byte == '\t';
  };
  if (std::ranges::all_of(text, is_text)) {
    add_text(metadata, name, std::string(text));
  }
}

}  // namespace offramp::tflite
