#include "api/environment.hpp"

#include <algorithm>

#include "api/backends.hpp"
#include "api/dump.hpp"
#include "formats/open.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/rotary.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"

namespace offramp {
namespace {

/// More than any machine has cores, and few enough to start.
constexpr int max_threads = 4096;
constexpr std::string_view fusion = "fusion";
constexpr std::string_view in_place_caches = "in_place_caches";

/// Splits at the first `separator`; the second part is empty if there is none.
std::pair<std::string, std::string> split(const std::string& text, char separator) {
  const std::size_t at = text.find(separator);
  return {text.substr(0, at), at == std::string::npos ? "" : text.substr(at + 1)};
}

void check_option_key(const std::string& key) {
  const auto [backend, name] = split(key, '.');
  std::vector<std::string> known;
  try {
    known = find_backend(backend).option_keys();
  } catch (const DeviceError&) {
    // The same options may serve a machine that has this back end, so only there can they be
    // judged.
    if (!name.empty() && contains(module_names, backend)) {
      return;
    }
    fail<InputError>("unknown option '{}': expected DEVICE.NAME, such as 'cpu.winograd'", key);
  }
  if (!contains(known, name)) {
    fail<InputError>("unknown option '{}': the options of {} are {}", key, backend,
                     bracketed(known));
  }
}

std::shared_ptr<device::Device> open_device(const std::string& name, const Options& options) {
  const auto [backend_name, suffix] = split(name, ':');
  try {
    const device::Backend& backend = find_backend(backend_name);
    std::vector<std::string> suffixes;
    std::vector<device::Unit> named;
    for (const device::Unit& unit : backend.units()) {
      suffixes.push_back(unit.suffix);
      if (suffix.empty() || unit.suffix == suffix) {
        named.push_back(unit);
      }
    }
    if (named.empty()) {
      fail<DeviceError>("it has no unit '{}'; its units are {}", suffix, bracketed(suffixes));
    }
    device::DeviceConfig config{name, working_units(backend, named, 1).front().suffix,
                                options.precision, options.threads};
    for (const auto& [key, value] : options.options) {
      if (const auto parts = split(key, '.'); parts.first == backend_name) {
        config.options[parts.second] = value;
      }
    }
    return backend.open(config);
  } catch (const DeviceError& error) {
    fail<DeviceError>("device '{}' is not available: {}", name, error.what());
  }
}

/// Null if the CPU is the best there is.
std::shared_ptr<device::Device> open_best_hardware(const Options& options) {
  const auto pass_over = [](const std::string& name, const DeviceError& error) {
    log(LogLevel::Debug, fmt::format("auto passes over {}: {}", name, error.what()));
  };
  for (const std::string_view module : module_names) {
    const std::string name(module);
    std::vector<device::Unit> units;
    try {
      units = find_backend(name).units();
    } catch (const DeviceError& error) {
      pass_over(name, error);
    }
    for (std::size_t i = 0; i < units.size(); ++i) {
      try {
        if (units[i].is_hardware) {
          // The bare name would pick a later unit if this one did not work.
          find_backend(name).check(units[i]);
          return open_device(i == 0 ? name : name + ":" + units[i].suffix, options);
        }
      } catch (const DeviceError& error) {
        pass_over(name, error);
      }
    }
  }
  return nullptr;
}

void check_options(const Options& options) {
  if (options.devices.empty()) {
    throw InputError("devices: expected at least one, such as \"auto\" or \"cpu\", found none");
  }
  if (options.threads < 0 || options.threads > max_threads) {
    fail<InputError>("threads: expected 1 to {}, found {}", max_threads, options.threads);
  }
  for (const auto& [key, value] : options.options) {
    if (!formats::is_format_setting(key)) {
      check_option_key(key);
    }
  }
}

bool computes_in(const device::Device& device, DType dtype) {
  ir::Graph graph;
  const ir::ValueId x = graph.add_input("x", {dtype, {1, 1, 1, 8}});
  const ir::NodeId sum = graph.add_node(ir::Binary{ir::BinaryKind::Add}, {x, x}, {});
  graph.add_output("y", graph.node(sum).output());
  return !device.properties().is_cpu && !device.refusal(graph, sum);
}

/// A model's 16-bit type stays only if `precision` names it, and a device other than the CPU takes
/// tensors of that type.
std::vector<DType> types_to_widen(Precision precision, const runtime::Environment& environment) {
  std::vector<DType> types;
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const bool is_named =
        precision == (dtype == DType::Float16 ? Precision::Fp16 : Precision::Bf16);
    const auto takes_it = [&](const auto& device) { return computes_in(*device, dtype); };
    if (!is_named || std::ranges::none_of(environment.devices, takes_it)) {
      types.push_back(dtype);
    }
  }
  return types;
}

}  // namespace

