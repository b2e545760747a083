#include "backends/openvino/core.hpp"

#include <algorithm>
#include <atomic>

#include "device/device.hpp"
#include "platform/library_search.hpp"
#include "platform/process.hpp"
#include "platform/work_folder.hpp"
#include "support/log.hpp"

namespace offramp::openvino {
namespace {

using device::CompileError;

Owned<ov_core_t> make_core() {
  return make<ov_core_t>("start", api().ov_core_create);
}

std::string read_property(const ov_core_t* core, const std::string& unit, const char* key) {
  return make<char>("describe its device", api().ov_core_get_property, core, unit.c_str(), key)
      .get();
}

/// Asking OpenVINO loads all its plugins, which every "auto" would pay for.
bool may_have_accelerator() {
  const auto patterns = {"/dev/accel/accel*", "/dev/dri/renderD*", "/dev/dxg"};
  return std::ranges::any_of(patterns,
                             [](const char* pattern) { return !matching_paths(pattern).empty(); });
}

std::vector<std::string> available_devices(const ov_core_t* core) {
  ov_available_devices_t list{};
  check(api().ov_core_get_available_devices(core, &list), "list its devices");
  std::vector<std::string> names(list.devices, list.devices + list.size);
  api().ov_available_devices_free(&list);
  return names;
}

}  // namespace

std::vector<device::Unit> find_units() {
  std::vector<device::Unit> units = {{"CPU", "the CPU, through OpenVINO " + version(), false}};
  if (may_have_accelerator()) {
    const Owned<ov_core_t> core = make_core();
    for (const std::string& name : available_devices(core.get())) {
      if (name != "CPU") {
        units.push_back({name, read_property(core.get(), name, "FULL_DEVICE_NAME")});
      }
    }
  }
  return units;
}

Core::Core(const device::DeviceConfig& config)
    : unit_(config.unit),
      core_(make_core()),
      uses_cache_(config.flag("cache", true)),
      dump_folder_(config.text("dump", "")) {
  description_ = property("FULL_DEVICE_NAME");
  description_.erase(description_.find_last_not_of(' ') + 1);
  description_ += ", OpenVINO " + version().substr(0, version().find('-'));
  settings_ = fmt::format("{} {} {} {}", unit_, description_, version(),
                          property("OPTIMIZATION_CAPABILITIES"));
  const std::string hint = config.text("hint", "latency");
  if (hint != "latency" && hint != "throughput") {
    fail<InputError>("option 'openvino.hint': expected latency or throughput, found '{}'", hint);
  }
  favours_throughput_ = hint == "throughput";
  set("PERFORMANCE_HINT", favours_throughput_ ? "THROUGHPUT" : "LATENCY");
  if (is_cpu() && config.threads > 0) {
    set("INFERENCE_NUM_THREADS", std::to_string(config.threads));
    description_ += fmt::format(", {} thread{}", config.threads, config.threads == 1 ? "" : "s");
  }
  set_precision(config.precision);
  add_extensions(config.text("extensions", ""));
}

std::string Core::property(const char* key) const {
  return read_property(core_.get(), unit_, key);
}

void Core::set(const char* key, const std::string& value) {
  check(api().ov_core_set_property(core_.get(), unit_.c_str(), key, value.c_str()),
        fmt::format("set {} to {}", key, value));
  settings_ += fmt::format(" {}={}", key, value);
}

/// Left alone, OpenVINO picks the fastest type, and quantises activations beside packed weights.
void Core::set_precision(Precision precision) {
  const std::string capabilities = " " + property("OPTIMIZATION_CAPABILITIES") + " ";
  const auto has = [&](const char* word) { return capabilities.find(word) != std::string::npos; };
  const bool is_half = precision == Precision::Fp16 && has(" FP16 ");
  const bool is_brain = precision == Precision::Bf16 && has(" BF16 ");
  lowers_precision_ = is_half || is_brain;
  if (unit_.starts_with("NPU") && !is_half) {
    fail<DeviceError>("the NPU computes only in fp16; ask for that precision");
  }
  set("INFERENCE_PRECISION_HINT", is_half ? "f16" : is_brain ? "bf16" : "f32");
  if (!unit_.starts_with("NPU")) {
    set("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0");
  }
  description_ += fmt::format(", {}", lowers_precision_ ? precision : Precision::Fp32);
}

void Core::add_extensions(std::string_view paths) {
  while (!paths.empty()) {
    const std::string path(paths.substr(0, paths.find(':')));
    paths.remove_prefix(std::min(path.size() + 1, paths.size()));
    check<InputError>(api().ov_core_add_extension(core_.get(), path.c_str()),
                      fmt::format("load the extension '{}'", path));
    // What an extension does to a model cannot be part of a key.
    uses_cache_ = false;
  }
}

Owned<ov_model_t> Core::read(const std::filesystem::path& path) const {
  return make<ov_model_t, ModelError>("read the model", api().ov_core_read_model, core_.get(),
                                      path.c_str(), "");
}

Owned<ov_model_t> Core::parse(std::string_view text, std::string_view weights) const {
  Owned<ov_tensor_t> bytes;
  if (std::int64_t size = std::ssize(weights); size > 0) {
    constexpr auto unsigned_byte = static_cast<ov_element_type_e>(16);
    bytes = make<ov_tensor_t, ModelError>("take the weights", api().ov_tensor_create_from_host_ptr,
                                          unsigned_byte, ov_shape_t{1, &size},
                                          const_cast<char*>(weights.data()));
  }
  return make<ov_model_t, ModelError>("read the model", api().ov_core_read_model_from_memory_buffer,
                                      core_.get(), text.data(), text.size(), bytes.get());
}

CompiledModel Core::compile(const std::string& identity,
                            const std::function<Owned<ov_model_t>()>& read,
                            bool avoids_int8) const {
  const bool is_cached = uses_cache_ && !identity.empty() && dump_folder_.empty();
  const std::string key = settings_ + identity;
  if (std::optional<CompiledModel> known = is_cached ? import(key) : std::nullopt) {
    return std::move(*known);
  }
  Owned<ov_model_t> model;
  try {
    model = read();
  } catch (const ModelError& error) {
    throw CompileError(error.what());
  }
  if (!dump_folder_.empty()) {
    dump(model.get());
  }
  ov_compiled_model_t* made = nullptr;
  check<CompileError>(
      api().ov_core_compile_model(core_.get(), model.get(), unit_.c_str(), avoids_int8 ? 2 : 0,
                                  &made, "LP_TRANSFORMS_MODE", "NO"),
      "compile");
  CompiledModel compiled{nullptr, Owned<ov_compiled_model_t>(made)};
  if (is_cached) {
    store(key, compiled);
  }
  return compiled;
}

std::optional<CompiledModel> Core::import(const std::string& key) const {
  std::optional<std::string> entry = cache_.load(key);
  if (!entry) {
    return std::nullopt;
  }
  const auto blob = std::make_shared<const std::string>(std::move(*entry));
  try {
    CompiledModel model{blob,
                        make<ov_compiled_model_t>("import", api().ov_core_import_model, core_.get(),
                                                  blob->data(), blob->size(), unit_.c_str())};
    log(LogLevel::Debug, "openvino: took a compiled model from the cache");
    return model;
  } catch (const DeviceError& error) {
    log(LogLevel::Info, error.what());
    return std::nullopt;
  }
}

void Core::store(const std::string& key, const CompiledModel& model) const {
  try {
    const WorkFolder folder;
    check(
        api().ov_compiled_model_export_model(model.handle.get(), (folder.path() / "blob").c_str()),
        "export");
    cache_.store(key, folder.read("blob"));
  } catch (const DeviceError& error) {
    log(LogLevel::Info, error.what());
  }
}

/// The C interface cannot save a model. Its handle is a std::shared_ptr<ov::Model> and no more, so
/// it can be passed to ov::save_model, whose mangled name pins the types of its parameters.
void Core::dump(const ov_model_t* model) const {
  using Save = void (*)(const ov_model_t*, const std::filesystem::path&, bool compress_to_fp16);
  const auto save = reinterpret_cast<Save>(api().library.find(
      "_ZN2ov10save_modelERKSt10shared_ptrIKNS_5ModelEERKNSt10filesystem7__cxx114pathEb"));
  static std::atomic<int> count = 0;
  const std::filesystem::path path =
      dump_folder_ / fmt::format("partition-{}-{}.xml", process_id(), count++);
  try {
    std::filesystem::create_directories(dump_folder_);
    save(model, path, false);
  } catch (const std::exception& error) {
    fail<InputError>("option 'openvino.dump': cannot write '{}': {}", path.string(), error.what());
  }
}

}  // namespace offramp::openvino
