#include "runtime/state/stateful_program.hpp"

#include <algorithm>
#include <bit>

#include "passes/keep_last_logits.hpp"
#include "passes/take_branch.hpp"
#include "platform/pages.hpp"
#include "runtime/execute/context.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::runtime {
namespace {

using Feed = passes::CacheSplit::Feed;

/// Each capacity is planned anew, which takes a GPU far longer than some hundred tokens.
constexpr std::int64_t least_capacity = 256;

std::vector<Value> run_nested(const Program& program, std::span<const Value> inputs,
                              const RunControl& control, std::span<const Tensor> into = {}) {
  std::vector<Value> outputs;
  const auto work = [&](Context& context, const RunControl& inner) {
    outputs = context.run(inputs, {}, inner, into);
  };
  program.enter(control, std::cref(work));
  return outputs;
}

/// The columns past the mask's own are never read.
Tensor padded_mask(const Tensor& mask, std::int64_t capacity) {
  Shape shape = mask.shape();
  const std::int64_t width = std::exchange(shape[3], capacity);
  if (width == 1) {
    return broadcast_view(mask, shape);
  }
  Tensor padded(mask.dtype(), shape);
  copy_elements(mask, narrowed_view(padded, 3, 0, width));
  return padded;
}

}  // namespace

/// One run, from the caller's inputs to the moment at which its states change.
class StatefulProgram::Run {
 public:
  Run(const StatefulProgram& program, std::span<const Value> inputs, const Carried& carried,
      const Delivery& delivery)
      : program_(&program),
        inputs_(inputs),
        carried_(&carried),
        delivery_(&delivery),
        ports_(program.body_->ports()) {}

  /// Does everything that can fail.
  std::vector<Value> work(const RunControl& control) {
    streams_ = &control.state->streams;
    std::vector<Value> given(inputs_.begin(), inputs_.end());
    for (const Carried::Entry& entry : carried_->entries) {
      given[entry.ports.input] = {};
    }
    program_->caller_ports_.admit(given, *delivery_, *streams_);
    find_caches();
    for (const Carried::Entry& entry : carried_->entries) {
      given[entry.ports.input] =
          is_in_place(entry) ? inputs_[entry.ports.input] : entry.state->read(*streams_);
    }
    std::vector<Tensor> into(delivery_->into.begin(), delivery_->into.end());
    std::vector<Value> prepared;
    if (program_->prologue_) {
      prepared = run_nested(*program_->prologue_, given, control);
      into.resize(ports_.outputs.size());
      for (std::size_t i = 0; i < caches_.size(); ++i) {
        measure(i, prepared, given[program_->caches_[i].ports.input].tensor());
      }
      if (!borrow_caches(given, into)) {
        place_caches(given, into);
      }
    }
    std::vector<Value> outputs = run_nested(*program_->body_, feed(given, prepared), control, into);
    hand_over(outputs);
    return outputs;
  }

  /// Once the work has ended well.
  void commit() {
    for (const Cache& cache : caches_) {
      if (cache.is_carried) {
        cache.state->advance(cache.starts, cache.count, cache.length);
      }
    }
    for (const Carried::Entry& entry : carried_->entries) {
      if (!entry.is_frozen && !is_in_place(entry)) {
        entry.state->commit();
      }
    }
    if (!own_caches_.empty()) {
      const std::scoped_lock lock(program_->mutex_);
      program_->idle_caches_.push_back(std::move(own_caches_));
    }
  }

  /// Once the work has failed.
  void roll_back() noexcept {
    for (Cache& cache : caches_) {
      if (cache.backup.has_value()) {
        *cache.state = std::move(cache.backup);
      }
    }
  }

 private:
  struct Cache {
    State* state;
    bool is_carried;
    /// Whether the body works on the caller's own tensor, and the state is not used.
    bool is_borrowed = false;
    std::vector<std::int64_t> starts = {};
    /// Of the new rows, and of the cache with them.
    std::int64_t count = 0;
    std::int64_t length = 0;
    /// All that it has room for.
    Tensor rows = {};
    /// Made if the run writes over rows that the cache shows.
    State backup = {};
  };

  bool is_in_place(const Carried::Entry& entry) const {
    return std::ranges::find(caches_, entry.state, &Cache::state) != caches_.end();
  }

