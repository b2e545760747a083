#pragma once

#include <memory>
#include <string>

#include "ir/graph.hpp"
#include "offramp/error.hpp"

namespace offramp::device {

/// Thrown by `Kernel::enqueue` when only a run shows that the device cannot run some of its nodes.
/// The core moves them to the next device for good, as fallback allows, and starts the run again.
class RunRefusal : public DeviceError {
 public:
  /// `reason` is as for `Device::refusal`. With no `sources`, it holds for the whole partition.
  explicit RunRefusal(const std::string& reason, ir::Sources sources = {})
      : DeviceError(reason), sources_(std::make_shared<const ir::Sources>(std::move(sources))) {}

  const ir::Sources& sources() const { return *sources_; }

 private:
  std::shared_ptr<const ir::Sources> sources_;
};

}  // namespace offramp::device
