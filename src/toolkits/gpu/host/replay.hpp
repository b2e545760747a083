#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "toolkits/gpu/host/plan_builder.hpp"

// What a GPU's kernel keeps between runs. One stream uses each object.

namespace offramp::gpu {

/// Commands that have their addresses built in, for the last few sets of addresses.
template <class Commands>
class Recordings {
 public:
  struct Found {
    Commands* commands;
    /// Whether these addresses are new, and so the commands are empty.
    bool is_new;
  };

  /// `identify` gives the number that stands for a buffer's memory.
  template <class Identify>
  Found find(const device::Arguments& arguments, const Identify& identify) {
    current_.clear();
    for (const auto& regions :
         {std::span(&arguments.scratch, 1), arguments.inputs, arguments.outputs}) {
      for (const auto& [buffer, offset] : regions) {
        current_.emplace_back(buffer != nullptr ? identify(*buffer) : 0, offset);
      }
    }
    const auto seen = std::ranges::find(recordings_, current_, &Recording::addresses);
    const bool is_new = seen == recordings_.end();
    if (is_new) {
      if (recordings_.size() == most_recordings) {
        recordings_.erase(recordings_.begin());
      }
      recordings_.push_back({current_, {}});
    } else {
      std::rotate(seen, seen + 1, recordings_.end());
    }
    return {&recordings_.back().commands, is_new};
  }

 private:
  /// Enough for the buffers that a loop alternates between.
  static constexpr std::size_t most_recordings = 8;

  using Addresses = std::vector<std::pair<std::uint64_t, std::size_t>>;
  struct Recording {
    Addresses addresses;
    Commands commands;
  };

  /// The most recently used last.
  std::vector<Recording> recordings_;
  /// A member, so that a run allocates nothing.
  Addresses current_;
};

/// Aligned stand-ins for a kernel's ports, made when a call first needs them.
class AlignedPorts {
 public:
  /// Calls `enqueue(arguments)` on the stand-ins, between calls of `copy(from, to, bytes)`.
  template <class Copy, class Enqueue>
  void enqueue_through(MemorySpace& memory, const PortSizes& sizes,
                       const device::Arguments& arguments, const Copy& copy,
                       const Enqueue& enqueue) {
    const std::size_t inputs = sizes.inputs.size();
    for (std::size_t i = ports_.size(); i < inputs + sizes.outputs.size(); ++i) {
      const std::size_t bytes = i < inputs ? sizes.inputs[i] : sizes.outputs[i - inputs];
      ports_.push_back({buffers_.emplace_back(memory.allocate(bytes)).get()});
    }
    device::Arguments aligned = arguments;
    aligned.inputs = std::span(ports_).first(inputs);
    aligned.outputs = std::span(ports_).subspan(inputs);
    for (std::size_t i = 0; i < inputs; ++i) {
      copy(arguments.inputs[i], aligned.inputs[i], sizes.inputs[i]);
    }
    enqueue(aligned);
    for (std::size_t i = 0; i < sizes.outputs.size(); ++i) {
      copy(aligned.outputs[i], arguments.outputs[i], sizes.outputs[i]);
    }
  }

 private:
  std::vector<std::shared_ptr<Buffer>> buffers_;
  std::vector<device::Region> ports_;
};

}  // namespace offramp::gpu
