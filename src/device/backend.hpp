#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/build_id.hpp"
#include "device/device.hpp"
#include "offramp/options.hpp"

namespace offramp::device {

/// One piece of hardware that a back end can drive.
struct Unit {
  /// What follows the colon in a device name: the "1" of "cuda:1".
  std::string suffix;
  std::string description;
  /// False for software drivers and simulators, which "auto" never takes.
  bool is_hardware = true;
};

struct DeviceConfig {
  /// The name as the user wrote it.
  std::string name;
  /// The suffix of one of the back end's units.
  std::string unit;
  Precision precision = Precision::Fp32;
  /// Zero means the cores that this process may really use.
  int threads = 0;
  /// This back end's own options, without the "name." before them. Every key is a declared one.
  std::map<std::string, std::string> options = {};

  /// These throw an InputError that names the option if its value does not parse.
  bool flag(const std::string& key, bool default_value) const;
  double number(const std::string& key, double default_value) const;
  std::string text(const std::string& key, const std::string& default_value) const;
};

/// A family of devices. One object serves the whole process and every thread.
class Backend {
 public:
  virtual ~Backend() = default;

  /// At least one, the default first; or throws a DeviceError that says what is missing.
  virtual std::vector<Unit> units() const = 0;
  /// Throws a DeviceError if one of those units would turn out not to work. It may take a while the
  /// first time, so it is asked only of a unit that is about to be opened or shown to the user.
  virtual void check(const Unit& /*unit*/) const {}
  /// Works without a driver.
  virtual std::vector<std::string> option_keys() const = 0;
  virtual std::shared_ptr<Device> open(const DeviceConfig& config) const = 0;
  /// A model in the vendor's own format, as a graph that only `device`, which `open` gave, can run.
  /// `shapes` are as in `Options`.
  virtual ir::Graph read_own_format(const Device& device, const std::string& path,
                                    const std::map<std::string, Shape>& shapes) const;
};

/// What a module's one exported function returns. Modules use the library's private C++ types, so
/// they must come from the same build.
struct ModuleEntry {
  const char* build_id;
  const Backend& (*backend)();
};

}  // namespace offramp::device

/// Defines the entry point of libofframp_NAME.so, given a function that returns its Backend.
#define OFFRAMP_BACKEND_MODULE(backend_function)                                        \
  extern "C" OFFRAMP_API const offramp::device::ModuleEntry* offramp_backend_module() { \
    static const offramp::device::ModuleEntry entry{offramp::device::build_id(),        \
                                                    backend_function};                  \
    return &entry;                                                                      \
  }