  void find_caches() {
    for (const passes::CacheSplit::Cache& cache : program_->caches_) {
      const auto entry = std::ranges::find(carried_->entries, cache.ports, &Carried::Entry::ports);
      if (entry != carried_->entries.end() && !entry->is_frozen) {
        caches_.push_back({entry->state, true});
        continue;
      }
      if (own_caches_.empty()) {
        const std::scoped_lock lock(program_->mutex_);
        if (auto& idle = program_->idle_caches_; !idle.empty()) {
          own_caches_ = std::move(idle.back());
          idle.pop_back();
        }
        own_caches_.resize(program_->caches_.size());
      }
      caches_.push_back({&own_caches_[caches_.size()], false});
    }
  }

  /// Where the body wants this input of the model; `anywhere` if it does not read it.
  MemoryId memory_for(std::size_t input) const {
    const std::vector<Feed>& feeds = program_->feeds_;
    const auto found = std::ranges::find_if(feeds, [&](const Feed& feed) {
      return feed.kind == Feed::Kind::Input && feed.index == input;
    });
    return found == feeds.end() ? anywhere : ports_.inputs[found - feeds.begin()];
  }

  void measure(std::size_t i, std::span<const Value> prepared, const Tensor& past) {
    Cache& cache = caches_[i];
    const passes::CacheSplit::Cache& ports = program_->caches_[i];
    const std::span<const std::int64_t> sizes = prepared[ports.sizes].tensor().data<std::int64_t>();
    const Tensor starts = prepared[ports.starts].tensor().contiguous();
    cache.length = sizes[0];
    cache.count = sizes[1];
    for (const std::int64_t start : starts.data<std::int64_t>()) {
      if (start < 0 || start > std::min(past.shape()[2], cache.length - cache.count)) {
        fail<InputError>(
            "the inputs put {} new tokens at position {} of {}, but the cache holds {}; the "
            "attention mask must cover the cached tokens and the new ones",
            cache.count, start, cache.length, past.shape()[2]);
      }
      cache.starts.push_back(start);
    }
  }

  /// Whether the caller has given one tensor as both past and present, and the body can use it.
  bool can_borrow(std::size_t i, std::span<const Value> given, std::span<const Tensor> into) const {
    const PortPair& ports = program_->caches_[i].ports;
    const Tensor& past = given[ports.input].tensor();
    const Tensor& present = into[ports.output];
    return !caches_[i].is_carried && present.dtype() == past.dtype() &&
           present.shape() == past.shape() && present.pointer() == past.pointer() &&
           present.is_contiguous() && past.is_contiguous() &&
           past.shape()[2] == caches_[i].length && caches_[i].length == caches_.front().length &&
           streams_->memory_of(past) == std::max(memory_for(ports.input), on_host);
  }

