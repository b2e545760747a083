#include "backends/hiai/manager.hpp"

#include <HiAiModelManagerService.h>

#include <cstring>

#include "backends/hiai/graph.hpp"
#include "support/fail.hpp"

namespace offramp::kirin {
namespace {

using Tensors = std::vector<std::shared_ptr<hiai::AiTensor>>;

constexpr std::uint32_t run_timeout_milliseconds = 60'000;

void check(hiai::AIStatus status, std::string_view doing) {
  if (status != hiai::AI_SUCCESS) {
    fail<DeviceError>("HiAI failed to {} (status {}){}", doing, status,
                      status == hiai::AI_INVALID_API ? ": this device has no NPU" : "");
  }
}

/// This interface has no names for ports. They come in the order in which the graph was given them,
/// which their shapes confirm.
Tensors make_tensors(const std::vector<hiai::TensorDimension>& reported, const ir::Graph& graph,
                     const std::vector<ir::Port>& ports) {
  if (reported.size() != ports.size()) {
    fail<DeviceError>("expected {} ports, but HiAI's model has {}", ports.size(), reported.size());
  }
  Tensors tensors;
  for (const hiai::TensorDimension& sizes : reported) {
    const ir::Type& type = graph.type(ports[tensors.size()].value);
    const Shape found = {sizes.GetNumber(), sizes.GetChannel(), sizes.GetHeight(),
                         sizes.GetWidth()};
    const auto& tensor = tensors.emplace_back(std::make_shared<hiai::AiTensor>());
    check(tensor->Init(&sizes, hiai::HIAI_DATATYPE_FLOAT32), "allocate a tensor");
    if (found != four_axes(*constants_of(type.shape)) ||
        tensor->GetSize() != whole_graph::bytes_of(type)) {
      fail<DeviceError>("expected {}, but HiAI's model has {}", type, bracketed(found));
    }
  }
  return tensors;
}

}  // namespace

class Manager::Model final : public whole_graph::Compiled {
 public:
  Model(Manager& manager, std::string bytes) : manager_(manager), bytes_(std::move(bytes)) {}

  ~Model() override {
    const std::scoped_lock lock(manager_.mutex_);
    // If unloading fails, the others are still loaded, and would be refused a second time.
    if (loaded_in_ == manager_.epoch_ && manager_.client_->UnLoadModel() == hiai::AI_SUCCESS) {
      ++manager_.epoch_;
    }
  }

  void prepare(const ir::Graph& graph) {
    const std::scoped_lock lock(manager_.mutex_);
    name_ = fmt::format("offramp-{}-{}", static_cast<void*>(&manager_), manager_.model_count_++);
    context_.AddPara("model_name", name_);
    ensure_loaded();
    std::vector<hiai::TensorDimension> inputs;
    std::vector<hiai::TensorDimension> outputs;
    check(manager_.client_->GetModelIOTensorDim(name_, inputs, outputs), "describe a model");
    inputs_ = make_tensors(inputs, graph, graph.inputs());
    outputs_ = make_tensors(outputs, graph, graph.outputs());
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs) override {
    const std::scoped_lock lock(manager_.mutex_);
    ensure_loaded();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::memcpy(inputs_[i]->GetBuffer(), inputs[i], inputs_[i]->GetSize());
    }
    std::int32_t stamp = 0;
    check(manager_.client_->Process(context_, inputs_, outputs_, run_timeout_milliseconds, stamp),
          "run");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::memcpy(outputs[i], outputs_[i]->GetBuffer(), outputs_[i]->GetSize());
    }
  }

 private:
  void ensure_loaded() {
    if (loaded_in_ == manager_.epoch_) {
      return;
    }
    std::vector descriptions = {std::make_shared<hiai::AiModelDescription>(
        name_, manager_.frequency_, hiai::HIAI_FRAMEWORK_NONE, hiai::HIAI_MODELTYPE_ONLINE,
        hiai::AiModelDescription_DeviceType_NPU)};
    check(descriptions[0]->SetModelBuffer(bytes_.data(), bytes_.size()), "take a model");
    const hiai::AIStatus status = manager_.client_->Load(descriptions);
    if (status != hiai::AI_SUCCESS) {
      // The DDK has unloaded all the others, unless it failed very early. This leaves no doubt.
      manager_.client_->UnLoadModel();
      ++manager_.epoch_;
    }
    check(status, "load a model");
    loaded_in_ = manager_.epoch_;
  }

  Manager& manager_;
  std::string bytes_;
  std::string name_;
  hiai::AiContext context_;
  Tensors inputs_;
  Tensors outputs_;
  int loaded_in_ = -1;
};

Manager::Manager(int frequency)
    : client_(std::make_unique<hiai::AiModelMngerClient>()), frequency_(frequency) {
  // With no listener, calls block.
  check(client_->Init(nullptr), "start");
  const char* version = client_->GetVersion();
  if (version == nullptr) {
    fail<DeviceError>("this device has no HiAI service");
  }
  firmware_ = version;
}

Manager::~Manager() = default;

std::unique_ptr<whole_graph::Compiled> Manager::load(std::string bytes, const ir::Graph& graph) {
  auto model = std::make_unique<Model>(*this, std::move(bytes));
  model->prepare(graph);
  return model;
}

}  // namespace offramp::kirin
