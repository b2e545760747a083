#include "backends/vulkan/driver/backend.hpp"

#include "backends/vulkan/driver/compiler.hpp"
#include "backends/vulkan/driver/gpu.hpp"
#include "support/format.hpp"

namespace offramp::vulkan {
namespace {

class Backend final : public shader::Backend {
 public:
  std::vector<device::Unit> units() const override {
    compiler();  // Throws if there is none.
    std::vector<device::Unit> units;
    for (const Adapter& adapter : adapters()) {
      units.push_back({std::to_string(units.size()),
                       fmt::format("{}, {}{}", adapter.properties.deviceName, adapter.driver,
                                   adapter.capabilities.matrices ? ", cooperative matrices" : ""),
                       adapter.capabilities.is_hardware});
    }
    return units;
  }

  std::shared_ptr<shader::Gpu> gpu(std::size_t unit) const override {
    return shader::shared_gpu<Gpu>(unit);
  }
};

}  // namespace

const shader::Backend& backend() {
  static const Backend instance;
  return instance;
}

}  // namespace offramp::vulkan
