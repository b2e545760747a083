#include "toolkits/gpu/host/tuning.hpp"

#include <cmath>
#include <cstdint>
#include <string_view>
#include <unordered_set>

#include "support/fail.hpp"

namespace offramp::gpu {

int tuned_shapes(const device::DeviceConfig& config, bool is_hardware) {
  const double count = config.number("tuned_shapes", is_hardware ? 4 : 0);
  if (count < 0 || count > INT32_MAX || count != std::floor(count)) {
    fail<InputError>("the option {}.tuned_shapes must be a count, but is {}",
                     config.name.substr(0, config.name.find(':')), count);
  }
  return static_cast<int>(count);
}

std::vector<Choice> TuningCache::choose(const std::vector<std::string>& keys, bool may_time,
                                        const Timer& time) {
  std::vector<std::size_t> untuned;
  std::unordered_set<std::string_view> seen;
  for (std::size_t i = 0; may_time && i < keys.size(); ++i) {
    if (!keys[i].empty() && seen.insert(keys[i]).second && !recall(keys[i])) {
      untuned.push_back(i);
    }
  }
  const std::vector<Choice> winners = untuned.empty() ? std::vector<Choice>() : time(untuned);
  for (std::size_t i = 0; i < untuned.size(); ++i) {
    const std::string& key = keys[untuned[i]];
    const Choice& winner = choices_[key] = winners.at(i);
    disk_.store(machine_ + key,
                std::string{static_cast<char>(winner.route), static_cast<char>(winner.algorithm)});
  }
  std::vector<Choice> chosen;
  chosen.reserve(keys.size());
  for (const std::string& key : keys) {
    chosen.push_back(key.empty() ? Choice() : recall(key).value_or(Choice()));
  }
  return chosen;
}

std::optional<Choice> TuningCache::recall(const std::string& key) {
  if (const auto known = choices_.find(key); known != choices_.end()) {
    return known->second;
  }
  const std::optional<std::string> stored = disk_.load(machine_ + key);
  if (!stored || stored->size() != 2) {
    return std::nullopt;
  }
  return choices_[key] = {static_cast<unsigned char>(stored->front()),
                          static_cast<unsigned char>(stored->back())};
}

}  // namespace offramp::gpu
