#include <tim/vx/ops/nbg.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "backends/timvx/special_values.hpp"
#include "backends/timvx/target.hpp"
#include "device/disk_cache.hpp"
#include "platform/file.hpp"
#include "platform/shared_library.hpp"
#include "support/log.hpp"
#include "toolkits/whole_graph/device.hpp"
#include "toolkits/whole_graph/fixed_graph.hpp"

namespace offramp::timvx {
namespace {

using device::CompileError;

/// Guards every call, as neither TIM-VX nor its driver promises to be thread-safe.
std::mutex driver_mutex;

/// The driver ends the process if it finds no chip, so this must not ask it.
device::Unit find_unit() {
  if (SharedLibrary::if_loaded("libEmulator.so")) {
    const char* chip = secure_getenv("VSIMULATOR_CONFIG");
    if (chip == nullptr || secure_getenv("VIVANTE_SDK_DIR") == nullptr) {
      fail<DeviceError>("its simulator needs VSIMULATOR_CONFIG and VIVANTE_SDK_DIR");
    }
    return {"0", fmt::format("a simulator of {}", chip), false};
  }
  if (!may_read_and_write("/dev/galcore")) {
    fail<DeviceError>("there is no VeriSilicon NPU: /dev/galcore is missing or not accessible");
  }
  return {"0", "VeriSilicon NPU"};
}

/// TIM-VX tells neither its version nor its driver's, so both go by their files.
std::string library_identity() {
  std::string identity;
  const std::optional<SharedLibrary> self = SharedLibrary::if_loaded("libtim-vx.so");
  for (void* function : {reinterpret_cast<void*>(&vx::Context::Create),
                         self ? self->try_find("vxCreateContext") : nullptr}) {
    const std::filesystem::path file = file_of_code(function);
    std::error_code ignored;
    const auto changed = std::filesystem::last_write_time(file, ignored);
    identity += fmt::format(" {} {}", file.string(), changed.time_since_epoch().count());
  }
  return identity;
}

class Graph final : public whole_graph::Compiled {
 public:
  explicit Graph(std::unique_ptr<Target> compiled) : target_(std::move(compiled)) {
    target_->constants.clear();
  }

  ~Graph() override {
    const std::scoped_lock lock(driver_mutex);
    target_.reset();
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) override {
    const std::scoped_lock lock(driver_mutex);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Target::Handle& tensor = target_->inputs[i];
      check(tensor->CopyDataToTensor(inputs[i], tensor->GetSpec().GetByteSize()), "copy an input");
    }
    check(target_->graph->Run(), "run");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      check(target_->outputs[i]->CopyDataFromTensor(outputs[i]), "copy an output");
    }
  }

 private:
  static void check(bool succeeded, std::string_view doing) {
    if (!succeeded) {
      fail<DeviceError>("TIM-VX failed to {}; its log on standard error may say why", doing);
    }
  }

  std::unique_ptr<Target> target_;
};

/// Empty if the driver cannot make one.
std::string binary_of(vx::Graph& graph) {
  std::size_t size = 0;
  std::string binary(graph.CompileToBinary(nullptr, &size) ? size : 0, '\0');
  return !binary.empty() && graph.CompileToBinary(binary.data(), &size) ? binary : "";
}

/// A binary graph takes its ports in the order in which `source` lists them. Null on failure.
std::unique_ptr<Target> load_binary(vx::Context& context, std::string binary,
                                    const Target& source) {
  auto loaded = std::make_unique<Target>(context);
  const auto recreate = [&](const Translator::Handles& listed, const Translator::Handles& ports,
                            Translator::Handles& copies) {
    Translator::Handles ordered;
    for (const Target::Handle& port : ports) {
      copies.push_back(loaded->graph->CreateTensor(port->GetSpec()));
    }
    for (const Target::Handle& port : listed) {
      ordered.push_back(copies.at(std::ranges::find(ports, port) - ports.begin()));
    }
    return ordered;
  };
  const auto inputs = recreate(source.graph->InputsTensor(), source.inputs, loaded->inputs);
  const auto outputs = recreate(source.graph->OutputsTensor(), source.outputs, loaded->outputs);
  loaded->binary = std::make_shared<std::string>(std::move(binary));
  loaded->graph
      ->CreateOperation<vx::ops::NBG>(loaded->binary->c_str(), inputs.size(), outputs.size())
      ->BindInputs(inputs)
      .BindOutputs(outputs);
  return loaded->graph->Compile() ? std::move(loaded) : nullptr;
}

class Device final : public whole_graph::Device {
 public:
  explicit Device(const device::DeviceConfig& config)
      : whole_graph::Device(config, {find_unit().description + ", fp32 and int8"}),
        uses_cache_(config.flag("cache", true)) {
    const std::scoped_lock lock(driver_mutex);
    context_ = vx::Context::Create();
  }

  ~Device() override {
    const std::scoped_lock lock(driver_mutex);
    context_.reset();
  }

  void check(const ir::Graph& graph, ir::NodeId node) const override {
    translator().check(graph, node);
    check_special_values(graph, graph.node(node));
  }

  std::unique_ptr<whole_graph::Compiled> build(const ir::Graph& graph,
                                               bool /*is_only_shape*/) const override {
    const std::scoped_lock lock(driver_mutex);
    std::unique_ptr<Target> target = uses_cache_ ? through_binary(graph) : nullptr;
    if (!target) {
      // A graph is verified only once, so one that has failed cannot be tried again.
      target = translate(graph);
      if (!target->graph->Compile()) {
        fail<CompileError>("TIM-VX rejects the graph; its log on standard error may say why");
      }
    }
    return std::make_unique<Graph>(std::move(target));
  }

 private:
  std::unique_ptr<Target> translate(const ir::Graph& graph) const {
    auto target = std::make_unique<Target>(*context_);
    translator().translate(graph, *target);
    return target;
  }

  std::unique_ptr<Target> through_binary(const ir::Graph& graph) const {
    const std::unique_ptr<Target> source = translate(graph);
    const std::string key = description() + library_identity() + whole_graph::identity_of(graph);
    if (std::optional<std::string> known = cache_.load(key)) {
      if (auto loaded = load_binary(*context_, std::move(*known), *source)) {
        log(LogLevel::Debug, "timvx: took a binary graph from the cache");
        return loaded;
      }
    }
    const std::string binary = binary_of(*source->graph);
    std::unique_ptr<Target> loaded =
        binary.empty() ? nullptr : load_binary(*context_, binary, *source);
    if (loaded) {
      cache_.store(key, binary);
    } else {
      log(LogLevel::Info,
          "timvx: the driver makes no usable binary of a graph, so it is not cached");
    }
    return loaded;
  }

  bool uses_cache_;
  device::DiskCache cache_{"timvx"};
  std::shared_ptr<vx::Context> context_;
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override { return {find_unit()}; }

  std::vector<std::string> option_keys() const override {
    return {"cache", Device::Traits::kept_shapes_key};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return std::make_shared<Device>(config);
  }
};

}  // namespace
}  // namespace offramp::timvx

OFFRAMP_BACKEND_MODULE(offramp::whole_graph::instance_of<offramp::timvx::Backend>)
