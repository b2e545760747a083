#include "ir/ops/detection.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// Overlaps are compared in float32, as the limit is given.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box read_box(const float* numbers, bool centered) {
  Box box{};
  for (const int axis : {0, 1}) {
    const float a = numbers[axis];
    const float b = numbers[axis + 2];
    box.low[axis] = centered ? a - (b / 2) : std::min(a, b);
    box.high[axis] = centered ? a + (b / 2) : std::max(a, b);
  }
  return box;
}

float overlap(const Box& a, const Box& b) {
  const auto along = [&](int axis) {
    const float extent = std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
    // Its positive part, without a branch that would be taken at random.
    return (extent + std::abs(extent)) / 2;
  };
  const float shared = along(0) * along(1);
  const float ratio = shared / (a.area() + b.area() - shared);
  return std::isnan(ratio) ? 0 : ratio;
}

/// A score and its box.
using Candidate = std::pair<float, std::int64_t>;

/// The earlier of equal scores is the better.
bool is_worse(const Candidate& a, const Candidate& b) {
  return a.first < b.first || (a.first == b.first && a.second > b.second);
}

/// A heap, since the search usually ends long before all are in order.
std::vector<Candidate> heap_above(std::span<const float> scores, float threshold) {
  constexpr std::size_t piece = 16;
  std::vector<Candidate> heap;
  for (std::size_t start = 0; start < scores.size(); start += piece) {
    int found = start + piece > scores.size() ? 1 : 0;
    if (found == 0) {
      // A fixed count, which compilers turn into vector instructions. Few scores pass.
      for (std::size_t i = 0; i < piece; ++i) {
        found += scores[start + i] > threshold ? 1 : 0;
      }
    }
    for (std::size_t i = start; found > 0 && i < std::min(start + piece, scores.size()); ++i) {
      if (scores[i] > threshold) {
        heap.emplace_back(scores[i], i);
      }
    }
  }
  std::ranges::make_heap(heap, is_worse);
  return heap;
}

/// The sample, the class and the box of each that is kept.
std::vector<std::int64_t> suppress(const Evaluation& evaluation, bool centered) {
  const Tensor boxes = cast(strided_input(evaluation, 0), DType::Float32);
  const Tensor scores = cast(strided_input(evaluation, 1), DType::Float32);
  const std::int64_t most = ints_of(evaluation, 2)[0];
  const double limit = doubles_of(evaluation, 3)[0];
  const auto threshold =
      static_cast<float>(evaluation.has_input(4) ? doubles_of(evaluation, 4)[0] : -HUGE_VAL);
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t count = scores.shape()[2];
  std::vector<std::int64_t> selected;
  for (std::int64_t row = 0; row * count < scores.size(); ++row) {
    const float* sample_boxes = boxes.data<float>().data() + (row / classes * count * 4);
    std::vector<Box> kept;
    auto heap = heap_above(scores.data<float>().subspan(row * count, count), threshold);
    for (; !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
      std::ranges::pop_heap(heap, is_worse);
      const std::int64_t i = heap.back().second;
      const Box box = read_box(sample_boxes + (4 * i), centered);
      const auto hides = [&](const Box& better) { return overlap(better, box) > limit; };
      if (std::ranges::none_of(kept, hides)) {
        kept.push_back(box);
        selected.insert(selected.end(), {row / classes, row % classes, i});
      }
    }
  }
  return selected;
}

/// The pixels that one bin reads along one axis, and how many samples they come from.
struct Bin {
  std::vector<RoiTap> taps;
  double samples = 1;
};

Bin whole_pixels(double start, double end, std::int64_t bin, std::int64_t bins, std::int64_t size) {
  const auto step = static_cast<float>(std::max(std::round(end) - std::round(start) + 1, 1.0)) /
                    static_cast<float>(bins);
  const double first = std::round(start) + std::floor(step * static_cast<float>(bin));
  const double last = std::round(start) + std::ceil(step * static_cast<float>(bin + 1));
  Bin result;
  for (std::int64_t pixel = 0; pixel < size; ++pixel) {
    if (static_cast<double>(pixel) >= first && static_cast<double>(pixel) < last) {
      result.taps.push_back({pixel, 1});
    }
  }
  return result;
}

Bin bin_along(const RoiPool& op, double start, double end, std::int64_t bin, std::int64_t bins,
              std::int64_t size) {
  if (op.mode == RoiMode::PoolMax) {
    return whole_pixels(start * op.scale, end * op.scale, bin, bins, size);
  }
  const RoiSamples samples = op.samples(start, end, bin, bins, size);
  Bin result{{}, static_cast<double>(std::max<std::int64_t>(samples.count, 1))};
  for (std::int64_t i = 0; i < samples.count; ++i) {
    std::ranges::copy(samples.taps(i), std::back_inserter(result.taps));
  }
  return result;
}

double pool_bin(RoiMode mode, const double* plane, std::int64_t width, const Bin& rows,
                const Bin& columns) {
  double sum = 0;
  double largest = rows.taps.empty() || columns.taps.empty() ? 0 : -HUGE_VAL;
  for (const RoiTap& row : rows.taps) {
    for (const RoiTap& column : columns.taps) {
      const double share = row.weight * column.weight * plane[(row.pixel * width) + column.pixel];
      sum += share;
      largest = std::max(largest, share);
    }
  }
  return mode == RoiMode::AlignAverage ? sum / (rows.samples * columns.samples) : largest;
}

}  // namespace

