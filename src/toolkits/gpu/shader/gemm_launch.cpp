#include <algorithm>
#include <numeric>

#include "support/checked.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/shader/tile_loader.hpp"

// The tiled implicit-GEMM template. See `Tiling` for its terms.

namespace offramp::shader {
namespace {

using gpu::Code;
using gpu::Symbolic;

/// The text that depends on what a worker is.
struct Worker {
  /// Declares `slice`, and the sums at zero.
  const char* begin;
  /// Adds this worker's slice of the step in `tile` to its sums.
  const char* multiply;
  /// Leaves the sums in `tile`, as [slice][row][SUM_PITCH] vectors of four columns.
  const char* end;
};

constexpr Worker thread_worker = {R"(
  const int ACROSS = COLUMNS / PART_COLUMNS;
  const int DOWN = ROWS / PART_ROWS;
  const int across = THREAD % ACROSS;
  const int down = THREAD / ACROSS % DOWN;
  const int slice = THREAD / (ACROSS * DOWN);
  float sums[PART_ROWS][PART_COLUMNS];
  UNROLL for (int i = 0; i < PART_ROWS; ++i) {
    UNROLL for (int j = 0; j < PART_COLUMNS; ++j) sums[i][j] = 0.0f;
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
        UNROLL for (int j = 0; j < PART_COLUMNS; ++j) sums[i][j] = dot_floats(sums[i][j], left, right[j]);
      }
    })",
                                  R"(
  UNROLL for (int i = 0; i < PART_ROWS; ++i) {
    UNROLL for (int j = 0; j < PART_COLUMNS; j += 4) {
      tile[(slice * ROWS + i * DOWN + down) * SUM_PITCH + j / 4 * ACROSS + across] =
          UVEC4(FLOAT_BITS(sums[i][j]), FLOAT_BITS(sums[i][j + 1]),
                FLOAT_BITS(sums[i][j + 2]), FLOAT_BITS(sums[i][j + 3]));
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

/// Adds up the slices, and hands BATCH runs of LANES neighbours at a time to the epilogue.
constexpr const char* gather_sums = R"(
    int item[BATCH];
    bool active[BATCH];
    float given[BATCH][LANES];
    UNROLL for (int i = 0; i < BATCH; ++i) {
      const int run = first_run + i * THREADS + THREAD;
      const int row = run / (COLUMNS / LANES) % ROWS;
      const int column = run % (COLUMNS / LANES) * LANES;
      vec4 total = VEC4_FROM_BITS(tile[row * SUM_PITCH + column / 4]);
      UNROLL for (int other = 1; other < SLICES; ++other) {
        total += VEC4_FROM_BITS(tile[(other * ROWS + row) * SUM_PITCH + column / 4]);
      }
      UNROLL for (int lane = 0; lane < LANES; ++lane) {
        given[i][lane] = component(total, LANES == 4 ? lane : column % 4 + lane);
      }
      active[i] = run < RUNS && first_row + row < rows && first_column + column < columns;
      item[i] = active[i] ? (first_sum + row * row_step + column) / LANES : 0;
    })";

/// Only macros can size arrays in both languages.
using Macros = std::vector<std::pair<std::string, std::string>>;

Macros macros_of(const Tiling& tiling, int lanes, int batch) {
  const std::initializer_list<std::pair<const char*, int>> numbers = {
      {"ROWS", tiling.rows},
      {"COLUMNS", tiling.columns},
      {"PART_ROWS", tiling.part_rows},
      {"PART_COLUMNS", tiling.part_columns},
      {"CHUNKS", tiling.chunks},
      {"SLICES", tiling.slices()},
      {"THREADS", tiling.threads},
      {"PITCH", tiling.chunks + 1},
      {"SUM_PITCH", (tiling.columns / 4) + 1},
      {"LANES", lanes},
      {"BATCH", batch},
      {"RUNS", tiling.rows * tiling.columns / lanes}};
  Macros macros;
  for (const auto& [name, value] : numbers) {
    macros.emplace_back(name, std::to_string(value));
  }
  return macros;
}

std::string with_macros(const Macros& macros, const std::string& text) {
  std::string before;
  std::string after;
  for (const auto& [name, value] : macros) {
    before += fmt::format("#define {} {}\n", name, value);
    after += fmt::format("#undef {}\n", name);
  }
  return before + text + after;
}

/// Declares where this workgroup's tile begins, and returns its place in the batch.
Symbolic locate_tile(Code& code, const Gemm& gemm, const Tiling& tiling) {
  Factor::Axes tiles = {{divide_up(gemm.columns, tiling.columns), 0},
                        {divide_up(gemm.rows, tiling.rows), 0}};
  if (gemm.batches > 1) {
    tiles.insert(tiles.begin(), {gemm.batches, 0});
  }
  const std::vector<Symbolic> index = unflatten(code, {"WORKGROUP"}, tiles, "tiles");
  Symbolic batch;
  std::string first_sum = "first_row * row_step + first_column";
  if (gemm.batches > 1) {
    batch = index.front();
    first_sum += " + " + code.multiply(batch, code.size("batch step", gemm.batch_step)).text();
  }
  code.line(fmt::format("const int first_row = {} * ROWS;", index.back().text()));
  code.line(fmt::format("const int first_column = {} * COLUMNS;", index[index.size() - 2].text()));
  code.line(fmt::format("const int first_sum = {};", first_sum));
  return batch;
}

void print_sums(Code& code, const Dialect& dialect, const Gemm& gemm, const Tiling& tiling) {
  const bool by_threads = tiling.multiplier != Multiplier::Matrices;
  const Worker& worker = by_threads ? thread_worker : subgroup_worker;
  const Symbolic batch = locate_tile(code, gemm, tiling);
  TileLoader a(code, dialect, tiling,
               {"left_factor", &gemm.a, {"first_row"}, {"rows"}, tiling.rows, 0, false}, batch);
  TileLoader b(code, dialect, tiling,
               {"right_factor",
                &gemm.b,
                {"first_column"},
                {"columns"},
                tiling.columns,
                tiling.rows,
                by_threads},
               batch);
  b.fetch({}, {"depth"});
  a.fetch({}, {"depth"});
  code.line(worker.begin);
  code.open(
      fmt::format("for (int next = {0}; next < depth + {0}; next += {0})", tiling.step_depth()));
  b.stash();
  a.stash();
  code.line("BARRIER;");
  b.fetch({"next"}, {"depth"});
  a.fetch({"next"}, {"depth"});
  code.line(worker.multiply);
  code.line("BARRIER;");
  code.close();
  code.line(worker.end);
  code.line("BARRIER;");
}

}  // namespace

Launch gemm_launch(const Gemm& gemm, const Tiling& tiling, const Capabilities& capabilities) {
  const Dialect dialect(capabilities);
  const int lanes = static_cast<int>(std::gcd(gemm.columns, 4));
  const int batch = std::clamp(tiling.rows * tiling.columns / (lanes * tiling.threads), 1, 4);
  const gpu::Body epilogue =
      print(gemm.epilogue, gpu::epilogue_schedule(gemm.epilogue, lanes), dialect, {.batch = batch});

  Code code(dialect, false, false, "shape");
  print_sums(code, dialect, gemm, tiling);
  code.open("for (int first_run = 0; first_run < RUNS; first_run += BATCH * THREADS)");
  code.line(gather_sums);
  code.line(epilogue.text);
  code.close();

  Launch launch;
  launch.shader.body = with_macros(macros_of(tiling, lanes, batch), code.text());
  launch.shader.shared = {fmt::format("uvec4 tile[{}]", tiling.shared_vectors())};
  launch.shader.threads = tiling.threads;
  launch.workgroups =
      gemm.batches * divide_up(gemm.rows, tiling.rows) * divide_up(gemm.columns, tiling.columns);
  launch.operations = gemm.flops();
  launch.add_buffer("left_factor", gemm.a.memory);
  launch.add_buffer("right_factor", gemm.b.memory);
  launch.add_scalar("rows", gemm.rows);
  launch.add_scalar("columns", gemm.columns);
  launch.add_scalar("depth", gemm.depth);
  launch.add_scalar("row_step", gemm.row_step);
  launch.add_sizes("shape", code.sizes());
  launch.finish(gemm.epilogue, epilogue);
  return launch;
}

}  // namespace offramp::shader
