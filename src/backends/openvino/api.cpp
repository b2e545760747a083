#include "backends/openvino/api.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "platform/library_search.hpp"

namespace offramp::openvino {
namespace {

/// Older releases number the element types differently.
constexpr std::string_view oldest_version = "2025.2";

std::vector<std::string> candidates() {
  std::vector<std::string> paths;
  const auto add = [&](const std::vector<std::string>& more) {
    paths.insert(paths.end(), more.begin(), more.end());
  };
  if (const char* root = secure_getenv("INTEL_OPENVINO_DIR")) {
    add(matching_paths(std::string(root) + "/runtime/lib/*/libopenvino_c.so*"));
  }
  add(python_package_files("openvino/libs/libopenvino_c.so*"));
  add({"libopenvino_c.so"});
  add(matching_paths("/usr/lib*/libopenvino_c.so.*"));
  add(matching_paths("/usr/lib/*-linux-gnu/libopenvino_c.so.*"));
  return paths;
}

std::string read_version(const Api& loaded) {
  ov_version_t found{};
  loaded.ov_get_openvino_version(&found);
  std::string text = found.buildNumber != nullptr ? found.buildNumber : "";
  loaded.ov_version_free(&found);
  return text;
}

Api load() {
  Api loaded{SharedLibrary(candidates(), "OpenVINO is not installed; try 'pip install openvino'")};
  if (const std::string found = read_version(loaded); found < oldest_version) {
    fail<DeviceError>("expected OpenVINO {} or later, found {}", oldest_version, found);
  }
  return loaded;
}

DType dtype_of(ov_element_type_e code) {
  using enum DType;
  // In the order of ov_element_type_e.
  constexpr std::array dtypes = {Undefined, Bool,      BFloat16,  Float16,   Float32,
                                 Float64,   Undefined, Int8,      Int16,     Int32,
                                 Int64,     Undefined, Undefined, Undefined, Undefined,
                                 Undefined, UInt8,     UInt16,    UInt32,    UInt64};
  const auto position = static_cast<std::size_t>(code);
  return position < dtypes.size() ? dtypes[position] : Undefined;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

const std::string& version() {
  static const std::string text = read_version(api());
  return text;
}

std::string last_error() {
  const Owned<char> message(const_cast<char*>(api().ov_get_last_err_msg()));
  std::string gist;
  for (std::string_view rest = message ? message.get() : "no reason given"; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (!line.empty() && !line.starts_with("Exception from ")) {
      gist.append(gist.empty() ? "" : " ").append(line);
    }
  }
  return gist;
}

ir::Type type_of(const ov_output_const_port_t* port) {
  ov_element_type_e code{};
  ov_partial_shape_t shape{};
  check(api().ov_port_get_element_type(port, &code), "give the type of a port");
  check(api().ov_port_get_partial_shape(port, &shape), "give the shape of a port");
  const auto is_fixed = [](ov_dimension_t size) { return size.min == size.max && size.min >= 0; };
  ir::Type type{.dtype = dtype_of(code), .ranked = is_fixed(shape.rank)};
  for (std::int64_t axis = 0; type.ranked && axis < shape.rank.min; ++axis) {
    type.shape.push_back(is_fixed(shape.dims[axis]) ? shape.dims[axis].min : Dim::unknown());
  }
  api().ov_partial_shape_free(&shape);
  return type;
}

}  // namespace offramp::openvino