Types NonMaxSuppression::infer(Inference& inference) const {
  const Type& scores = inference.input(1);
  require_rank(scores, 3, "the scores");
  require_shape(inference, inference.input(0), {scores.shape[0], scores.shape[2], 4}, "the boxes");
  for (int i = 2; i < std::max(inference.input_count(), 4); ++i) {
    inference.require_equal(product(inference.input(i).shape), 1, "the size of a limit");
  }
  return {{DType::Int64, {Dim::unknown(), 3}}};
}

void NonMaxSuppression::evaluate(Evaluation& evaluation) const {
  const std::vector<std::int64_t> selected = suppress(evaluation, centered);
  evaluation.set_output(0, Tensor::of({std::ssize(selected) / 3, 3}, selected));
}

Types KeptBoxes::infer(Inference& inference) const {
  plain.infer(inference);
  const Dims& scores = inference.input(1).shape;
  return {{DType::Int32, {scores[0], scores[1], slots}}};
}

void KeptBoxes::evaluate(Evaluation& evaluation) const {
  const Shape shape = evaluation.output_shape();
  const std::span<std::int32_t> result = evaluation.allocate_output().data<std::int32_t>();
  const std::vector<std::int64_t> selected = suppress(evaluation, plain.centered);
  std::vector<std::int64_t> filled(shape[0] * shape[1]);
  for (std::size_t i = 0; i < selected.size(); i += 3) {
    const std::int64_t row = (selected[i] * shape[1]) + selected[i + 1];
    if (filled[row] < shape[2]) {
      result[(row * shape[2]) + filled[row]++] = static_cast<std::int32_t>(selected[i + 2] + 1);
    }
  }
}

std::array<RoiTap, 2> RoiSamples::taps(std::int64_t i) const {
  const double position =
      origin + ((static_cast<double>(i) + 0.5) * extent / static_cast<double>(count));
  const double inside = position >= -1 && position <= static_cast<double>(size) ? 1 : 0;
  const double clamped = std::clamp(position, 0.0, static_cast<double>(size - 1));
  const auto pixel = static_cast<std::int64_t>(clamped);
  const double fraction = clamped - static_cast<double>(pixel);
  return {{{pixel, inside * (1 - fraction)}, {std::min(pixel + 1, size - 1), inside * fraction}}};
}

RoiSamples RoiPool::samples(double start, double end, std::int64_t bin, std::int64_t bins,
                            std::int64_t size) const {
  const double extent = (end - start) * scale;
  const double step = (half_pixel ? extent : std::max(extent, 1.0)) / static_cast<double>(bins);
  const double origin =
      (start * scale) - (half_pixel ? 0.5 : 0) + (step * static_cast<double>(bin));
  const double count =
      sampling > 0 ? static_cast<double>(sampling) : std::ceil(static_cast<float>(step));
  if (!std::isfinite(origin) || !std::isfinite(step) || count > most_samples) {
    fail<InputError>("a region from {} to {} is out of range", start, end);
  }
  return {origin, step, static_cast<std::int64_t>(std::max(count, 0.0)), size};
}

void RoiPool::fields(Fields& fields) const {
  fields("mode", mode)("height", height)("width", width)("scale", scale);
  fields("sampling", sampling)("half_pixel", half_pixel);
}

Types RoiPool::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  const Type& samples = inference.input(2);
  require_float(x, "the input");
  require_rank(x, 4, "the input");
  require_rank(samples, 1, "the batch indices");
  require_shape(inference, inference.input(1), {samples.shape[0], 4}, "the regions");
  inference.require_at_least(x.shape[2] * x.shape[3], 1, "the number of pixels");
  return {{x.dtype, {samples.shape[0], x.shape[1], height, width}}};
}

void RoiPool::evaluate(Evaluation& evaluation) const {
  const Shape& shape = strided_input(evaluation, 0).shape();
  const std::vector<double> x = doubles_of(evaluation, 0);
  const std::vector<double> regions = doubles_of(evaluation, 1);
  const std::vector<std::int64_t> samples = ints_of(evaluation, 2);
  std::vector<double> result(element_count(evaluation.output_shape()));
  for (std::size_t r = 0; !result.empty() && r < samples.size(); ++r) {
    const double* corners = &regions[4 * r];
    const std::int64_t first_plane = resolve_index(samples[r], shape[0]) * shape[1];
    for (std::int64_t bin = 0; bin < height * width; ++bin) {
      const Bin rows = bin_along(*this, corners[1], corners[3], bin / width, height, shape[2]);
      const Bin columns = bin_along(*this, corners[0], corners[2], bin % width, width, shape[3]);
      for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
        result[(((r * shape[1]) + channel) * height * width) + bin] = pool_bin(
            mode, &x[(first_plane + channel) * shape[2] * shape[3]], shape[3], rows, columns);
      }
    }
  }
  evaluation.set_output(0, std::span<const double>(result));
}

}  // namespace offramp::ir
