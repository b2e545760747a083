#pragma once

#include "backends/cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// A whole vector, or as much as `remaining` allows, followed by zeros.
template <class V>
HWY_INLINE V load_up_to(const float* from, Index remaining) {
  return HWY_LIKELY(remaining >= V::lanes) ? V::load(from) : V::load_first(from, remaining);
}

template <class V>
HWY_INLINE void store_up_to(V value, float* to, Index remaining) {
  if (HWY_LIKELY(remaining >= V::lanes)) {
    value.store(to);
  } else {
    value.store_first(to, remaining);
  }
}

/// `value`, with `filler` in the lanes from `remaining` on.
template <class V>
HWY_INLINE V fill_beyond(V value, Index remaining, V filler) {
  return HWY_LIKELY(remaining >= V::lanes) ? value : select(V::first(remaining), value, filler);
}

/// The bias of a Finish at `column`, or zeros.
template <class V>
HWY_INLINE V load_bias(const Finish& finish, Index column, Index remaining) {
  return finish.bias == nullptr ? V::all(0) : load_up_to<V>(finish.bias + column, remaining);
}

/// What a Finish does after the bias.
template <class V>
HWY_INLINE V finished(V sum, const Finish& finish, Index row, Index column, Index remaining) {
  if (finish.residual != nullptr) {
    sum = sum + load_up_to<V>(finish.residual + row * finish.residual_stride + column, remaining);
  }
  return at_most(at_least(sum, V::all(finish.low)), V::all(finish.high));
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
