#include "toolkits/gpu/shader/tiling.hpp"

#include <algorithm>
#include <array>

#include "support/checked.hpp"
#include "support/format.hpp"

namespace offramp::shader {
namespace {

constexpr std::size_t most_tilings = 7;

constexpr auto thread_tilings = std::to_array<Tiling>({
    {16, 16, 4, 4, 256, 64},
    {32, 16, 4, 4, 256, 32},
    {32, 32, 4, 4, 64, 4},
    {32, 32, 4, 4, 256, 16},
    {32, 32, 8, 4, 256, 32},
    {64, 32, 4, 4, 128, 4},
    {64, 32, 8, 4, 256, 16},
    {64, 64, 4, 4, 256, 8},
    {64, 64, 8, 4, 256, 8},
    {64, 64, 8, 8, 128, 8},
    {128, 64, 8, 4, 256, 4},
    {128, 64, 8, 8, 128, 4},
});

constexpr auto subgroup_tilings = std::to_array<Tiling>({
    {16, 16, 16, 16, 8, 64},
    {32, 16, 32, 16, 8, 32},
    {32, 32, 16, 16, 4, 8},
    {32, 32, 16, 32, 8, 16},
    {32, 32, 32, 32, 8, 32},
    {64, 32, 16, 32, 4, 8},
    {64, 32, 32, 32, 8, 16},
    {64, 64, 32, 32, 4, 8},
    {64, 64, 32, 32, 8, 16},
    {128, 64, 32, 32, 8, 8},
    {128, 64, 64, 32, 4, 8},
});

int loads_per_chunk(const Factor& factor, const Tiling& tiling) {
  return std::max(tiling.chunk_elements() / factor.vector_width(), 1);
}

int loads_per_thread(const Gemm& gemm, const Tiling& tiling) {
  return ((tiling.rows * loads_per_chunk(gemm.a, tiling)) +
          (tiling.columns * loads_per_chunk(gemm.b, tiling))) *
         tiling.chunks / tiling.threads;
}

/// Fits a tiling to the device, and shortens its step if the product is shallow or read piecemeal.
std::optional<Tiling> fitted(Tiling tiling, const Gemm& gemm, const Capabilities& capabilities) {
  int least_chunks = tiling.slices();
  if (tiling.multiplier == Multiplier::Matrices) {
    least_chunks *= capabilities.matrices->depth / tiling.chunk_elements();
  }
  // Each load in flight takes a register, and a software driver's compiler a long time.
  const int most_loads = capabilities.is_hardware ? 24 : 8;
  while (tiling.chunks > std::max(least_chunks, 2) &&
         (tiling.step_depth() / 2 >= gemm.depth || loads_per_thread(gemm, tiling) > most_loads)) {
    tiling.chunks /= 2;
  }
  const bool fits = tiling.chunks >= least_chunks &&
                    loads_per_thread(gemm, tiling) <= 4 * most_loads &&
                    tiling.shared_vectors() * gpu::vector_bytes <= capabilities.shared_bytes;
  return fits ? std::optional(tiling) : std::nullopt;
}

/// Rough cycles on the busiest core, from the data sheets of recent GPUs. It only has to rank
/// tilings well enough to say which are timed, and to serve shapes that are not.
double estimate(const Gemm& gemm, const Tiling& tiling, int cores) {
  constexpr double memory_latency = 700;
  constexpr double bytes_per_cycle = 40;
  constexpr int resident_workgroups = 3;
  const std::int64_t rounds = divide_up(
      gemm.batches * divide_up(gemm.rows, tiling.rows) * divide_up(gemm.columns, tiling.columns),
      cores);
  const auto load_cycles = [&](const Factor& factor, int lines) {
    return lines * tiling.chunks * gpu::vector_bytes / bytes_per_cycle *
           (1 + loads_per_chunk(factor, tiling)) / 2;
  };
  const double area = tiling.rows * tiling.columns;
  const double products_per_cycle = tiling.multiplier == Multiplier::Matrices
                                        ? 1024
                                        : 48 + (tiling.part_rows * tiling.part_columns * 0.75);
  const double step = load_cycles(gemm.a, tiling.rows) + load_cycles(gemm.b, tiling.columns) +
                      (area * tiling.step_depth() / products_per_cycle);
  const auto steps = static_cast<double>(divide_up(gemm.depth, tiling.step_depth()));
  return (static_cast<double>(divide_up(rounds, resident_workgroups)) * (steps + 1) *
          memory_latency) +
         (static_cast<double>(rounds) * ((steps * step) + (area * tiling.slices() / 12)));
}

std::vector<Tiling> best_tilings(const Gemm& gemm, Multiplier multiplier,
                                 const Capabilities& capabilities, std::size_t most) {
  using Table = std::span<const Tiling>;
  std::vector<Tiling> tilings;
  for (Tiling tiling :
       multiplier == Multiplier::Matrices ? Table(subgroup_tilings) : Table(thread_tilings)) {
    tiling.multiplier = multiplier;
    const std::optional<Tiling> staffed = with_threads(tiling, capabilities);
    if (const auto fit = staffed ? fitted(*staffed, gemm, capabilities) : std::nullopt) {
      tilings.push_back(*fit);
    }
  }
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& tiling) {
    return estimate(gemm, tiling, capabilities.hardware.cores);
  });
  tilings.resize(std::min(tilings.size(), most));
  return tilings;
}

}  // namespace

