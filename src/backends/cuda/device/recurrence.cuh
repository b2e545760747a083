#pragma once

#include "scalar.cuh"
#include "tensor_core.cuh"

// All steps of an LSTM, or of a GRU that resets after its product, as `gpu::Recurrence` describes
// them. A cluster of blocks takes eight samples in one direction, and holds the weights in its
// registers. Each warp has four units, whose gates are the 16 rows of its product, and each thread
// one unit of one sample. After a step, each block gets the whole new state in its shared memory.

/// Writes to the same place in the shared memory of one block of the cluster.
__device__ __forceinline__ void send(unsigned to, int block, uint2 bits) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(block));
  asm volatile("st.shared::cluster.v2.b32 [%0], {%1, %2};" ::"r"(to), "r"(bits.x), "r"(bits.y)
               : "memory");
#else
  *in_shared<uint2>(to) = bits;
#endif
}

/// The two halves of a barrier for the cluster.
__device__ __forceinline__ void arrive() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}
__device__ __forceinline__ void wait_for_arrivals() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#else
  __syncthreads();
#endif
}

__device__ __forceinline__ float quick_tanh(float x) {
  return 2 * op::quick_sigmoid(2 * x) - 1;
}

/// Zero unless there is such a tensor, and `valid`.
template <class T>
__device__ __forceinline__ auto read(const T* tensor, const Strides4& strides, bool valid, int a,
                                     int b = 0, int c = 0, int d = 0) {
  const long long* at = strides.at;
  return widen(
      load<1>(tensor + a * at[0] + b * at[1] + c * at[2] + d * at[3], valid && tensor != nullptr)
          .at[0]);
}

/// One warp's four units. `Hidden` is rounded up to 32.
template <class T, int Gates, int Hidden>
class WarpUnits {
 public:
  /// The padding avoids bank conflicts.
  static constexpr int sample_bytes = (Hidden + 8) * 2;

  __device__ WarpUnits(const RecurrenceShape& shape, const T* weights, int direction, int unit) {
#pragma unroll
    for (int i = 0; i < Hidden / 4; ++i) {
      const int gate = i % 2 * 2 + lane() / 16;
      const int k = i / 2 * 8 + lane() % 4 * 2;
      const auto weight = [&](int at) {
        return read(weights, shape.weights, gate < Gates && max(unit, at) < shape.hidden, direction,
                    gate * shape.hidden + unit, at);
      };
      weights_[i / 4][i % 4] = pack<T>(weight(k), weight(k + 1));
    }
  }

  /// Gives this thread's gates of the state at `from`.
  __device__ __forceinline__ void multiply(unsigned from, float (&gates)[4]) const {
    float sums[4][4] = {};
#pragma unroll
    for (int i = 0; i < Hidden / 16; i += 2) {
      unsigned b[4];
      load_matrices(b, from + lane() % 8 * sample_bytes + i * 32 + lane() / 8 * 16);
      multiply_add<T>(sums[i % 4], weights_[i], b[0], b[1]);
      multiply_add<T>(sums[i % 4 + 1], weights_[i + 1], b[2], b[3]);
    }
    // A lane has two gates of two samples, and trades the sample that is not its own.
    const bool is_upper = lane() >= 16;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float even = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
      const float odd = (sums[0][i + 1] + sums[1][i + 1]) + (sums[2][i + 1] + sums[3][i + 1]);
      const float traded = __shfl_xor_sync(~0u, is_upper ? even : odd, 16);
      gates[i] = is_upper ? traded : even;
      gates[i + 1] = is_upper ? odd : traded;
    }
  }

  /// Puts the warp's part of the state at `to` in every block.
  __device__ static void publish(unsigned to, int unit, float state) {
    const auto of_unit = [&](int i) { return __shfl_sync(~0u, state, (lane() & ~12) | i * 4); };
    const uint2 bits = {pack<T>(of_unit(0), of_unit(1)), pack<T>(of_unit(2), of_unit(3))};
    for (int block = unit % 4; block < gridDim.y; block += 4) {
      send(to + sample() * sample_bytes + unit / 4 * 8, block, bits);
    }
  }

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int sample() { return lane() % 4 * 2 + lane() / 16; }

 private:
  unsigned weights_[Hidden / 16][4];
};

/// The cluster has a warp for every four of `Hidden` units. Shared memory holds two states.
template <int Gates, int Hidden, class T, class Input, class State, class Memory, class Out>
__device__ __forceinline__ void recurrence(const RecurrenceShape& shape, const Input* projected,
                                           const T* weights, const float* reset_bias,
                                           const long long* lengths, const State* first_state,
                                           const Memory* first_memory, Out* out) {
  using Units = WarpUnits<T, Gates, Hidden>;
  const int direction = blockIdx.x % shape.directions;
  const int sample = blockIdx.x / shape.directions * 8 + Units::sample();
  const int unit = (blockIdx.y * blockDim.x + threadIdx.x) / 32 * 4 + Units::lane() / 4 % 4;
  const bool valid = sample < shape.samples && unit < shape.hidden;
  const bool is_reversed = direction == 1 || shape.is_reversed;
  const auto time_of = [&](int step) { return is_reversed ? shape.steps - 1 - step : step; };
  const auto buffer = [](int step) { return shared_base() + step % 2 * 8 * Units::sample_bytes; };
  const auto write = [&](long long row, float value) {
    if (valid) {
      store(out + ((row * shape.directions + direction) * shape.samples + sample) * shape.hidden +
                unit,
            value);
    }
  };
  float inputs[Gates];
  const auto fetch = [&](int step) {
#pragma unroll
    for (int i = 0; i < Gates; ++i) {
      inputs[i] = read(projected, shape.projected, valid && step < shape.steps, time_of(step),
                       sample, direction, i * shape.hidden + unit);
    }
  };

  arrive();  // No block may be written to before it has started.
  wait_for_previous_kernel();
  const Units units(shape, weights, direction, unit);
  const float bias = read(reset_bias, shape.reset_bias, valid, direction, unit);
  const long long length =
      valid && lengths == nullptr ? shape.steps : read(lengths, shape.lengths, valid, sample);
  float state = read(first_state, shape.state, valid, direction, sample, unit);
  float memory = read(first_memory, shape.memory, valid, direction, sample, unit);
  wait_for_arrivals();
  Units::publish(buffer(0), unit, state);
  arrive();
  fetch(0);
#pragma unroll 1
  for (int step = 0; step < shape.steps; ++step) {
    wait_for_arrivals();
    float sums[4];
    units.multiply(buffer(step), sums);
    const auto open = [&](int i) { return op::quick_sigmoid(inputs[i] + sums[i]); };
    const bool is_running = time_of(step) < length;
    if constexpr (Gates == 4) {
      const float next = open(2) * memory + open(0) * quick_tanh(inputs[3] + sums[3]);
      memory = is_running ? next : memory;
      state = is_running ? open(1) * quick_tanh(next) : state;
    } else {
      const float candidate = quick_tanh(inputs[2] + (sums[2] + bias) * open(1));
      state = is_running ? candidate + open(0) * (state - candidate) : state;
    }
    Units::publish(buffer(step + 1), unit, state);
    arrive();
    fetch(step + 1);
    write(time_of(step), is_running ? state : 0);
  }
  write(shape.steps, state);
  if (Gates == 4) {
    write(shape.steps + 1ll, memory);
  }
  wait_for_arrivals();
}
