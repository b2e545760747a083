#pragma once

#include "backends/cpu/kernels/folds.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

template <class V>
struct CellGates {
  HWY_INLINE V load(const float* from) const { return load_up_to<V>(from + i, row->size - i); }
  HWY_INLINE V from_input(int gate) const {
    return load(row->from_input + gate * row->gate_stride);
  }
  HWY_INLINE V from_state(int gate) const {
    return load(row->from_state + gate * row->gate_stride);
  }
  HWY_INLINE V sum(int gate) const { return from_input(gate) + from_state(gate); }
  /// `x` times the gate's sigmoid.
  HWY_INLINE V gated(V x, int gate) const { return x * times_sigmoid(V::all(1), sum(gate)); }

  const CellRow* row;
  Index i;
};

template <class V, CellKind kind>
void cell_row(const CellRow& shared) {
  const CellRow row = shared;  // A copy, which the stores cannot alias.
  if constexpr (kind == CellKind::Lstm) {
    // A loop of its own halves the chain of dependent operations in each.
    for (CellGates<V> at{&row, 0}; at.i < row.size; at.i += V::lanes) {
      store_up_to(at.gated(at.load(row.memory), 2) + at.gated(tanh(at.sum(3)), 0),
                  row.memory + at.i, row.size - at.i);
    }
  }
  for (CellGates<V> at{&row, 0}; at.i < row.size; at.i += V::lanes) {
    if constexpr (kind == CellKind::Plain) {
      store_up_to(tanh(at.sum(0)), row.out + at.i, row.size - at.i);
    } else if constexpr (kind == CellKind::Lstm) {
      store_up_to(at.gated(tanh(at.load(row.memory)), 1), row.out + at.i, row.size - at.i);
    } else if constexpr (kind == CellKind::Reset) {
      store_up_to(at.gated(at.load(row.state), 1), row.out + at.i, row.size - at.i);
    } else {
      const V recalled =
          kind == CellKind::GruResetAfter ? at.gated(at.from_state(2), 1) : at.from_state(2);
      const V candidate = tanh(at.from_input(2) + recalled);
      store_up_to(candidate + at.gated(at.load(row.state) - candidate, 0), row.out + at.i,
                  row.size - at.i);
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