passes::Settings pass_settings(const Options& options) {
  const std::vector<std::string> known = passes::pass_names();
  for (const std::string& name : options.disable) {
    if (name != fusion && name != in_place_caches && !contains(known, name)) {
      fail<InputError>("disable: expected any of {}, {}, {}, found '{}'", fusion, in_place_caches,
                       join(known), name);
    }
  }
  return {options.optimize ? options.disable : known, options.keep_fp32, graph_dumper()};
}

std::shared_ptr<runtime::Environment> make_environment(const Options& options) {
  check_options(options);
  auto environment = std::make_shared<runtime::Environment>();
  environment->fallback = options.fallback;
  environment->limits = options.limits;

  // The CPU and the reference take every node, so a device after them is only checked.
  std::string last_resort;
  for (const std::string& name : options.devices) {
    std::shared_ptr<device::Device> device;
    if (name == "auto") {
      device = open_best_hardware(options);
      environment->fallback =
          options.fallback == Fallback::Warn ? Fallback::Allow : options.fallback;
    } else if (name != "reference") {
      device = open_device(name, options);
    }
    if (last_resort.empty() && device) {
      environment->devices.push_back(std::move(device));
    }
    if (const std::string backend = split(name, ':').first;
        last_resort.empty() && (backend == "cpu" || backend == "reference")) {
      last_resort = backend;
    }
  }
  if (last_resort.empty()) {
    if (!environment->devices.empty()) {
      environment->wanted_count = std::ssize(environment->devices);
    }
    environment->devices.push_back(open_device("cpu", options));
  }
  environment->host_name = last_resort == "reference" ? "reference" : "cpu";
  passes::Settings settings = pass_settings(options);
  if (environment->devices.empty()) {
    settings.disabled = passes::pass_names();
  }
  settings.widened = types_to_widen(options.precision, *environment);
  if (!environment->devices.empty()) {
    const std::shared_ptr<device::Device> first = environment->devices.front();
    const bool has_cache_kernels = first->properties().writes_caches_in_place;
    environment->writes_caches_in_place =
        has_cache_kernels && options.optimize && !contains(options.disable, in_place_caches);
    const auto takes = [=](const ir::Graph& graph, ir::NodeId id) {
      return !first->refusal(graph, id);
    };
    // A device that compiles whole graphs is better served by the plain ops.
    const bool has_own_kernels = has_cache_kernels || first->properties().is_cpu;
    if (has_own_kernels && !first->properties().is_cpu) {
      settings.takes_counting = takes;
    }
    settings.keeps_layer = [=](const ir::Graph& graph, ir::NodeId id) {
      const ir::Op& op = graph.node(id).op;
      return op.is<ir::CacheAppend>() || op.is<ir::CachedAttention>() || op.is<ir::Rotary>()
                 ? has_cache_kernels
                 : has_own_kernels && takes(graph, id);
    };
  }
  environment->dump = settings.observer;
  environment->simplify = [settings](ir::Graph& graph) { passes::simplify(graph, settings); };
  environment->kept_on_cpu = options.keep_on_cpu;
  environment->fuses = !contains(options.disable, fusion);
  return environment;
}

}  // namespace offramp
