#include "ir/ops/rotary.hpp"

#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/cached_attention.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/passes/rotary_cache_write.hpp"

namespace offramp::gpu {
namespace {

/// `count` elements of each head, `step` apart from `first` on.
View columns_of(View heads, std::int64_t first, std::int64_t step, std::int64_t count) {
  heads.location.offset += first * heads.strides[3] * element_size(heads.dtype);
  heads.strides[3] *= step;
  heads.shape[3] = count;
  return heads;
}

/// A kernel with a position for each pair of elements that turn together.
class PairKernel {
 public:
  using Pair = std::array<Scalar, 2>;

  /// The heads of a token lie side by side.
  static AxisOrder order() { return {0, 2, 1, 3}; }

  PairKernel(const View& x, const View& cosines, const View& sines, bool interleaved)
      : pairs_(cosines.shape[2]), interleaved_(interleaved) {
    at = kernel.parallel_axes(half(x, 0).shape, order());
    cos_ = kernel.load(cosines, {at[0], at[2], at[3]});
    sin_ = kernel.load(sines, {at[0], at[2], at[3]});
  }

  Pair load(const View& x, Scalar only_if = {}) {
    return {kernel.load(half(x, 0), at, only_if), kernel.load(half(x, 1), at, only_if)};
  }

  Pair turned(const Pair& pair) {
    const auto [a, b] = pair;
    const Scalar cos = kernel.cast(cos_, a.dtype());
    const Scalar sin = kernel.cast(sin_, a.dtype());
    return {(a * cos) - (b * sin), (a * sin) + (b * cos)};
  }

  void store(const View& y, const Index& to, const Pair& pair, Scalar only_if = {}) {
    kernel.store(half(y, 0), to, pair[0], only_if);
    kernel.store(half(y, 1), to, pair[1], only_if);
  }

  Kernel kernel;
  Index at;

 private:
  View half(const View& heads, int i) const {
    return interleaved_ ? columns_of(heads, i, 2, pairs_)
                        : columns_of(heads, i * pairs_, 1, pairs_);
  }

  Scalar cos_;
  Scalar sin_;
  std::int64_t pairs_;
  bool interleaved_;
};

}  // namespace

void lower_rotary(Site& site) {
  const View x = site.input(0);
  const View cosines = site.input(1);
  const View sines = site.input(2);
  const View y = site.result(PairKernel::order()).view;
  PairKernel pairs(x, cosines, sines, site.op<ir::Rotary>().interleaved);
  pairs.store(y, pairs.at, pairs.turned(pairs.load(x)));
  site.target().launch("rotary", std::move(pairs.kernel));
  const std::int64_t turned = 2 * cosines.shape[2];
  if (const std::int64_t rest = x.shape[3] - turned; rest > 0) {
    site.target().launch(
        "copy", copy_kernel(columns_of(x, turned, 1, rest), columns_of(y, turned, 1, rest)));
  }
}

void lower_rotary_cache_write(Site& site) {
  using enum RotaryCacheWrite::Input;
  const View queries = site.input(Queries);
  const View keys = site.input(Keys);
  const View values = site.input(Values);
  const View cosines = site.input(Cosines);
  const View sines = site.input(Sines);
  const View starts = site.input(Starts);
  const View rotated = site.result(PairKernel::order()).view;
  const View key_cache = site.further_result(1, row_major(4));
  const View value_cache = site.further_result(2, row_major(4));

  PairKernel pairs(queries, cosines, sines, site.op<RotaryCacheWrite>().interleaved);
  Kernel& kernel = pairs.kernel;
  // The threads of the first heads of queries also take a head of keys and one of values.
  const Scalar has_keys = pairs.at[1] < kernel.size(keys.shape[1]);
  Index row = pairs.at;
  row[2] = row[2] + clamped_row(kernel, starts, row[0], key_cache.shape[2] - keys.shape[2]);
  const PairKernel::Pair query = pairs.turned(pairs.load(queries));
  const PairKernel::Pair key = pairs.turned(pairs.load(keys, has_keys));
  const PairKernel::Pair value = pairs.load(values, has_keys);
  pairs.store(rotated, pairs.at, query);
  pairs.store(key_cache, row, key, has_keys);
  pairs.store(value_cache, row, value, has_keys);
  site.target().launch("rotary and cache write", std::move(kernel));
}

}  // namespace offramp::gpu
