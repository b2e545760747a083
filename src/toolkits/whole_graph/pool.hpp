#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace offramp::whole_graph {

/// Lends each caller an item of its own, such as a request with its buffers, and keeps it for the
/// next. It grows to the number of callers at once.
template <class Item>
class ObjectPool {
 public:
  /// An item whose `use` throws is dropped, as its state is unknown.
  template <class Make, class Use>
  void with_item(Make make, Use use) {
    std::unique_ptr<Item> item = take();
    if (!item) {
      item = make();
    }
    use(*item);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(item));
  }

  void clear() { idle_.clear(); }

 private:
  std::unique_ptr<Item> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      return nullptr;
    }
    std::unique_ptr<Item> item = std::move(idle_.back());
    idle_.pop_back();
    return item;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Item>> idle_;
};

}  // namespace offramp::whole_graph
