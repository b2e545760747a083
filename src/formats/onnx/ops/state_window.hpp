#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// The `state_window` of a recurrent op: its states after each of so many last positions, along a
/// new first axis. Those from before the run are zeros. With 0, a state has no such axis.
class StateWindow {
 public:
  explicit StateWindow(const Node& node) : size_(node.integer("state_window", 0)) {
    constexpr std::int64_t largest = 8;
    if (size_ < 0 || size_ > largest) {
      fail<ModelError>("expected a state_window from 0 to {}, found {}", largest, size_);
    }
  }

  std::int64_t size() const { return size_; }

  /// The state that a run starts from.
  Wire latest(Wire past) const {
    if (size_ == 0) {
      return past;
    }
    past.builder().require_equal(past.size(0), size_, "the window of past states");
    return past.at(0, size_ - 1);
  }

 private:
  std::int64_t size_;
};

}  // namespace offramp::onnx
