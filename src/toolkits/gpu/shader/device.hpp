#pragma once

#include "device/backend.hpp"
#include "toolkits/gpu/shader/gpu.hpp"

namespace offramp::shader {

/// For tests, which must reach the kernels that the tuner and the hardware would not choose.
struct Overrides {
  /// Each step takes this route, or its last.
  std::optional<std::size_t> route = {};
  /// In place of the device's own, which must include them.
  std::optional<Capabilities> capabilities = {};
};

/// A back end whose units are numbered from zero.
class Backend : public device::Backend {
 public:
  virtual std::shared_ptr<Gpu> gpu(std::size_t unit) const = 0;

  std::vector<std::string> option_keys() const final { return {"tuned_shapes"}; }
  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const final {
    return open_with(config, {});
  }
  std::shared_ptr<device::Device> open_with(const device::DeviceConfig& config,
                                            const Overrides& overrides) const;
};

/// The one back end whose units are `adapters`, opened as `T`s.
template <class T, auto adapters>
const Backend& backend_of() {
  struct Own final : Backend {
    std::vector<device::Unit> units() const override {
      std::vector<device::Unit> units;
      for (const auto& it : adapters()) {
        units.push_back(
            {std::to_string(units.size()), it.description(), it.capabilities.is_hardware});
      }
      return units;
    }
    std::shared_ptr<Gpu> gpu(std::size_t unit) const override { return shared_gpu<T>(unit); }
  };
  static const Own instance;
  return instance;
}

}  // namespace offramp::shader
