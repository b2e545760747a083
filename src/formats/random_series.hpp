#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "ir/ops/random.hpp"

namespace offramp::formats {

/// How far each seeded node of a model has come in its series. A node may be translated many times,
/// for other shapes or other inputs, and must go on where it left off. Thread-safe.
class RandomSeries {
 public:
  /// `path` has the first output of each function call that leads to the node, and of the node.
  std::shared_ptr<ir::Random::Counter> counter_of(const std::vector<std::string>& path) {
    const std::scoped_lock lock(mutex_);
    return counters_.try_emplace(path, std::make_shared<ir::Random::Counter>()).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::vector<std::string>, std::shared_ptr<ir::Random::Counter>> counters_;
};

}  // namespace offramp::formats
