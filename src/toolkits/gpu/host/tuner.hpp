#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "device/disk_cache.hpp"
#include "toolkits/gpu/host/queue.hpp"

namespace offramp::gpu {

/// What the tuner needs of a back end. One thread calls `build` at a time.
class StepCompiler {
 public:
  struct Request {
    const Step* step;
    const Route* route;
    /// How many of its algorithms are wanted, if the route calls a library. With none, only the
    /// back end's own kernels are compiled.
    std::size_t algorithms;
    /// Whether to give nothing rather than compile.
    bool is_hurried = false;
    /// What the route has generated, for `build` to take.
    std::any code = {};
  };

  virtual ~StepCompiler() = default;

  /// For each request the best algorithms first, or none if its library or the device cannot do
  /// the work. Leaves their `info` empty. Throws a CompileError.
  virtual std::vector<CompiledSteps> build(std::span<Request> requests) const = 0;
  /// Equal for routes that do the same work on different memory.
  virtual std::string signature(const Route& route) const = 0;
  virtual std::unique_ptr<Queue> create_queue() const = 0;
};

/// Chooses a route for each step, and compiles it. The fastest of each step that it has timed is
/// kept, in memory and on disk. One thread uses it at a time.
class Tuner {
 public:
  /// `machine` is all that the fastest route depends on, apart from the step.
  /// Routes generate their code on the threads of `pool`.
  Tuner(const StepCompiler& compiler, MemorySpace& memory, ThreadPool& pool, std::string machine)
      : compiler_(&compiler), memory_(&memory), pool_(&pool), machine_(std::move(machine)) {}

  /// What a step that has never been timed takes.
  enum class Effort : std::uint8_t {
    /// The fastest route. A candidate that fails to compile or to run is passed over.
    Timed,
    /// The first.
    Estimated,
    /// The first that needs no compiling, if there is one.
    Hurried,
  };

  CompiledSteps choose(const Plan& plan, Effort effort);
  /// Compiles all that a hurried choice might take at other sizes.
  void prepare_for_new_shapes(const Plan& plan) const;
  /// For each step that a hurried choice would have to compile, compiles its most promising route
  /// and those in reserve.
  void prepare_for_new_forms(const Plan& plan) const;
  /// Takes for each step its route number `route`, or its last, so that tests can reach them all.
  CompiledSteps force(const Plan& plan, std::size_t route) const;

 private:
  struct Choice {
    std::size_t route = 0;
    std::size_t algorithm = 0;
    /// Whether every rival was timed. A failure may pass, so no other choice goes to disk.
    bool is_sure = false;
  };

  std::string key_of(const Step& step) const;
  std::optional<Choice> recall(const std::string& key);
  std::vector<Choice> fastest(std::span<const Step* const> steps, const Places& places) const;
  CompiledSteps choose_in_a_hurry(const Plan& plan) const;
  /// Gives each of the `open` steps its first route that needs no compiling. Returns those that
  /// have none. `algorithms` is as in a Request.
  std::vector<const Step*> take_ready(const Plan& plan, std::vector<const Step*> open,
                                      std::size_t algorithms, CompiledSteps& steps) const;
  /// Fills the gaps in `steps` with each choice, or the next route whose library takes the work.
  CompiledSteps compile(const Plan& plan, std::span<const Choice> choices,
                        CompiledSteps steps = {}) const;
  std::vector<CompiledSteps> build(std::span<const StepCompiler::Request> requests) const;
  /// A request that fails gives nothing.
  std::vector<CompiledSteps> try_to_build(std::span<const StepCompiler::Request> requests) const;

  const StepCompiler* compiler_;
  MemorySpace* memory_;
  ThreadPool* pool_;
  std::string machine_;
  device::DiskCache disk_{"gpu-choices"};
  std::unordered_map<std::string, Choice> choices_;
  /// The `elements` of the steps that may have one.
  std::unordered_set<std::int64_t> timed_sizes_;
};

}  // namespace offramp::gpu
