#include "toolkits/gpu/shader/workers.hpp"

#include <array>

#include "support/format.hpp"
#include "support/ranges.hpp"

namespace offramp::shader {
namespace {

constexpr Worker thread_worker = {R"(
  const int ACROSS = COLUMNS / PART_COLUMNS;
  const int DOWN = ROWS / PART_ROWS;
  const int across = THREAD % ACROSS;
  const int down = THREAD / ACROSS % DOWN;
  const int slice = THREAD / (ACROSS * DOWN);
  SUM sums[PART_ROWS][PART_COLUMNS];
  UNROLL for (int i = 0; i < PART_ROWS; ++i) {
    UNROLL for (int j = 0; j < PART_COLUMNS; ++j) sums[i][j] = AS(SUM, 0);
  })",
                                  R"(
    UNROLL for (int turn = 0; turn < CHUNKS / SLICES; ++turn) {
      const int chunk = slice * (CHUNKS / SLICES) + turn;
      uvec4 right[PART_COLUMNS];
      UNROLL for (int j = 0; j < PART_COLUMNS; ++j) {
        right[j] = tile[(ROWS + j % 4 * (COLUMNS / 4) + j / 4 * ACROSS + across) * PITCH + chunk];
      }
      UNROLL for (int i = 0; i < PART_ROWS; ++i) {
        const uvec4 left = tile[(i * DOWN + down) * PITCH + chunk];
        UNROLL for (int j = 0; j < PART_COLUMNS; ++j) sums[i][j] = DOT(sums[i][j], left, right[j]);
      }
    })",
                                  R"(
  UNROLL for (int i = 0; i < PART_ROWS; ++i) {
    UNROLL for (int j = 0; j < PART_COLUMNS; j += 4) {
      tile[(slice * ROWS + i * DOWN + down) * SUM_PITCH + j / 4 * ACROSS + across] =
          UVEC4(SUM_BITS(sums[i][j]), SUM_BITS(sums[i][j + 1]),
                SUM_BITS(sums[i][j + 2]), SUM_BITS(sums[i][j + 3]));
    }
  })"};

constexpr Worker subgroup_worker = {R"(
  const int ACROSS = PART_COLUMNS / MATRIX_COLUMNS;
  const int DOWN = PART_ROWS / MATRIX_ROWS;
  const int part_column = SUBGROUP % (COLUMNS / PART_COLUMNS) * PART_COLUMNS;
  const int part_row = SUBGROUP / (COLUMNS / PART_COLUMNS) % (ROWS / PART_ROWS) * PART_ROWS;
  const int slice = SUBGROUP / (COLUMNS / PART_COLUMNS * (ROWS / PART_ROWS));
  MATRIX_SUMS sums[DOWN][ACROSS];
  UNROLL for (int i = 0; i < DOWN; ++i) {
    UNROLL for (int j = 0; j < ACROSS; ++j) sums[i][j] = MATRIX_SUMS(0.0f);
  })",
                                    R"(
    UNROLL for (int turn = 0; turn < CHUNKS / SLICES; turn += MATRIX_DEPTH / 8) {
      const int chunk = slice * (CHUNKS / SLICES) + turn;
      MATRIX_RIGHT right[ACROSS];
      UNROLL for (int j = 0; j < ACROSS; ++j) {
        MATRIX_LOAD_COLUMNS(right[j], tile, (ROWS + part_column + j * MATRIX_COLUMNS) * PITCH + chunk, PITCH);
      }
      UNROLL for (int i = 0; i < DOWN; ++i) {
        MATRIX_LEFT left;
        MATRIX_LOAD_ROWS(left, tile, (part_row + i * MATRIX_ROWS) * PITCH + chunk, PITCH);
        UNROLL for (int j = 0; j < ACROSS; ++j) sums[i][j] = MATRIX_MULTIPLY_ADD(left, right[j], sums[i][j]);
      }
    })",
                                    R"(
  UNROLL for (int i = 0; i < DOWN; ++i) {
    UNROLL for (int j = 0; j < ACROSS; ++j) {
      const int row = slice * ROWS + part_row + i * MATRIX_ROWS;
      MATRIX_STORE_ROWS(sums[i][j], tile, row * SUM_PITCH + (part_column + j * MATRIX_COLUMNS) / 4, SUM_PITCH);
    }
  })"};

/// A macro's name, and its text for floats and for integers. Integers are unsigned, so that they
/// wrap.
constexpr auto sum_macros = std::to_array<std::array<const char*, 3>>({
    {"SUM", "float", "uint"},
    {"SUM4", "vec4", "uvec4"},
    {"SUM_BITS", "FLOAT_BITS", ""},
    {"SUM4_FROM_BITS", "VEC4_FROM_BITS", ""},
    {"DOT", "dot_floats", "dot_words"},
});

}  // namespace

const Worker& worker_of(const Tiling& tiling) {
  return tiling.multiplier == Multiplier::Matrices ? subgroup_worker : thread_worker;
}

void print_product(gpu::Code& code, const Tiling& tiling, TileLoader& left, TileLoader& right,
                   const std::string& depth) {
  const Worker& worker = worker_of(tiling);
  right.fetch({}, {depth});
  left.fetch({}, {depth});
  code.line(worker.begin);
  code.open(fmt::format("for (int next = {0}; next < {1} + {0}; next += {0})", tiling.step_depth(),
                        depth));
  right.stash();
  left.stash();
  code.line("BARRIER;");
  right.fetch({"next"}, {depth});
  left.fetch({"next"}, {depth});
  code.line(worker.multiply);
  code.line("BARRIER;");
  code.close();
  code.line(worker.end);
  code.line("BARRIER;");
}

std::string with_macros(const Tiling& tiling, const Macros& more, const std::string& text) {
  const Macros own = {{"ROWS", tiling.rows},
                      {"COLUMNS", tiling.columns},
                      {"PART_ROWS", tiling.part_rows},
                      {"PART_COLUMNS", tiling.part_columns},
                      {"CHUNKS", tiling.chunks},
                      {"SLICES", tiling.slices()},
                      {"THREADS", tiling.threads},
                      {"PITCH", tiling.chunks + 1},
                      {"SUM_PITCH", (tiling.columns / 4) + 1}};
  std::string before;
  std::string after;
  const auto define = [&](std::string_view name, const auto& value) {
    before += fmt::format("#define {} {}\n", name, value);
    after += fmt::format("#undef {}\n", name);
  };
  for (const auto& [name, value] : joined(own, more)) {
    define(name, value);
  }
  for (const auto& [name, for_floats, for_integers] : sum_macros) {
    define(name, tiling.multiplier == Multiplier::Integers ? for_integers : for_floats);
  }
  return before + text + after;
}

}  // namespace offramp::shader
