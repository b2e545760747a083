#include "offramp/devices.hpp"

#include "tools/cli/commands.hpp"
#include "tools/cli/print.hpp"

namespace offramp::cli {

void devices(const Request& request) {
  Json list = Json::array();
  std::vector<Row> rows;
  for (const DeviceInfo& device : offramp::devices()) {
    Json units = Json::array();
    for (const DeviceInfo::Unit& unit : device.units) {
      units.push_back({{"name", unit.name}, {"description", unit.description}});
      rows.push_back(
          {device.units.size() == 1 ? device.name : unit.name, "available", unit.description});
    }
    if (!device.available) {
      rows.push_back({device.name, "unavailable", device.reason});
    }
    list.push_back({{"name", device.name},
                    {"available", device.available},
                    {"reason", device.reason},
                    {"units", units}});
  }
  if (request.json) {
    print_json(list);
  } else {
    print_text(format_table(rows, "lll"));
  }
}

}  // namespace offramp::cli
