#pragma once

#include "attention_products.cuh"
#include "softmax.cuh"

// Attention in one kernel. Each warp takes 16 queries and goes through the keys a tile at a time,
// with a running maximum and sum, so that the scores never leave its registers. Scores, masks and
// statistics are float32.

/// The two rows of the mask that a lane needs. `Width` is 2 if pairs of keys are aligned vectors.
template <class T, int Width>
struct MaskRows {
  const T* rows[2];
  int step;

  __device__ MaskRows(const T* mask, const HeadStrides& strides, int batch, int head, int query,
                      int queries)
      : step(static_cast<int>(strides.element)) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows[half] = mask + batch * strides.batch + head * strides.head +
                   min(query + half * 8, queries - 1) * strides.position;
    }
  }

  /// For a mask of truth values: whether the score of `key` in the first or second row counts.
  __device__ __forceinline__ bool keeps(int half, int key, int count) const {
    if constexpr (same<T, NoMask>) {
      return true;
    } else {
      return load<1>(rows[half] + key * step, key < count).at[0];
    }
  }

  /// Fills `biases` for `key` and the next, laid out as `multiply_add` says.
  __device__ __forceinline__ void read(float (&biases)[4], int key, int count) const {
#pragma unroll
    for (int i = 0; i < 4; i += Width) {
      if constexpr (same<T, NoMask>) {
        biases[i] = -0.0f;
      } else {
        const int at = key + i % 2;
        const auto part = load<Width>(rows[i / 2] + (Width == 2 ? at : at * step), at < count);
        biases[i] = widen(part.at[0]);
        biases[i + Width - 1] = widen(part.at[Width - 1]);
      }
    }
  }

  __device__ void advance(int keys) {
    rows[0] += keys * step;
    rows[1] += keys * step;
  }
};

/// One warp's queries. A lane holds parts of two rows, laid out as `multiply_add` says.
template <class Products>
class WarpAttention {
  using T = typename Products::Element;
  using Keys = typename Products::Keys;
  using Values = typename Products::Values;
  static constexpr int keys_per_tile = Products::keys_per_tile;

 public:
  __device__ explicit WarpAttention(const Keys& queries) : products_(queries) {}

  /// Keys from `count` on are left out. In a cache, the lane's first query stands `ahead` rows
  /// after the tile's first key.
  template <bool IsCache, class Mask, class Keep>
  __device__ __forceinline__ void add_tile(const Keys& keys, const Values& values, int count,
                                           int ahead, const AttentionShape& shape, const Mask& mask,
                                           const Keep& keep) {
    // The mask is asked for first, so that it arrives while the products are computed.
    float biases[keys_per_tile / 8][4];
#pragma unroll
    for (int j = 0; j < keys_per_tile / 8; ++j) {
      mask.read(biases[j], j * 8 + lane() % 4 * 2, count);
    }
    float scores[keys_per_tile / 8][4] = {};
    products_.score(scores, keys, count);
#pragma unroll
    for (int j = 0; j < keys_per_tile / 8; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int key = j * 8 + lane() % 4 * 2 + i % 2;
        const float score = keep.keeps(i / 2, key, count)
                                ? scores[j][i] * shape.scale + biases[j][i]
                                : shape.fill + biases[j][i];
        const int distance = ahead + i / 2 * 8 - key;
        const bool is_seen =
            !IsCache || ((distance >= 0 || !shape.is_causal) && distance < shape.window);
        scores[j][i] = key < count && is_seen ? score : minus_infinity();
      }
    }
    exponentiate<0>(scores);
    exponentiate<1>(scores);
    products_.weigh(sums_, scores, values, count);
  }

  /// Writes this lane's part of its first or second row, if `valid`. The whole warp must call it.
  template <int Half, bool Aligned, class Out>
  __device__ void write(Out* row, bool valid, const AttentionShape& shape, const T* values) const {
    const float total = sum_across_lanes<1, 4>(total_[Half]);
    if (total != total && shape.zero_nan_rows) {
      for (int column = lane() % 4; valid && column < shape.value_size; column += 4) {
        store(row + column, weigh_by_zero(values + column, shape));
      }
      return;
    }
    const float factor = total == 0 && shape.zero_masked_rows ? 0 : 1 / total;
#pragma unroll
    for (int j = 0; j < Values::size / 8; ++j) {
      const int column = j * 8 + lane() % 4 * 2;
      const float first = sums_[j][Half * 2] * factor;
      const float second = sums_[j][Half * 2 + 1] * factor;
      if (Aligned && valid && column < shape.value_size) {
        store(row + column, first, second);
      } else if (valid && column < shape.value_size) {
        store(row + column, first);
        if (column + 1 < shape.value_size) {
          store(row + column + 1, second);
        }
      }
    }
  }

 private:
  /// Zero, unless one of a column of values is NaN or infinite.
  __device__ static float weigh_by_zero(const T* column, const AttentionShape& shape) {
    float sum = 0;
#pragma unroll 1
    for (int key = 0; key < shape.keys; ++key) {
      sum += 0 * widen(column[key * shape.v.position]);
    }
    return sum;
  }

  /// Turns one row's scores into weights, and rescales what earlier tiles gave.
  template <int Half>
  __device__ void exponentiate(float (&scores)[keys_per_tile / 8][4]) {
    float largest = largest_[Half];
#pragma unroll
    for (const auto& part : scores) {
      largest = fmaxf(largest, fmaxf(part[Half * 2], part[Half * 2 + 1]));
    }
    largest = max_across_lanes<1, 4>(largest);
    const float shift = largest == minus_infinity() ? 0 : largest;
    const float rescale = quick_exp(largest_[Half] - shift);
    largest_[Half] = largest;
    total_[Half] *= rescale;
#pragma unroll
    for (int i = Half * 2; i < Half * 2 + 2; ++i) {
#pragma unroll
      for (auto& part : scores) {
        part[i] = quick_exp(part[i] - shift);
        total_[Half] += part[i];
      }
#pragma unroll
      for (auto& part : sums_) {
        part[i] *= rescale;
      }
    }
  }

  Products products_;
  float sums_[Values::size / 8][4] = {};
  float largest_[2] = {minus_infinity(), minus_infinity()};
  float total_[2] = {};
};

