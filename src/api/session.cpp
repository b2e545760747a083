#include "offramp/session.hpp"

#include <algorithm>

#include "api/conform.hpp"
#include "api/model_impl.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp {

class Session::Impl {
 public:
  Impl(std::shared_ptr<Model::Impl> model, std::vector<StatePort> ports)
      : model(std::move(model)), ports(std::move(ports)), states(this->ports.size()) {}

  static Session make(std::shared_ptr<Model::Impl> model, std::vector<StatePort> ports) {
    const auto destroy_if_usable = [](Impl* impl) {
      if (impl->model->guard.is_usable()) {
        delete impl;
      }
    };
    return Session({new Impl(std::move(model), std::move(ports)), destroy_if_usable});
  }

  /// None for state that is no cache of this session's own tokens.
  std::optional<std::int64_t> length_of(std::size_t i) const {
    const std::optional<int> axis = ports[i].length_axis;
    if (!axis || ports[i].is_from_encoder) {
      return std::nullopt;
    }
    return states[i].has_value() ? states[i].outline().shape()[*axis] : 0;
  }

  std::int64_t length() const {
    std::int64_t longest = 0;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      longest = std::max(longest, length_of(i).value_or(0));
    }
    return longest;
  }

  /// Copies on the host of the states that `is_wanted` picks, beside the ports.
  std::vector<Tensor> download(const std::function<bool(std::size_t)>& is_wanted) const {
    std::vector<Tensor> copies(ports.size());
    model->compiled()->with_streams([&](runtime::Streams& streams) {
      for (std::size_t i = 0; i < ports.size(); ++i) {
        if (states[i].has_value() && is_wanted(i)) {
          const Tensor value = states[i].read(streams);
          copies[i] = uninitialized(value.dtype(), value.shape());
          streams.copy(value, copies[i]);
          streams.drain();
        }
      }
    });
    return copies;
  }

  /// First, so that the states go before the environment that counts their memory.
  std::shared_ptr<Model::Impl> model;
  std::vector<StatePort> ports;
  std::vector<runtime::State> states;
};

Session Model::session(const std::map<std::string, std::string>& state) const {
  const ForkGuard::Call call(impl_->guard);
  return Session::Impl::make(impl_, impl_->compiled()->state_signature().find(state));
}

NamedValues Session::run(const NamedValues& inputs, const RunOptions& options,
                         std::int64_t logits_to_keep) {
  Model::Impl& model = *impl_->model;
  const ForkGuard::Call call(model.guard);
  if (logits_to_keep < 0) {
    fail<InputError>("logits_to_keep: expected 0 or more, found {}", logits_to_keep);
  }
  NamedValues all = inputs;
  bool uses_cache = false;
  if (std::ranges::count(model.inputs, passes::cache_branch_name, &ValueInfo::name) > 0) {
    if (all.find(passes::cache_branch_name) == nullptr) {
      all.set(std::string(passes::cache_branch_name), Tensor::of<bool>({1}, {length() > 0}));
    }
    uses_cache = contains(to_ints(all.at(passes::cache_branch_name).tensor()), 1);
  }
  SessionState carried{.logits_to_keep = logits_to_keep};
  std::vector<runtime::State*> begun;
  try {
    for (std::size_t i = 0; i < impl_->ports.size(); ++i) {
      const StatePort& port = impl_->ports[i];
      runtime::State& state = impl_->states[i];
      if (inputs.find(port.input) != nullptr || options.outputs.find(port.output) != nullptr) {
        fail<InputError>("'{}' and '{}' are the session's state; use set_state and get_state",
                         port.input, port.output);
      }
      if (!state.has_value()) {
        begun.push_back(&state);
        state.assign(model.compiled()->state_signature().initial_value(port, inputs));
      }
      all.set(port.input, state.outline());
      carried.entries.push_back({&port, &state, port.is_from_encoder && uses_cache});
    }
    return model.run(all, options, nullptr, carried);
  } catch (...) {
    // The shapes came from inputs that may have been wrong.
    for (runtime::State* state : begun) {
      state->assign({});
    }
    throw;
  }
}

void Session::reset() {
  const ForkGuard::Call call(impl_->model->guard);
  for (runtime::State& state : impl_->states) {
    state.assign({});
  }
}

Session Session::copy() const {
  const ForkGuard::Call call(impl_->model->guard);
  Session twin = Impl::make(impl_->model, impl_->ports);
  const std::shared_ptr<const CompiledModel> compiled = impl_->model->compiled();
  compiled->with_streams([&](runtime::Streams& streams) {
    for (std::size_t i = 0; i < impl_->states.size(); ++i) {
      twin.impl_->states[i] = impl_->states[i].copy(streams, compiled->environment());
    }
  });
  return twin;
}

std::int64_t Session::length() const {
  return impl_->length();
}

void Session::rewind(std::int64_t length) {
  Impl& own = *impl_;
  if (length < 0 || length > own.length()) {
    fail<InputError>("rewind: expected a length from 0 to {}, found {}", own.length(), length);
  }
  if (length == 0) {
    reset();
  }
  if (length == own.length()) {
    return;
  }
  for (const StatePort& port : own.ports) {
    if (!port.length_axis && !port.is_from_encoder) {
      fail<InputError>("rewind: '{}' is not a cache, so it cannot go back; keep a copy instead",
                       port.input);
    }
  }
  const ForkGuard::Call call(own.model->guard);
  const auto is_too_long = [&](std::size_t i) { return own.length_of(i).value_or(0) > length; };
  std::vector<Tensor> shorter =
      own.download([&](std::size_t i) { return is_too_long(i) && !own.states[i].is_cache(); });
  for (std::size_t i = 0; i < own.ports.size(); ++i) {
    if (own.states[i].is_cache()) {
      own.states[i].truncate(length);
    } else if (is_too_long(i)) {
      own.states[i].assign(narrowed_view(shorter[i], own.ports[i].length_axis.value(), 0, length));
    }
  }
}

NamedValues Session::get_state() const {
  const ForkGuard::Call call(impl_->model->guard);
  const std::vector<Tensor> copies = impl_->download([](std::size_t /*i*/) { return true; });
  NamedValues state;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (impl_->states[i].has_value()) {
      state.set(impl_->ports[i].input, copies[i]);
    }
  }
  return state;
}

void Session::set_state(const NamedValues& state) {
  const ForkGuard::Call call(impl_->model->guard);
  const std::vector<StatePort>& ports = impl_->ports;
  std::vector<std::pair<std::size_t, Tensor>> checked;
  for (const auto& [name, value] : state) {
    const auto port = std::ranges::find(ports, name, &StatePort::input);
    if (port == ports.end()) {
      fail<InputError>("unknown state '{}': expected {}", name,
                       join(transformed<std::vector<std::string>>(ports, &StatePort::input)));
    }
    try {
      const Tensor tensor = conform_input(value, port->type).tensor();
      const auto fits = [](const Dim& size, std::int64_t found) {
        return size.constant().value_or(found) == found;
      };
      if (tensor.dtype() != port->type.dtype || tensor.location() != host_memory().name() ||
          !std::ranges::equal(port->type.shape, tensor.shape(), fits)) {
        fail<InputError>("expected {} on the host, found {} on {}", port->type,
                         ir::Type::of(tensor), tensor.location());
      }
      checked.emplace_back(port - ports.begin(), tensor.clone());
    } catch (...) {
      rethrow_with_context(fmt::format("state '{}'", name));
    }
  }
  for (auto& [i, tensor] : checked) {
    impl_->states[i].assign(std::move(tensor));
  }
}

}  // namespace offramp
