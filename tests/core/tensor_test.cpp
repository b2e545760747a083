#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "offramp/error.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp {
namespace {

using Ints = std::vector<std::int64_t>;

Tensor counting(DType dtype, const Shape& shape) {
  Ints values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return from_ints(dtype, shape, values);
}

TEST(Tensor, RefusesMisuseWithAnError) {
  const Tensor tensor = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
  EXPECT_THROW(tensor.data<int>(), InputError);
  EXPECT_THROW(transposed_view(tensor, {1, 0}).data<float>(), InputError);
  EXPECT_THROW(tensor.reshaped({3}), InputError);
  EXPECT_THROW(Tensor::of<float>({3}, {1}), InputError);
  EXPECT_THROW(Tensor(DType::Float32, {-1}), Error);
  EXPECT_THROW(Tensor(DType::Float32, {std::int64_t{1} << 40, std::int64_t{1} << 40}), Error);
}

TEST(Tensor, TransposesEveryWidthOfElement) {
  for (const DType dtype : {DType::UInt4, DType::Int8, DType::Float16, DType::Int64}) {
    EXPECT_EQ(to_ints(transposed_view(counting(dtype, {2, 3}), {1, 0}).clone()),
              (Ints{0, 3, 1, 4, 2, 5}));
  }
}

TEST(Tensor, RealignsWeightsThatLieAtOddBytes) {
  const Tensor bytes = Tensor::of<std::uint8_t>({9}, {0, 1, 0, 0, 0, 2, 0, 0, 0});
  const Tensor odd = tensor_at(Storage::buffer(bytes), 1, DType::Int32, {2});
  EXPECT_FALSE(odd.is_contiguous());
  EXPECT_EQ(odd.contiguous().data<std::int32_t>()[1], 2);
  EXPECT_THROW(tensor_at(Storage::buffer(bytes), 2, DType::Int32, {2}), ModelError);
}

TEST(Tensor, ReshapingAViewKeepsRowMajorOrder) {
  const std::vector<Shape> targets = {{24}, {2, 12}, {6, 4}, {4, 1, 6}, {2, 2, 3, 2}, {3, 8, 1}};
  int without_copy = 0;
  AxisOrder order = row_major(4);
  do {
    const Tensor view =
        transposed_view(narrowed_view(counting(DType::Int32, {2, 1, 5, 4}), 2, 1, 3), order);
    for (const Shape& target : targets) {
      const Tensor reshaped = view.reshaped(target);
      ASSERT_EQ(to_ints(reshaped), to_ints(view));
      without_copy += Storage::buffer(reshaped) == Storage::buffer(view) ? 1 : 0;
    }
  } while (std::next_permutation(order.begin(), order.end()));
  EXPECT_GT(without_copy, 0);
}

}  // namespace
}  // namespace offramp