/// The grid has a block for every `Warps * 16` queries of every head. Shared memory holds those,
/// and two tiles of keys and values. `Aligned` says that heads are whole, aligned chunks.
template <class Products, int Warps, bool Aligned, int MaskWidth, class T, class Mask, class Keep,
          class End, class Out>
__device__ __forceinline__ void attention(AttentionShape shape, const T* q, const T* k, const T* v,
                                          const Mask* mask, const Keep* keep, const End* ends,
                                          Out* out) {
  using Keys = typename Products::Keys;
  using Values = typename Products::Values;
  constexpr int keys_per_tile = Products::keys_per_tile;
  constexpr bool is_cache = !same<End, NoMask>;
  constexpr int threads = Warps * 32;
  constexpr int block_queries = Warps * 16;
  constexpr int key_bytes = keys_per_tile * Keys::row_bytes;
  constexpr int tile_bytes = key_bytes + keys_per_tile * Values::row_bytes;
  const unsigned blocks_per_head = (shape.queries + block_queries - 1) / block_queries;
  const int first_query = blockIdx.x % blocks_per_head * block_queries;
  const int head = blockIdx.x / blocks_per_head % shape.heads;
  const int batch = blockIdx.x / blocks_per_head / shape.heads;
  const int key_head = head / shape.heads_per_key_head;
  q += batch * shape.q.batch + head * shape.q.head;
  k += batch * shape.k.batch + key_head * shape.k.head;
  v += batch * shape.v.batch + key_head * shape.v.head;
  out += batch * shape.out.batch + head * shape.out.head;

  const int query = first_query + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  MaskRows<Mask, MaskWidth> mask_rows(mask, shape.mask, batch, head, query, shape.queries);
  MaskRows<Keep, 1> keep_rows(keep, shape.keep, batch, head, query, shape.queries);

  const Keys queries{shared_base() + 2 * tile_bytes};
  const auto keys = [](int tile) { return Keys{shared_base() + tile % 2 * tile_bytes}; };
  const auto values = [&](int tile) { return Values{keys(tile).base + key_bytes}; };
  const auto fetch = [&](int tile) {
    const int first = tile * keys_per_tile;
    if (first < shape.keys) {
      keys(tile).template fill<keys_per_tile, threads, Aligned>(k, shape.k.position, first,
                                                                shape.keys, shape.key_size);
      values(tile).template fill<keys_per_tile, threads, Aligned>(v, shape.v.position, first,
                                                                  shape.keys, shape.value_size);
    }
    commit_copies();
  };
  wait_for_previous_kernel();
  int first_row = 0;
  if constexpr (is_cache) {
    shape.keys = max(min(ends[batch * shape.end_stride], static_cast<long long>(shape.keys)), 0LL);
    first_row = max(shape.keys - shape.queries, 0);
    if (shape.is_causal) {
      shape.keys = min(shape.keys, first_row + first_query + block_queries);
    }
  }
  queries.template fill<block_queries, threads, Aligned>(q, shape.q.position, first_query,
                                                         shape.queries, shape.key_size);
  fetch(0);
  fetch(1);
  wait_for_copies<1>();
  Products::sync();
  if constexpr (same<T, float>) {
    // Shrinking comes before the product, which might otherwise overflow.
    if (fabsf(shape.scale) < 1) {
      for (int i = threadIdx.x; i < block_queries * Keys::size; i += threads) {
        in_shared<float>(queries.base)[i] *= shape.scale;
      }
      shape.scale = 1;
      __syncthreads();
    }
  }
  WarpAttention<Products> warp(queries);

  constexpr int team = Products::threads;
  const bool has_queries = first_query + threadIdx.x / team * (team / 2) < shape.queries;
  for (int tile = 0, first = 0; first < shape.keys; ++tile, first += keys_per_tile) {
    const int ahead = first_row + query - first;
    // A whole tile gets code of its own, free of bounds checks.
    if (has_queries && shape.keys - first >= keys_per_tile) {
      warp.template add_tile<is_cache>(keys(tile), values(tile), keys_per_tile, ahead, shape,
                                       mask_rows, keep_rows);
    } else if (has_queries) {
      warp.template add_tile<is_cache>(keys(tile), values(tile), shape.keys - first, ahead, shape,
                                       mask_rows, keep_rows);
    }
    mask_rows.advance(keys_per_tile);
    keep_rows.advance(keys_per_tile);
    wait_for_copies<0>();
    Products::sync();
    fetch(tile + 2);
  }
  warp.template write<0, Aligned>(out + query * shape.out.position, query < shape.queries, shape,
                                  v);
  warp.template write<1, Aligned>(out + (query + 8) * shape.out.position, query + 8 < shape.queries,
                                  shape, v);
}
