#include <cmath>
#include <numeric>

#include "platform/parallel.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/loop_ir/schedule.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/passes/block_matmul.hpp"

namespace offramp::gpu {
namespace {

using ir::BinaryKind;

/// Each row reads all the weights again. With more, unpacking them once for a GEMM is quicker.
constexpr std::int64_t max_direct_rows = 8;
/// The rows of a column that one thread multiplies in a step, and the columns that it takes.
constexpr std::int64_t max_chunk = 32;
constexpr std::int64_t max_tile = 4;

/// Block weights in device memory. A tile's columns lie side by side, and then its chunks, so
/// that the threads which share a tile read whole lines of memory together.
class PackedBlocks {
 public:
  explicit PackedBlocks(Site& site) : weights_(site.op<BlockMatMul>().weights.get()) {
    per_word = 32 / weights_->bits();
    chunk = std::gcd(weights_->block_size, max_chunk);
    chunks = weights_->blocks() * weights_->block_size / chunk;
    tile = std::gcd(weights_->columns(), max_tile);
    tiles = weights_->columns() / tile;
    const auto keep = [&](std::string_view part, const Shape& shape, DType dtype,
                          const std::function<Tensor()>& make) {
      return site.target().derived_constant(
          fmt::format("{} {}", part, index(site.node().inputs[1])), shape,
          row_major(static_cast<int>(shape.size())), dtype, make);
    };
    const Shape by_block = {tiles, weights_->blocks(), tile};
    const DType dtype = weights_->scales.dtype();
    words_ = keep("words", {tiles, chunk / per_word, chunks, tile}, DType::UInt32,
                  [&] { return pack_words(); });
    scales_ = keep("scales", by_block, dtype, [&] { return by_tiles(weights_->scales); });
    if (!weights_->shared_zero()) {
      zeros_ = keep("zeros", by_block, dtype, [&] { return by_tiles(unsigned_zeros()); });
    }
  }

  /// `at` holds the tile, the column in it, and the chunk.
  Scalar word(Kernel& kernel, const Index& at, Scalar word) const {
    return kernel.load(words_, {at[0], word, at[2], at[1]});
  }
  Scalar scale(Kernel& kernel, const Index& at) const { return of_block(kernel, scales_, at); }
  Scalar zero(Kernel& kernel, const Index& at) const {
    return zeros_ ? of_block(kernel, *zeros_, at)
                  : kernel.constant(weights_->shared_zero().value(), DType::Float32);
  }
  int bits() const { return weights_->bits(); }

  std::int64_t per_word;
  std::int64_t chunk;
  std::int64_t chunks;
  std::int64_t tile;
  std::int64_t tiles;

 private:
  Scalar of_block(Kernel& kernel, const View& view, const Index& at) const {
    return kernel.load(view, {at[0], kernel.quotient(at[2], weights_->block_size / chunk), at[1]});
  }

  Tensor pack_words() const {
    const Tensor words = uninitialized(DType::UInt32, {tiles, chunk / per_word, chunks, tile});
    const passes::UnsignedReader values(weights_->values);
    std::uint32_t* const all = words.data<std::uint32_t>().data();
    constexpr std::int64_t tiles_per_job = 256;
    run_in_parallel(divide_up(tiles, tiles_per_job), [&](std::int64_t job) {
      const std::int64_t first = job * tiles_per_job;
      std::uint32_t* to = all + (first * words.strides()[0]);
      for (std::int64_t t = first; t < std::min(tiles, first + tiles_per_job); ++t) {
        for (std::int64_t row = 0; row < chunk; row += per_word) {
          for (std::int64_t c = 0; c < chunks; ++c) {
            for (std::int64_t column = t * tile; column < (t + 1) * tile; ++column) {
              *to++ = values.word_at((c * chunk) + row, column);
            }
          }
        }
      }
    });
    return words;
  }

  Tensor unsigned_zeros() const {
    const Tensor zeros = uninitialized(DType::UInt8, weights_->scales.shape());
    const passes::UnsignedReader stored(weights_->zero_points);
    std::uint8_t* to = zeros.data<std::uint8_t>().data();
    for (std::int64_t block = 0; block < weights_->blocks(); ++block) {
      for (std::int64_t column = 0; column < weights_->columns(); ++column) {
        *to++ = stored.at(block, column);
      }
    }
    return zeros;
  }

  Tensor by_tiles(const Tensor& by_block) const {
    const Strides& strides = by_block.strides();
    return strided_view(by_block, 0, {tiles, weights_->blocks(), tile},
                        {tile * strides[1], strides[0], strides[1]});
  }

  const passes::BlockWeights* weights_;
  View words_;
  View scales_;
  std::optional<View> zeros_;
};

/// Reads the levels out of words with as few instructions as can be, since those bound the speed of
/// decoding. A level stays where it lies in its word, and the value that it meets is scaled
/// instead.
///
/// The masked bits can also be taken for a denormal float, which saves the conversion. That needs
/// float16 values, as only their range leaves room for the scaling.
class LevelProducts {
 public:
  LevelProducts(Kernel& kernel, int bits, bool as_denormals)
      : kernel_(&kernel), bits_(bits), as_denormals_(as_denormals) {}