  /// Borrows all caches or none, as they must have one capacity.
  bool borrow_caches(std::span<Value> given, std::span<const Tensor> into) {
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      if (!can_borrow(i, given, into)) {
        return false;
      }
    }
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      const PortPair& ports = program_->caches_[i].ports;
      given[ports.input] = caches_[i].rows = into[ports.output];
      caches_[i].is_borrowed = true;
      capacity_ = caches_[i].length;
    }
    return true;
  }

  /// Makes room in each cache, and makes it both an input and an output of the body.
  void place_caches(std::span<Value> given, std::span<Tensor> into) {
    const Environment& environment = *program_->environment_;
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      if (!caches_[i].is_carried) {
        caches_[i].state->assign(given[program_->caches_[i].ports.input].tensor());
      }
      const auto needed = static_cast<std::uint64_t>(caches_[i].length);
      capacity_ = std::max({capacity_, caches_[i].state->capacity(),
                            static_cast<std::int64_t>(std::bit_ceil(needed))});
    }
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      Cache& cache = caches_[i];
      const PortPair& ports = program_->caches_[i].ports;
      const MemoryId memory = std::max(memory_for(ports.input), on_host);
      const std::int64_t old_capacity = cache.state->capacity();
      cache.rows = cache.state->reserve(capacity_, memory, *streams_, environment);
      // The hole that a cache leaves when it grows is too small for the next one.
      if (memory == on_host && old_capacity > 0 && old_capacity < capacity_) {
        trim_heap();
      }
      given[ports.input] = into[ports.output] = cache.rows;
      if (cache.is_carried && cache.state->is_overwritten_from(cache.starts)) {
        cache.backup = cache.state->copy(*streams_, environment);
      }
      cache.state->fill_up_to(cache.starts, *streams_);
    }
  }

  std::vector<Value> feed(std::span<const Value> given, std::span<const Value> prepared) {
    return transformed<std::vector<Value>>(program_->feeds_, [&](const Feed& feed) -> Value {
      switch (feed.kind) {
        case Feed::Kind::Input: return given[feed.index];
        case Feed::Kind::Prologue: return prepared[feed.index];
        case Feed::Kind::Mask: return padded_mask(prepared[feed.index].tensor(), capacity_);
        case Feed::Kind::LogitCount: break;
      }
      const std::int64_t wanted = carried_->logits_to_keep;
      return broadcast_view(Tensor(DType::Bool, {}), {wanted > 0 ? wanted : INT32_MAX});
    });
  }

  void hand_over(std::span<Value> outputs) {
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      const Cache& cache = caches_[i];
      Value& made = outputs[program_->caches_[i].ports.output];
      // Only where the write has fallen back to the reference.
      if (Storage::buffer(made.tensor()) != Storage::buffer(cache.rows)) {
        streams_->copy(made.tensor(), cache.rows);
      }
      if (cache.is_borrowed) {
        made = cache.rows;
      } else if (!cache.is_carried) {
        cache.state->advance(cache.starts, cache.count, cache.length);
        made = cache.state->read(*streams_);
      }
    }
    std::vector<bool> is_carried(outputs.size(), false);
    for (const Carried::Entry& entry : carried_->entries) {
      is_carried[entry.ports.output] = true;
      if (!entry.is_frozen && !is_in_place(entry)) {
        const Tensor& next = outputs[entry.ports.output].tensor();
        const MemoryId wanted = memory_for(entry.ports.input);
        entry.state->stage(next, wanted == anywhere ? streams_->memory_of(next) : wanted, *streams_,
                           *program_->environment_);
      }
    }
    if (carried_->logits_to_keep > 0) {
      shorten_logits(outputs);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (is_carried[i]) {
        outputs[i] = {};
      } else {
        program_->caller_ports_.deliver(i, outputs[i], *delivery_, *streams_);
      }
    }
  }

  /// For a body that has computed them all.
  void shorten_logits(std::span<Value> outputs) {
    Value& logits = outputs[program_->logits_.value()];
    const std::int64_t kept = carried_->logits_to_keep;
    if (logits.tensor().rank() == 3 && logits.tensor().shape()[1] > kept) {
      streams_->move(logits, on_host);
      streams_->await_downloads();
      logits = narrowed_view(logits.tensor(), 1, logits.tensor().shape()[1] - kept, kept).clone();
    }
  }

  const StatefulProgram* program_;
  std::span<const Value> inputs_;
  const Carried* carried_;
  const Delivery* delivery_;
  PortMemories ports_;
  Streams* streams_ = nullptr;
  /// Beside the program's.
  std::vector<Cache> caches_;
  std::vector<State> own_caches_;
  std::int64_t capacity_ = least_capacity;
};

StatefulProgram::StatefulProgram(ir::Graph graph, std::span<const PortPair> caches,
                                 std::shared_ptr<const Environment> environment)
    : environment_(std::move(environment)), caller_ports_(graph, *environment_) {
  const auto logits = std::ranges::find(graph.outputs(), passes::logits_name, &ir::Port::name);
  if (logits != graph.outputs().end()) {
    logits_ = logits - graph.outputs().begin();
  }
  if (environment_->writes_caches_in_place) {
    take_later_runs(graph, caches);
  }
  std::optional<passes::CacheSplit> split =
      environment_->writes_caches_in_place ? passes::split_at_caches(graph, caches) : std::nullopt;
  if (split) {
    prologue_.emplace(std::move(split->prologue), environment_,
                      "it works out masks or positions from the length of the cache, which would "
                      "have the device plan anew for each token");
    graph = std::move(split->body);
    caches_ = std::move(split->caches);
    feeds_ = std::move(split->feeds);
  }
  for (std::size_t i = 0; !split && i < graph.inputs().size(); ++i) {
    feeds_.push_back({Feed::Kind::Input, i});
  }
  body_.emplace(std::move(graph), environment_);
}

