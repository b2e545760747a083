#include "backends/cpu/backend.hpp"

#include "backends/cpu/device.hpp"
#include "support/fail.hpp"

namespace offramp::cpu {
namespace {

const Kernels& kernels_named(const std::string& isa) {
  std::vector<std::string_view> names;
  for (const Kernels* kernels : supported_kernels()) {
    if (isa == "auto" || isa == kernels->name) {
      return *kernels;
    }
    names.push_back(kernels->name);
  }
  fail<InputError>("option 'cpu.isa': expected one that this processor runs (auto, {}), found '{}'",
                   join(names), isa);
}

class CpuBackend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    return {{"0", fmt::format("{}, {}", processor_name(), supported_kernels().front()->name)}};
  }

  std::vector<std::string> option_keys() const override {
    return {"isa", "simulate_threads", "winograd"};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    static const CacheSizes caches = cache_sizes();
    const Kernels& kernels = kernels_named(config.text("isa", "auto"));
    const bool rounds = config.precision == Precision::Bf16;
    return make_device(config.name,
                       {.kernels = &kernels,
                        .caches = caches,
                        .threads = config.threads > 0 ? config.threads : usable_cores(),
                        .winograd = config.flag("winograd", true),
                        .simulates_threads = config.flag("simulate_threads", false),
                        .bfloat16 = rounds ? bfloat16_kernels_for(kernels) : nullptr});
  }
};

}  // namespace

const device::Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace offramp::cpu
