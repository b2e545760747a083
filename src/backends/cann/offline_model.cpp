#include "backends/cann/offline_model.hpp"

#include <algorithm>
#include <mutex>

#include "support/fail.hpp"

namespace offramp::cann {
namespace {

struct Release {
  void operator()(void* memory) const { acl().aclrtFree(memory); }
  void operator()(aclDataBuffer* buffer) const { acl().aclDestroyDataBuffer(buffer); }
  void operator()(aclmdlDataset* dataset) const { acl().aclmdlDestroyDataset(dataset); }
  void operator()(aclmdlDesc* description) const { acl().aclmdlDestroyDesc(description); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

template <class T>
Owned<T> own(T* made, std::string_view doing) {
  if (made == nullptr) {
    fail_to(doing);
  }
  return Owned<T>(made);
}

/// The bytes stay, as AscendCL does not promise to copy them.
class LoadedModel {
 public:
  explicit LoadedModel(std::string bytes) : bytes_(std::move(bytes)) {
    check(acl().aclmdlLoadFromMem(bytes_.data(), bytes_.size(), &id_), "load the offline model");
  }
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel() { acl().aclmdlUnload(id_); }

  std::uint32_t id() const { return id_; }

 private:
  std::string bytes_;
  std::uint32_t id_ = 0;
};

/// How to ask about a model's inputs, or its outputs.
struct Queries {
  decltype(&aclmdlGetNumInputs) count;
  decltype(&aclmdlGetInputNameByIndex) name;
  decltype(&aclmdlGetInputSizeByIndex) size;
};

/// The device's buffers for the inputs or the outputs, in the offline model's order.
struct Dataset {
  struct Slot {
    /// Among the graph's ports.
    std::size_t position;
    std::size_t bytes;
    Owned<void> memory = {};
    Owned<aclDataBuffer> buffer = {};
  };

  std::vector<Slot> slots;
  Owned<aclmdlDataset> handle = own(acl().aclmdlCreateDataset(), "create a dataset");

  void add(std::size_t position, std::size_t bytes) {
    void* memory = nullptr;
    check(acl().aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST),
          fmt::format("allocate {} bytes", bytes));
    Slot& slot = slots.emplace_back(position, bytes, Owned<void>(memory));
    slot.buffer = own(acl().aclCreateDataBuffer(memory, bytes), "create a data buffer");
    check(acl().aclmdlAddDatasetBuffer(handle.get(), slot.buffer.get()), "fill a dataset");
  }
};

/// An output goes by "NODE:INDEX:NAME".
std::size_t find_port(const std::vector<ir::Port>& ports, const char* label) {
  std::string_view name = label == nullptr ? "" : label;
  name.remove_prefix(name.rfind(':') + 1);
  const auto found =
      std::ranges::find_if(ports, [&](const ir::Port& port) { return port.name == name; });
  if (found == ports.end()) {
    fail<DeviceError>("the offline model has a port '{}' that the graph lacks", name);
  }
  return found - ports.begin();
}

Dataset make_dataset(aclmdlDesc* description, const Queries& ask, const ir::Graph& graph,
                     const std::vector<ir::Port>& ports) {
  Dataset dataset;
  for (std::size_t i = 0; i < ask.count(description); ++i) {
    const std::size_t position = find_port(ports, ask.name(description, i));
    const ir::Type& type = graph.type(ports[position].value);
    if (const std::size_t size = ask.size(description, i); size != whole_graph::bytes_of(type)) {
      fail<DeviceError>("expected {}, but the offline model has {} bytes for it", type, size);
    }
    dataset.add(position, whole_graph::bytes_of(type));
  }
  return dataset;
}

class OfflineModel final : public whole_graph::Compiled {
 public:
  OfflineModel(const Context& context, std::string bytes, const ir::Graph& graph)
      : context_(context), model_(std::move(bytes)) {
    const Api& api = acl();
    const Owned<aclmdlDesc> description = own(api.aclmdlCreateDesc(), "describe a model");
    check(api.aclmdlGetDesc(description.get(), model_.id()), "describe a model");
    inputs_ = make_dataset(
        description.get(),
        {api.aclmdlGetNumInputs, api.aclmdlGetInputNameByIndex, api.aclmdlGetInputSizeByIndex},
        graph, graph.inputs());
    outputs_ = make_dataset(
        description.get(),
        {api.aclmdlGetNumOutputs, api.aclmdlGetOutputNameByIndex, api.aclmdlGetOutputSizeByIndex},
        graph, graph.outputs());
    if (outputs_->slots.size() != graph.outputs().size()) {
      fail<DeviceError>("expected {} outputs, but the offline model has {}", graph.outputs().size(),
                        outputs_->slots.size());
    }
  }

  /// The members are released in this context.
  ~OfflineModel() override {
    kept_.emplace(context_.handle());
    context_.make_current();
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) override {
    // A loaded model has one workspace.
    const std::scoped_lock lock(mutex_);
    const KeptContext kept(context_.handle());
    check(context_.make_current(), "enter its context");
    for (const Dataset::Slot& slot : inputs_->slots) {
      check(acl().aclrtMemcpy(slot.memory.get(), slot.bytes, inputs[slot.position], slot.bytes,
                              ACL_MEMCPY_HOST_TO_DEVICE),
            "copy an input");
    }
    check(acl().aclmdlExecute(model_.id(), inputs_->handle.get(), outputs_->handle.get()), "run");
    for (const Dataset::Slot& slot : outputs_->slots) {
      check(acl().aclrtMemcpy(outputs[slot.position], slot.bytes, slot.memory.get(), slot.bytes,
                              ACL_MEMCPY_DEVICE_TO_HOST),
            "copy an output");
    }
  }

 private:
  /// Set by the destructor, and outlives the other members.
  std::optional<KeptContext> kept_;
  const Context& context_;
  LoadedModel model_;
  std::optional<Dataset> inputs_;
  std::optional<Dataset> outputs_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<whole_graph::Compiled> load_offline_model(const Context& context, std::string bytes,
                                                          const ir::Graph& graph) {
  const KeptContext kept(context.handle());
  check(context.make_current(), "enter its context");
  return std::make_unique<OfflineModel>(context, std::move(bytes), graph);
}

}  // namespace offramp::cann
