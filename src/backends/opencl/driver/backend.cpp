#include "backends/opencl/driver/backend.hpp"

#include "backends/opencl/driver/compiler.hpp"
#include "backends/opencl/driver/queue.hpp"
#include "support/fail.hpp"

namespace offramp::opencl {
namespace {

class Gpu final : public shader::Gpu, public std::enable_shared_from_this<Gpu> {
 public:
  explicit Gpu(std::size_t unit)
      : shader::Gpu("opencl", unit),
        adapter_(&adapters().at(unit)),
        context_(create("open the device", clCreateContext, nullptr, 1, &adapter_->handle, nullptr,
                        nullptr)),
        compiler_(*adapter_, context_.get()) {}
  ~Gpu() override { forget_pipelines(); }

  std::size_t alignment() const override { return 128; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes) override {
    const std::string action = fmt::format("allocate {} bytes", bytes);
    if (bytes > capabilities().max_buffer_bytes) {
      fail<DeviceError>("OpenCL failed to {}: the device's largest buffer has {}", action,
                        capabilities().max_buffer_bytes);
    }
    return std::make_shared<Memory>(
        shared_from_this(),
        create(action, clCreateBuffer, context_.get(), CL_MEM_READ_WRITE,
               std::max<std::size_t>(bytes, 1), nullptr),
        bytes);
  }

  const shader::Capabilities& capabilities() const override { return adapter_->capabilities; }
  std::string model() const override { return adapter_->name; }
  std::string identity() const override { return compiler_.signature(); }
  std::unique_ptr<shader::Queue> create_queue() override {
    return opencl::create_queue(shared_from_this(), context_.get(), adapter_->handle);
  }

 private:
  std::vector<std::unique_ptr<shader::Pipeline>> build(
      std::span<const shader::Shader* const> shaders) override {
    return compiler_.build(shaders);
  }

  const Adapter* adapter_;
  Owned<cl_context> context_;
  Compiler compiler_;
};

}  // namespace

const shader::Backend& backend() {
  return shader::backend_of<Gpu, adapters>();
}

}  // namespace offramp::opencl