int Tiling::shared_vectors() const {
  return std::max((rows + columns) * (chunks + 1), slices() * rows * ((columns / 4) + 1));
}

std::string to_string(const Tiling& tiling) {
  constexpr std::array names = {"floats", "matrices", "integers"};
  return fmt::format("{} {}x{}x{} by {}x{}{}", names[static_cast<int>(tiling.multiplier)],
                     tiling.rows, tiling.columns, tiling.step_depth(), tiling.part_rows,
                     tiling.part_columns,
                     tiling.slices() > 1 ? fmt::format(" in {} slices", tiling.slices()) : "");
}

std::optional<Tiling> with_threads(Tiling tiling, const Capabilities& capabilities) {
  tiling.threads = tiling.workers;
  if (tiling.multiplier == Multiplier::Matrices) {
    const MatrixShape& shape = *capabilities.matrices;
    if (tiling.part_rows % shape.rows != 0 || tiling.part_columns % shape.columns != 0) {
      return std::nullopt;
    }
    tiling.threads *= capabilities.hardware.subgroup;
  }
  return tiling.threads <= capabilities.max_threads ? std::optional(tiling) : std::nullopt;
}

std::optional<Tiling> reserve_tiling(const Gemm& gemm, DType factor_type,
                                     const Capabilities& capabilities) {
  constexpr std::int64_t typical = 256;
  Gemm usual = gemm;
  usual.rows = usual.columns = typical;
  usual.batches = 1;
  const std::vector<Tiling> tilings = propose_tilings(usual, factor_type, capabilities);
  return tilings.empty() ? std::nullopt : std::optional(tilings.front());
}

std::vector<Tiling> propose_tilings(const Gemm& gemm, DType factor_type,
                                    const Capabilities& capabilities) {
  if (factor_type == DType::Int32) {
    return best_tilings(gemm, Multiplier::Integers, capabilities, most_tilings);
  }
  std::vector<Tiling> tilings;
  if (factor_type == DType::Float16 && capabilities.matrices) {
    tilings = best_tilings(gemm, Multiplier::Matrices, capabilities, most_tilings);
  }
  // Some drivers only emulate matrices.
  std::ranges::copy(
      best_tilings(gemm, Multiplier::Floats, capabilities, tilings.empty() ? most_tilings : 2),
      std::back_inserter(tilings));
  return tilings;
}

}  // namespace offramp::shader