void StatefulProgram::take_later_runs(ir::Graph& graph, std::span<const PortPair> caches) {
  const auto port = std::ranges::find(graph.inputs(), passes::cache_branch_name, &ir::Port::name);
  if (port == graph.inputs().end()) {
    return;
  }
  std::optional<ir::Graph> first = passes::take_branch(graph, port->value, false);
  std::optional<ir::Graph> later = passes::take_branch(graph, port->value, true);
  if (first && later && passes::split_at_caches(*later, caches)) {
    branch_input_ = port - graph.inputs().begin();
    later_ = std::make_unique<StatefulProgram>(*std::move(later), caches, environment_);
    graph = *std::move(first);
  }
}

bool StatefulProgram::is_later_run(const Value& flag, const Delivery& delivery) const {
  if (!flag.is_tensor() || flag.tensor().dtype() != DType::Bool || flag.tensor().size() != 1) {
    return false;  // Either branch refuses it.
  }
  Value on_the_host = flag;
  if (flag.tensor().location() != host_memory().name()) {
    with_streams([&](Streams& streams) {
      std::vector<Value> alone(branch_input_ + 1);
      alone.back() = flag;
      caller_ports_.admit(alone, delivery, streams);
      streams.move(on_the_host, on_host);
    });
  }
  return to_ints(on_the_host.tensor()).front() != 0;
}

std::vector<Value> StatefulProgram::run(std::span<const Value> inputs, const Carried& carried,
                                        const RunControl& control, const Delivery& delivery) const {
  if (later_ && is_later_run(inputs[branch_input_], delivery)) {
    return later_->run(inputs, carried, control, delivery);
  }
  if (!prologue_ && carried.entries.empty()) {
    return body_->run(inputs, control, delivery);
  }
  if (carried.logits_to_keep > 0 && !logits_) {
    fail<InputError>("logits_to_keep is set, but no output is named '{}'", passes::logits_name);
  }
  Run run(*this, inputs, carried, delivery);
  std::vector<Value> outputs;
  try {
    body_->with_run_state(control, [&](const RunControl& own) { outputs = run.work(own); });
  } catch (...) {
    run.roll_back();
    throw;
  }
  run.commit();
  return outputs;
}

bool StatefulProgram::may_share(const PortPair& ports) const {
  return std::ranges::count(caches_, ports, &passes::CacheSplit::Cache::ports) > 0;
}

void StatefulProgram::with_streams(const std::function<void(Streams&)>& work) const {
  body_->with_run_state({}, [&](const RunControl& own) { work(own.state->streams); });
}

void StatefulProgram::release_memory() const {
  if (later_) {
    later_->release_memory();
  }
  body_->release_memory();
  const std::scoped_lock lock(mutex_);
  idle_caches_.clear();
}

void StatefulProgram::warn_of_fallback() const {
  body_->warn_of_fallback();
  if (later_) {
    later_->warn_of_fallback();
  }
}

void StatefulProgram::explain(Explanation& explanation) const {
  explain(later_ ? "the first run" : "", explanation);
  if (later_) {
    later_->explain("later runs", explanation);
  }
}

void StatefulProgram::explain(const std::string& scope, Explanation& explanation) const {
  if (!prologue_) {
    body_->explain(scope, explanation);
    return;
  }
  PortMemories outside = body_->ports();
  const PortMemories inside = outside;
  std::ranges::fill(outside.inputs, on_host);
  std::ranges::fill(outside.outputs, on_host);
  // As in a session, where the caches stay on their device.
  for (std::size_t i = 0; i < feeds_.size(); ++i) {
    for (const passes::CacheSplit::Cache& cache : caches_) {
      if (feeds_[i].kind == Feed::Kind::Input && feeds_[i].index == cache.ports.input) {
        outside.inputs[i] = outside.outputs[cache.ports.output] = inside.inputs[i];
      }
    }
  }
  prologue_->explain(scope, explanation);
  body_->explain(scope, explanation, &outside);
}

}  // namespace offramp::runtime
