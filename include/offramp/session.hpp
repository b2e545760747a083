#pragma once

#include <cstdint>
#include <memory>

#include "offramp/export.hpp"
#include "offramp/options.hpp"
#include "offramp/value.hpp"

namespace offramp {

/// Runs of one model that keep its state, such as a key-value cache, on the device between them.
/// It gives what passing the state in and out of `Model::run` would. One thread may use it at a
/// time, and it keeps its model alive. A call that fails or is cancelled leaves the state as it
/// was.
class OFFRAMP_API Session {
 public:
  /// As `Model::run`, but the state is neither given nor returned. If `logits_to_keep` is positive,
  /// the output `logits` has only so many of its last positions.
  NamedValues run(const NamedValues& inputs, const RunOptions& options = {},
                  std::int64_t logits_to_keep = 0);

  /// Goes back to the start: empty caches, and zeros for other state.
  void reset();
  /// A session that goes on from the same state by itself.
  Session copy() const;

  /// The rows in the longest cache.
  std::int64_t length() const;
  /// Drops the caches' rows past `length`. State that is not a cache cannot go back, so with such
  /// state any length but 0 and the present one is an InputError.
  void rewind(std::int64_t length);

  /// Copies on the host, by the names of the inputs. There are none before the first run, which
  /// settles the shapes.
  NamedValues get_state() const;
  /// Replaces the state of these inputs with copies of tensors on the host.
  void set_state(const NamedValues& state);

  class Impl;
  explicit Session(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  Session(Session&&) = default;
  Session& operator=(Session&&) = default;
  ~Session() = default;

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace offramp
