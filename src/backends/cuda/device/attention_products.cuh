#pragma once

#include "scalar.cuh"
#include "warpgroup.cuh"

// The two products of attention.cuh, for each kind of hardware. Each class has
//
//     score(scores, keys, count)           adds the products of a warp's 16 queries with a tile
//     weigh(sums, weights, values, count)  adds the tile's values, each by its weight
//
// Scores and sums lie as `multiply_add` says. Rows from `count` on are zero, and may be skipped.

__device__ __forceinline__ int lane() {
  return threadIdx.x % 32;
}

/// Rows of `Size` elements in shared memory, in blocks of 8 rows. A block of floats is one chunk of
/// 16 bytes wide. Any other is eight wide, and its chunks are permuted as a warpgroup's product
/// wants.
template <class T, int Size>
struct SharedRows {
  static constexpr int size = Size;
  static constexpr int per_chunk = 16 / sizeof(T);
  static constexpr int chunks = Size / per_chunk;
  static constexpr int block_chunks = same<T, float> ? 1 : 8;
  static constexpr int row_bytes = (chunks + block_chunks - 1) / block_chunks * block_chunks * 16;
  unsigned base;

  __device__ unsigned at(unsigned row, unsigned chunk) const {
    return base + row / 8 * (8 * row_bytes) + chunk / block_chunks * (block_chunks * 128) +
           (row % 8 * block_chunks + (chunk ^ row) % block_chunks) * 16;
  }

  __device__ T* element(unsigned row, unsigned column) const {
    return in_shared<T>(at(row, column / per_chunk)) + column % per_chunk;
  }

  /// Starts copying `Count` rows from `first` on. What lies past `rows` or `width` becomes zero.
  template <int Count, int Threads, bool Aligned>
  __device__ void fill(const T* from, long long stride, int first, int rows, int width) const {
    if constexpr (Aligned) {
#pragma unroll
      for (int pass = 0; pass < (Count * chunks + Threads - 1) / Threads; ++pass) {
        const unsigned i = pass * Threads + threadIdx.x;
        const int row = i / chunks;
        const int column = i % chunks * per_chunk;
        const bool valid = first + row < rows && column < width;
        if (Count * chunks % Threads == 0 || row < Count) {
          copy_async(at(row, i % chunks), from + (valid ? (first + row) * stride + column : 0),
                     valid);
        }
      }
    } else {
#pragma unroll 8
      for (int i = threadIdx.x; i < Count * Size; i += Threads) {
        const int row = first + i / Size;
        *element(i / Size, i % Size) =
            load<1>(from + row * stride + i % Size, row < rows && i % Size < width).at[0];
      }
    }
  }
};

template <class T, int KeySize, int ValueSize, int KeysPerTile>
struct HeadTiles {
  using Element = T;
  using Keys = SharedRows<T, KeySize>;
  using Values = SharedRows<T, ValueSize>;
  using Scores = float[KeysPerTile / 8][4];
  using Sums = float[ValueSize / 8][4];
  static constexpr int keys_per_tile = KeysPerTile;
  /// Those that must multiply together.
  static constexpr int threads = 32;

  /// Makes what the block has copied ready to be multiplied.
  __device__ static void sync() { __syncthreads(); }

  /// The warp's queries as the left factor of `multiply_add`, from two chunks.
  __device__ static void load_queries(unsigned (&to)[4], const Keys& rows, int chunk) {
    load_matrices(to, rows.at(threadIdx.x / 32 * 16 + lane() % 16, chunk + lane() / 16));
  }

  /// The same for the weights of 16 keys.
  __device__ static void pack_weights(unsigned (&to)[4], const Scores& weights, int first_key) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = weights[first_key / 8 + i / 2] + i % 2 * 2;
      to[i] = pack<T>(pair[0], pair[1]);
    }
  }
};

/// On a warp's tensor cores.
template <class Tiles>
class WarpProducts : public Tiles {
  using T = typename Tiles::Element;
  using typename Tiles::Scores;
  using typename Tiles::Sums;

 public:
  using typename Tiles::Keys;
  using typename Tiles::Values;

  __device__ explicit WarpProducts(const Keys& queries) : rows_(queries) {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      Tiles::load_queries(queries_[i], rows_, i * 2);
    }
  }

  __device__ __forceinline__ void score(Scores& scores, const Keys& keys, int count) const {
#pragma unroll
    for (int i = 0; i < Keys::chunks / 2; ++i) {
      unsigned a[4];
      if (i < held) {
        memcpy(a, queries_[i], sizeof a);
      } else {
        Tiles::load_queries(a, rows_, i * 2);
      }
#pragma unroll
      for (int j = 0; j < Tiles::keys_per_tile / 8; j += 2) {
        if (j * 8 < count) {
          unsigned b[4];
          load_matrices(b, keys.at(j * 8 + lane() / 16 * 8 + lane() % 8, i * 2 + lane() / 8 % 2));
          multiply_add<T>(scores[j], a, b[0], b[1]);
          multiply_add<T>(scores[j + 1], a, b[2], b[3]);
        }
      }
    }
  }

  __device__ __forceinline__ void weigh(Sums& sums, const Scores& weights, const Values& values,
                                        int count) const {
#pragma unroll
    for (int key = 0; key < Tiles::keys_per_tile; key += Keys::per_chunk * 2) {
      if (key < count) {
        weigh_some(sums, weights, values, key);
      }
    }
  }

 private:
  /// The sums of a wide head leave few registers for the queries.
  static constexpr int held = Values::size > 128 ? 1 : Keys::chunks > 16 ? 8 : Keys::chunks / 2;

  __device__ __forceinline__ static void weigh_some(Sums& sums, const Scores& weights,
                                                    const Values& values, int key) {
    if constexpr (same<T, float>) {
      // The instruction wants a lane's two keys four apart, but any order of the keys will do.
      const float (&own)[4] = weights[key / 8];
      const unsigned a[4] = {__float_as_uint(own[0]), __float_as_uint(own[2]),
                             __float_as_uint(own[1]), __float_as_uint(own[3])};
#pragma unroll
      for (int j = 0; j < Values::size / 8; ++j) {
        const float* b = values.element(key + lane() % 4 * 2, j * 8 + lane() / 4);
        multiply_add<T>(sums[j], a, __float_as_uint(b[0]), __float_as_uint(b[Keys::per_chunk]));
      }
    } else {
      unsigned a[4];
      Tiles::pack_weights(a, weights, key);
#pragma unroll
      for (int j = 0; j < Values::size / 8; j += 2) {
        unsigned b[4];
        load_matrices_transposed(b, values.at(key + lane() % 16, j + lane() / 16));
        multiply_add<T>(sums[j], a, b[0], b[1]);
        multiply_add<T>(sums[j + 1], a, b[2], b[3]);
      }
    }
  }

  Keys rows_;
  unsigned queries_[held][4];
};

