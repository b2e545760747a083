#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace offramp {

/// A control group, as a folder of files.
struct Cgroup {
  enum class Version : std::uint8_t { V1, V2 };

  Version version;
  std::string folder;
};

/// The groups whose limits bind this process: its own and the ancestors that it can see, in every
/// hierarchy that may have `controller`, such as "cpu". `root` is put before every path.
std::vector<Cgroup> own_cgroups(std::string_view controller, const std::string& root = {});

/// Of a file in /proc or /sys. Empty if there is none, as in a browser.
std::string first_line(const std::string& path);

/// Zero unless the text starts with a number.
std::int64_t leading_number(const std::string& text);

}  // namespace offramp
