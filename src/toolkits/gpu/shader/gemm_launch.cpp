#include <algorithm>
#include <numeric>

#include "support/checked.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/shader/template_text.hpp"
#include "toolkits/gpu/shader/workers.hpp"

// The tiled implicit-GEMM template. See `Tiling` for its terms.

namespace offramp::shader {
namespace {

using gpu::Code;
using gpu::Symbolic;

/// Adds up the slices, and hands BATCH runs of LANES neighbours at a time to the epilogue.
constexpr const char* gather_sums = R"(
    int item[BATCH];
    bool active[BATCH];
    {given} given[BATCH][LANES];
    UNROLL for (int i = 0; i < BATCH; ++i) {{
      const int run = first_run + i * THREADS + THREAD;
      const int row = run / (COLUMNS / LANES) % ROWS;
      const int column = run % (COLUMNS / LANES) * LANES;
      SUM4 total = SUM4_FROM_BITS(tile[row * SUM_PITCH + column / 4]);
      UNROLL for (int other = 1; other < SLICES; ++other) {{
        total += SUM4_FROM_BITS(tile[(other * ROWS + row) * SUM_PITCH + column / 4]);
      }}
      UNROLL for (int lane = 0; lane < LANES; ++lane) {{
        const int at = LANES == 4 ? lane : column % 4 + lane;
        given[i][lane] = AS({given}, COMPONENT(total, at));
      }}
      active[i] = run < RUNS && first_row + row < rows && first_column + column < columns;
      item[i] = active[i] ? (first_sum + row * row_step + column) / LANES : 0;
    }})";

/// The axes that the workgroups are numbered over.
Factor::Axes tiles_of(const Gemm& gemm, const Tiling& tiling) {
  Factor::Axes tiles = {{divide_up(gemm.columns, tiling.columns), 0},
                        {divide_up(gemm.rows, tiling.rows), 0}};
  if (gemm.batches > 1) {
    tiles.insert(tiles.begin(), {gemm.batches, 0});
  }
  return tiles;
}

/// Declares where this workgroup's tile begins, and returns its place in the batch.
Symbolic locate_tile(Code& code, const Gemm& gemm, const Tiling& tiling) {
  const std::vector<Symbolic> index =
      unflatten(code, {"WORKGROUP"}, tiles_of(gemm, tiling), "tiles");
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
  print_product(code, tiling, a, b, "depth");
}

}  // namespace

Launch gemm_launch(const Gemm& gemm, const Tiling& tiling, const Capabilities& capabilities) {
  const Dialect dialect(capabilities);
  const int lanes = static_cast<int>(std::gcd(gemm.columns, 4));
  const int batch = std::clamp(tiling.rows * tiling.columns / (lanes * tiling.threads), 1, 4);
  const gpu::Body epilogue =
      print(gemm.epilogue, gpu::epilogue_schedule(gemm.epilogue, lanes), dialect, {.batch = batch});

  Code code(dialect, false, false, "shape");
  TemplateText text(code, "product", tiling, dialect.variant());
  text.declare(tiles_of(gemm, tiling), "tiles");
  text.declare(gemm.a, "left_factor");
  text.declare(gemm.b, "right_factor");
  if (gemm.batches > 1) {
    code.size("batch step", gemm.batch_step);
  }
  text.note(lanes, fingerprint(epilogue.text));

  Launch launch;
  launch.shader.body = text.get([&] {
    print_sums(code, dialect, gemm, tiling);
    code.open("for (int first_run = 0; first_run < RUNS; first_run += BATCH * THREADS)");
    const char* given = tiling.multiplier == Multiplier::Integers ? "int" : "float";
    code.line(fmt::format(fmt::runtime(gather_sums), fmt::arg("given", given)));
    code.line(epilogue.text);
    code.close();
    const int runs = tiling.rows * tiling.columns / lanes;
    return with_macros(tiling, {{"LANES", lanes}, {"BATCH", batch}, {"RUNS", runs}}, code.text());
  });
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
