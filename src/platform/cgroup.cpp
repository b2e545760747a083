#include "platform/cgroup.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "support/ranges.hpp"

namespace offramp {
namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, char separator) {
  Words words;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    words.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

bool lists(std::string_view list, std::string_view item) {
  const Words items = split(list, ',');
  return contains(items, item);
}

/// None on a system without Linux's files, such as a browser.
Words read_lines([[maybe_unused]] const std::string& path) {
  Words lines;
#if defined(__linux__)
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line);
  }
#endif
  return lines;
}

/// The process's group within the hierarchy of the controller, such as "/user.slice".
std::optional<std::string> own_group(const std::string& root, Cgroup::Version version,
                                     std::string_view controller) {
  for (const std::string& line : read_lines(root + "/proc/self/cgroup")) {
    const Words fields = split(line, ':');
    if (fields.size() >= 3 &&
        (version == Cgroup::Version::V2 ? fields[1].empty() : lists(fields[1], controller))) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

struct CgroupMount {
  Cgroup::Version version;
  /// The group that the folder shows; in a container, often not the top one.
  std::string group;
  std::string folder;
};

std::optional<CgroupMount> parse_mount(const std::string& line, std::string_view controller) {
  const Words fields = split(line, ' ');
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 5 || fields.end() - dash < 4) {
    return std::nullopt;
  }
  if (dash[1] == "cgroup2") {
    return CgroupMount{Cgroup::Version::V2, fields[3], fields[4]};
  }
  if (dash[1] == "cgroup" && lists(dash[3], controller)) {
    return CgroupMount{Cgroup::Version::V1, fields[3], fields[4]};
  }
  return std::nullopt;
}

/// The folders of the mount's own group and of each group from there down to `group`.
Words folders_down_to(const CgroupMount& mount, const std::string& group) {
  Words folders{mount.folder};
  if (group.starts_with(mount.group)) {
    for (const std::string& name : split(group.substr(mount.group.size()), '/')) {
      if (!name.empty()) {
        folders.push_back(folders.back() + "/" + name);
      }
    }
  }
  return folders;
}

}  // namespace

std::vector<Cgroup> own_cgroups(std::string_view controller, const std::string& root) {
  std::vector<Cgroup> groups;
  for (const std::string& line : read_lines(root + "/proc/self/mountinfo")) {
    const auto mount = parse_mount(line, controller);
    const auto group = mount ? own_group(root, mount->version, controller) : std::nullopt;
    for (const std::string& folder : group ? folders_down_to(*mount, *group) : Words{}) {
      groups.push_back({mount->version, root + folder});
    }
  }
  return groups;
}

std::string first_line(const std::string& path) {
  const Words lines = read_lines(path);
  return lines.empty() ? std::string() : lines.front();
}

std::int64_t leading_number(const std::string& text) {
  return std::strtoll(text.c_str(), nullptr, 10);
}

}  // namespace offramp
