#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "support/function_ref.hpp"

namespace offramp {

/// What is slow to make, for any thread to find again. When it is full it forgets everything.
template <class Key, class Item>
class SharedCache {
 public:
  explicit SharedCache(std::size_t capacity) : capacity_(capacity) {}

  /// `make` runs outside the lock, so two threads may both call it for one key.
  std::shared_ptr<const Item> find_or_make(const Key& key, FunctionRef<Item()> make) {
    std::unique_lock lock(mutex_);
    if (const auto known = items_.find(key); known != items_.end()) {
      return known->second;
    }
    lock.unlock();
    auto made = std::make_shared<const Item>(make());
    lock.lock();
    if (items_.size() >= capacity_) {
      items_.clear();
    }
    items_.emplace(key, made);
    return made;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Item>> items_;
};

}  // namespace offramp