/// On the tensor cores of four warps together.
template <class Tiles>
class WarpgroupProducts : public Tiles {
  using typename Tiles::Scores;
  using typename Tiles::Sums;

 public:
  using typename Tiles::Keys;
  using typename Tiles::Values;
  static constexpr int threads = 128;

  __device__ static void sync() {
    publish_to_products();
    __syncthreads();
  }

  __device__ explicit WarpgroupProducts(const Keys& queries) {
#pragma unroll
    for (int i = 0; i < Keys::chunks / 2; ++i) {
      Tiles::load_queries(queries_[i], queries, i * 2);
    }
  }

  __device__ __forceinline__ void score(Scores& scores, const Keys& keys, int /*count*/) const {
    pin(scores);
    begin_products();
#pragma unroll
    for (int i = 0; i < Keys::chunks / 2; ++i) {
      start_product(scores, queries_[i],
                    describe_swizzled(keys.base, 16, 8 * Keys::row_bytes) + i / 4 * 64 + i % 4 * 2);
    }
    commit_products();
    wait_for_products<0>();
    pin(scores);
  }

  __device__ __forceinline__ void weigh(Sums& sums, const Scores& weights, const Values& values,
                                        int /*count*/) const {
    unsigned a[Tiles::keys_per_tile / 16][4];
#pragma unroll
    for (int i = 0; i < Tiles::keys_per_tile / 16; ++i) {
      Tiles::pack_weights(a[i], weights, i * 16);
    }
    pin(a);
    pin(sums);
    begin_products();
#pragma unroll
    for (int i = 0; i < Tiles::keys_per_tile / 16; ++i) {
      start_product_transposed(
          sums, a[i],
          describe_swizzled(values.base, 1024, 8 * Values::row_bytes) + i * Values::row_bytes);
    }
    commit_products();
    wait_for_products<0>();
    pin(sums);
  }

 private:
  unsigned queries_[Keys::chunks / 2][4];
};

/// In full float32, without tensor cores.
template <class Tiles>
class FloatProducts : public Tiles {
  using typename Tiles::Scores;
  using typename Tiles::Sums;

 public:
  using typename Tiles::Keys;
  using typename Tiles::Values;

  __device__ explicit FloatProducts(const Keys& queries) : queries_(queries) {}

  __device__ __forceinline__ void score(Scores& scores, const Keys& keys, int /*count*/) const {
    const int query = threadIdx.x / 32 * 16 + lane() / 4;
#pragma unroll 2
    for (int column = 0; column < Keys::size; column += 4) {
      const Vector<float, 4> own[2] = {load<4>(queries_.element(query, column)),
                                       load<4>(queries_.element(query + 8, column))};
#pragma unroll
      for (int i = 0; i < Tiles::keys_per_tile / 4; ++i) {
        const auto key = load<4>(keys.element(i / 2 * 8 + lane() % 4 * 2 + i % 2, column));
#pragma unroll
        for (int k = 0; k < 8; ++k) {
          scores[i / 2][k / 4 * 2 + i % 2] += own[k / 4].at[k % 4] * key.at[k % 4];
        }
      }
    }
  }

  /// The four lanes that share two rows take turns to hand out their weights.
  __device__ __forceinline__ void weigh(Sums& sums, const Scores& weights, const Values& values,
                                        int /*count*/) const {
#pragma unroll 1
    for (int turn = 0; turn < 4; ++turn) {
#pragma unroll
      for (int i = 0; i < Tiles::keys_per_tile / 4; ++i) {
        const float own[2] = {__shfl_sync(~0u, weights[i / 2][i % 2], turn, 4),
                              __shfl_sync(~0u, weights[i / 2][2 + i % 2], turn, 4)};
        const float* row = values.element(i / 2 * 8 + turn * 2 + i % 2, lane() % 4 * 2);
#pragma unroll
        for (int j = 0; j < Values::size / 8; ++j) {
          const auto pair = load<2>(row + j * (256 / sizeof(float)));
#pragma unroll
          for (int k = 0; k < 4; ++k) {
            sums[j][k] += own[k / 2] * pair.at[k % 2];
          }
        }
      }
    }
  }

 private:
  Keys queries_;
};