  /// The value times level number `place` of the word, in a unit that `rescaled` undoes.
  Scalar product(Scalar value, Scalar word, int place) const {
    int shift = place * bits_;
    if (as_denormals_ && shift >= half_word) {
      word = kernel_->binary(BinaryKind::ShiftRight, word, integer(half_word));
      shift -= half_word;
    }
    const Scalar level =
        kernel_->binary(BinaryKind::And, word, integer(std::ldexp((1 << bits_) - 1, shift)));
    return as_denormals_ ? kernel_->from_bits(level) * (value * power(headroom - shift))
                         : kernel_->cast(level, DType::Float32) * (value * power(-shift));
  }

  Scalar rescaled(Scalar sum) const {
    return as_denormals_ ? sum * power(-least_exponent - headroom) : sum;
  }

 private:
  static constexpr int half_word = 16;
  static constexpr int least_exponent = -149;
  /// No float16 times two to this power overflows, and none of its products is denormal.
  static constexpr int headroom = 100;

  Scalar integer(double value) const { return kernel_->constant(value, DType::UInt32); }
  Scalar power(int exponent) const {
    return kernel_->constant(std::ldexp(1, exponent), DType::Float32);
  }

  Kernel* kernel_;
  int bits_;
  bool as_denormals_;
};

/// `x` is dense and aligned, and its rows are whole chunks.
Kernel matrix_vector_kernel(const PackedBlocks& packed, const View& x, const Result& result,
                            bool multiplies_denormals) {
  Kernel kernel;
  Index at = kernel.parallel_axes({x.shape.begin(), x.shape.end() - 1}, row_major(x.rank() - 1));
  Index place = kernel.parallel_axes({packed.tiles, packed.tile}, {0, 1});
  place.push_back(kernel.axis(x.shape.back() / packed.chunk, AxisRole::Row));
  std::vector<Scalar> words(packed.chunk / packed.per_word);
  for (std::int64_t i = 0; i < std::ssize(words); ++i) {
    words[i] = packed.word(kernel, place, kernel.literal(i));
  }
  const auto run = static_cast<int>(vector_bytes / element_size(x.dtype));
  const LevelProducts levels(kernel, packed.bits(),
                             multiplies_denormals && x.dtype == DType::Float16);
  Scalar products = kernel.constant(0, DType::Float32);
  Scalar sum = products;
  at.emplace_back();
  for (int k = 0; k < packed.chunk;) {
    at.back() = (place[2] * kernel.literal(packed.chunk)) + kernel.literal(k);
    for (const Scalar value : kernel.load_run(x, at, run)) {
      const auto place_in_word = static_cast<int>(k % packed.per_word);
      products = products + levels.product(value, words[k++ / packed.per_word], place_in_word);
      sum = sum + value;
    }
  }
  const Scalar term = (levels.rescaled(products) - (packed.zero(kernel, place) * sum)) *
                      packed.scale(kernel, place);
  at.back() = (place[0] * kernel.literal(packed.tile)) + place[1];
  result.write(kernel, at, kernel.reduce(ir::ReduceKind::Sum, term, {place[2]}));
  return kernel;
}

/// `reals` is dense, of [tile, column, chunk, word, weight].
Kernel unpacking_kernel(const PackedBlocks& packed, const View& reals) {
  Kernel kernel;
  const Index at = kernel.parallel_axes(reals.shape, row_major(5));
  const Scalar shift = kernel.cast(at[4] * kernel.literal(packed.bits()), DType::UInt32);
  const Scalar level = kernel.binary(
      BinaryKind::And, kernel.binary(BinaryKind::ShiftRight, packed.word(kernel, at, at[3]), shift),
      kernel.constant((1 << packed.bits()) - 1, DType::UInt32));
  kernel.store(
      reals, at,
      (kernel.cast(level, DType::Float32) - packed.zero(kernel, at)) * packed.scale(kernel, at));
  return kernel;
}

}  // namespace

void lower_block_matmul(Site& site, DType factor_type, Lowering lower_dense) {
  const PackedBlocks packed(site);
  const Shape shape = site.input_shape(0);
  const std::int64_t depth = shape.back();
  const AxisOrder order = row_major(static_cast<int>(shape.size()));
  if (element_count(shape) <= max_direct_rows * depth && depth % packed.chunk == 0) {
    const View x = site.input(0, order, site.input(0).dtype);
    site.target().launch(
        fmt::format("matmul int{} blocks", packed.bits()),
        matrix_vector_kernel(packed, x, site.result(order), site.target().multiplies_denormals()));
    return;
  }
  const View reals = site.temporary(
      factor_type,
      {packed.tiles, packed.tile, packed.chunks, packed.chunk / packed.per_word, packed.per_word},
      row_major(5));
  site.target().launch("unpack weights", unpacking_kernel(packed, reals));
  site.replace_input(1, {factor_type,
                         {depth, packed.tiles * packed.tile},
                         {1, packed.chunks * packed.chunk},
                         reals.location});
  lower_dense(site);
}

}  // namespace offramp::gpu
