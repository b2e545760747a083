#pragma once

#include <mutex>

#include "toolkits/whole_graph/device.hpp"

namespace hiai {
class AiModelMngerClient;
}

namespace offramp::kirin {

/// One client of HiAI's service, for all the partitions of a model. Thread-safe.
class Manager {
 public:
  /// `frequency` runs from 1 to 4. Throws a DeviceError if the service or the NPU is missing.
  explicit Manager(int frequency);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager();

  const std::string& firmware() const { return firmware_; }

  /// Loads the offline model of `graph`, or throws a DeviceError. This must outlive the result.
  std::unique_ptr<whole_graph::Compiled> load(std::string bytes, const ir::Graph& graph);

 private:
  class Model;

  std::unique_ptr<hiai::AiModelMngerClient> client_;
  int frequency_;
  std::string firmware_;
  std::mutex mutex_;
  int model_count_ = 0;
  /// The client can only unload all its models at once, as it also does when one fails to load.
  /// That starts a new epoch, and the others are loaded again when they are next run.
  int epoch_ = 0;
};

}  // namespace offramp::kirin
