#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <utility>

namespace offramp {

/// A few entries, most recently used first. A repeated lookup compares one key and allocates
/// nothing. Not thread-safe.
template <class Key, class Item>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// The pointer stays valid until the entry is dropped.
  Item* find(const Key& key) {
    const auto found =
        std::ranges::find_if(entries_, [&](const auto& entry) { return entry.first == key; });
    if (found == entries_.end()) {
      return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, found);
    return &found->second;
  }

  bool is_full() const { return entries_.size() >= capacity_; }

  /// Drops the least recently used entry if the cache is full.
  Item& insert(Key key, Item item) {
    if (is_full()) {
      entries_.pop_back();
    }
    return entries_.emplace_front(std::move(key), std::move(item)).second;
  }

  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }

 private:
  std::size_t capacity_;
  std::list<std::pair<Key, Item>> entries_;
};

}  // namespace offramp
