#include "api/source.hpp"

#include <set>

#include "support/fail.hpp"

namespace offramp {
namespace {

void check_node_names(const formats::Document& document, const std::vector<std::string>& given,
                      std::string_view option) {
  if (given.empty()) {
    return;
  }
  const std::set<std::string_view> names = document.node_names();
  for (const std::string& name : given) {
    if (!names.contains(name)) {
      fail<InputError>("{}: the model has no node or op type named '{}'", option, name);
    }
  }
}

void check_custom_ops(const std::vector<CustomOp>& ops) {
  std::set<std::string_view> names;
  for (const CustomOp& op : ops) {
    if (op.name.empty() || !op.infer || !op.run) {
      fail<InputError>("the custom op '{}' needs a name, a shape rule and a function", op.name);
    }
    if (!names.insert(op.name).second) {
      fail<InputError>("there are two custom ops named '{}'", op.name);
    }
  }
}

}  // namespace

std::string describe(const ModelSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
    return path->string();
  }
  return std::holds_alternative<const Graph*>(source.content) ? "the graph"
                                                              : "the model given as bytes";
}

formats::ImportOptions import_options(const formats::Document& document, const Options& options) {
  check_custom_ops(options.custom_ops);
  check_node_names(document, options.keep_fp32, "keep_fp32");
  check_node_names(document, options.keep_on_cpu, "keep_on_cpu");
  return {.outputs = options.outputs,
          .shapes = options.shapes,
          .limits = options.limits,
          .preprocess = options.preprocess,
          .custom_ops = options.custom_ops};
}

}  // namespace offramp
