// An explanation as a picture of the model's graph, coloured by device.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "offramp/report.hpp"
#include "support/format.hpp"
#include "support/table.hpp"
#include "tools/analysis/report_json.hpp"

namespace offramp {
namespace {

constexpr auto device_colours = std::to_array<std::string_view>(
    {"#a6d4f2", "#f7c873", "#9fdcc0", "#e5b5d2", "#f3ed8f", "#f0a987"});
constexpr std::string_view unplaced_colour = "#eeeeee";

/// For a quoted label, where Graphviz gives meaning to backslashes and to HTML's entities.
std::string escaped(const std::string& name) {
  std::string text;
  for (const char letter : analysis::valid_utf8(name)) {
    if (letter == '"' || letter == '\\') {
      text += {'\\', letter};
    } else if (letter == '&') {
      text += "&amp;";
    } else {
      text += static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
    }
  }
  return text;
}

class DotWriter {
 public:
  explicit DotWriter(const Explanation& explanation) {
    for (const Explanation::Device& device : explanation.devices) {
      colour_of(device.name);
    }
    for (const Explanation::Partition& part : explanation.partitions) {
      for (const NodeName& node : part.nodes) {
        devices_.emplace(node.name, part.device);
      }
    }
    for (const Explanation::Transfer& transfer : explanation.transfers) {
      transfers_[transfer.value] =
          transfer.bytes ? with_prefix(static_cast<double>(*transfer.bytes), "B") : transfer.type;
    }
  }

  /// Leaves out what follows from constants alone.
  void add(const Explanation::Node& node) {
    const auto is_constant = [&](const std::string& value) { return constants_.contains(value); };
    const auto device = devices_.find(node.node.name);
    const bool is_placed = device != devices_.end();
    if (!is_placed && std::ranges::all_of(node.inputs, is_constant)) {
      constants_.insert(node.outputs.begin(), node.outputs.end());
      return;
    }
    const Vertex vertex{vertex_count_++, is_placed ? device->second : ""};
    text_ += fmt::format("  n{} [label=\"{}\\n{}\\n{}\", fillcolor=\"{}\"];\n", vertex.number,
                         escaped(node.node.op), escaped(node.node.name), escaped(vertex.device),
                         is_placed ? colour_of(vertex.device) : unplaced_colour);
    for (const std::string& input : node.inputs) {
      if (!is_constant(input)) {
        add_edge(input, vertex);
      }
    }
    for (const std::string& output : node.outputs) {
      makers_[output] = vertex;
    }
  }

  std::string finish() const {
    return "digraph model {\n  node [shape=box, style=\"rounded,filled\", fontname=sans];\n" +
           text_ + "}\n";
  }

 private:
  struct Vertex {
    int number = 0;
    std::string device;
  };

  std::string_view colour_of(const std::string& device) {
    return device_colours[colours_.emplace(device, colours_.size()).first->second %
                          device_colours.size()];
  }

  void add_edge(const std::string& value, const Vertex& reader) {
    const auto [maker, is_input] = makers_.emplace(value, Vertex{vertex_count_, ""});
    if (is_input) {
      text_ += fmt::format("  n{} [label=\"{}\", shape=ellipse, fillcolor=white];\n",
                           vertex_count_++, escaped(value));
    }
    const bool crosses = transfers_.contains(value) && !reader.device.empty() &&
                         maker->second.device != reader.device;
    text_ += fmt::format(
        "  n{} -> n{}{};\n", maker->second.number, reader.number,
        crosses ? fmt::format(" [color=red, label=\" {}\"]", escaped(transfers_[value])) : "");
  }

  std::map<std::string, std::size_t> colours_;
  std::map<std::string, std::string> devices_;
  std::map<std::string, std::string> transfers_;
  std::map<std::string, Vertex> makers_;
  std::set<std::string> constants_;
  int vertex_count_ = 0;
  std::string text_;
};

std::string page_with(const std::string& explanation, const std::string& profile) {
  std::string page =
#include "explain_page.inc"
      ;
  std::string data;
  for (const char letter : fmt::format("[{}, {}]", explanation, profile)) {
    // Without a '<', no name can end the script element that holds the data.
    data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
  }
  const std::string_view marker = "REPORTS_AS_JSON";
  return page.replace(page.find(marker), marker.size(), data);
}

}  // namespace

std::string to_dot(const Explanation& explanation) {
  DotWriter writer(explanation);
  for (const Explanation::Node& node : explanation.graph) {
    writer.add(node);
  }
  return writer.finish();
}

std::string to_html(const Explanation& explanation) {
  return page_with(to_json(explanation), "null");
}

std::string to_html(const Explanation& explanation, const Profile& profile) {
  return page_with(to_json(explanation), to_json(profile));
}

}  // namespace offramp
