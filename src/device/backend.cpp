#include "device/backend.hpp"

#include "support/fail.hpp"
#include "support/parse_number.hpp"

namespace offramp::device {

std::string DeviceConfig::text(const std::string& key, const std::string& default_value) const {
  const auto found = options.find(key);
  return found == options.end() ? default_value : found->second;
}

bool DeviceConfig::flag(const std::string& key, bool default_value) const {
  const std::string value = text(key, default_value ? "true" : "false");
  if (value == "true" || value == "1" || value == "on") {
    return true;
  }
  if (value == "false" || value == "0" || value == "off") {
    return false;
  }
  fail<InputError>("option '{}.{}': expected true or false, found '{}'",
                   name.substr(0, name.find(':')), key, value);
}

double DeviceConfig::number(const std::string& key, double default_value) const {
  if (!options.contains(key)) {
    return default_value;
  }
  const std::string& value = options.at(key);
  double parsed = 0;
  if (!parse_whole(value, parsed)) {
    fail<InputError>("option '{}.{}': expected a number, found '{}'",
                     name.substr(0, name.find(':')), key, value);
  }
  return parsed;
}

ir::Graph Backend::read_own_format(const Device& device, const std::string& /*path*/,
                                   const std::map<std::string, Shape>& /*shapes*/) const {
  fail<UnsupportedError>("{} has no model format of its own", device.name());
}

}  // namespace offramp::device
