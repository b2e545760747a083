#include "toolkits/gpu/shader/tile_loader.hpp"

#include <algorithm>

#include "support/checked.hpp"
#include "support/format.hpp"

namespace offramp::shader {

using gpu::index_type;
using gpu::Symbolic;

std::vector<Symbolic> unflatten(gpu::Code& code, Symbolic flat, const Factor::Axes& axes,
                                const std::string& purpose) {
  std::vector<Symbolic> index(axes.size());
  for (int axis = static_cast<int>(axes.size()) - 1; axis > 0; --axis) {
    const std::string name = numbered(purpose, axis);
    Symbolic outer = code.divide(flat, name, axes[axis].size);
    index[axis] = code.subtract(flat, code.multiply(outer, code.size(name, axes[axis].size)));
    flat = std::move(outer);
  }
  if (!index.empty()) {
    index[0] = std::move(flat);
  }
  return index;
}

TileLoader::TileLoader(gpu::Code& code, const Dialect& dialect, const Tiling& tiling, Side side,
                       const Symbolic& batch)
    : code_(&code),
      dialect_(&dialect),
      tiling_(tiling),
      side_(std::move(side)),
      width_(std::min(side_.factor->vector_width(), tiling.chunk_elements())) {
  const Factor& factor = *side_.factor;
  Symbolic start = offset_along(unflatten(code, batch, factor.batch, side_.name + " batch"),
                                factor.batch, "batch");
  if (factor.origin != 0) {
    start = code.add(start, size("origin", factor.origin));
  }
  for (int number = 0; number < divide_up(side_.lines * tiling.chunks, tiling.threads); ++number) {
    Chunk& chunk = chunks_.emplace_back(place_chunk(number));
    locate_line(chunk, start);
    for (int element = 0; element < tiling.chunk_elements(); element += width_) {
      code.line(fmt::format("{} {};", dialect.vector_type(factor.memory.dtype, width_),
                            chunk.registers.emplace_back(code.new_name())));
    }
  }
}

Symbolic TileLoader::size(const std::string& purpose, std::int64_t value) {
  return code_->size(side_.name + " " + purpose, value);
}

Symbolic TileLoader::offset_along(const std::vector<Symbolic>& index, const Factor::Axes& axes,
                                  const std::string& purpose) {
  Symbolic sum;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Symbolic stride = axes[i].stride == 1
                                ? Symbolic{"", 1}
                                : size(numbered(purpose + " stride", i), axes[i].stride);
    sum = code_->add(sum, code_->multiply(index[i], stride));
  }
  return sum;
}

/// Neighbouring threads go along whichever of the depth and the lines lies closer in memory.
TileLoader::Chunk TileLoader::place_chunk(int number) {
  const bool along_lines = side_.factor->runs_along_lines();
  const int period = along_lines ? side_.lines : tiling_.chunks;
  const int first = number * tiling_.threads;
  const int count = side_.lines * tiling_.chunks;
  Symbolic inner = code_->define(index_type, fmt::format("THREAD % {}", period));
  Symbolic outer = code_->define(index_type, fmt::format("THREAD / {}", period));
  inner.offset = first % period;
  outer.offset = first / period;
  return {along_lines ? inner : outer, along_lines ? outer : inner,
          count < tiling_.threads ? fmt::format("THREAD < {}", count) : ""};
}

void TileLoader::locate_line(Chunk& chunk, const Symbolic& start) {
  const Factor& factor = *side_.factor;
  const std::string slot = chunk.slot.text();
  const std::string in_tile =
      side_.is_interleaved ? fmt::format("{0} % {1} * 4 + {0} / {1}", slot, side_.lines / 4) : slot;
  // Lines past the end repeat the last. Their sums are dropped.
  const Symbolic line =
      code_->define(index_type, fmt::format("min({} + {}, {} - 1)", side_.first_line.text(),
                                            in_tile, side_.line_count.text()));
  const std::vector<Symbolic> index = unflatten(*code_, line, factor.lines, side_.name + " line");
  chunk.offset = code_->add(start, offset_along(index, factor.lines, "line"));
  for (const Factor::Bound& bound : factor.bounds) {
    const Symbolic step = size(numbered("step", bound.line_axis), bound.step);
    chunk.positions.push_back(code_->subtract(code_->multiply(index[bound.line_axis], step),
                                              size(numbered("pad", bound.line_axis), bound.pad)));
  }
}

void TileLoader::fetch(const Symbolic& start, const Symbolic& depth) {
  const Factor& factor = *side_.factor;
  for (const Chunk& chunk : chunks_) {
    Symbolic at = code_->add(start, code_->multiply(chunk.column, {"", tiling_.chunk_elements()}));
    for (const std::string& target : chunk.registers) {
      const std::vector<Symbolic> index =
          unflatten(*code_, at, factor.depth, side_.name + " depth");
      std::string inside = at.text() + " < " + depth.text();
      for (std::size_t i = 0; i < factor.bounds.size(); ++i) {
        const Factor::Bound& bound = factor.bounds[i];
        const Symbolic position = code_->add(
            chunk.positions[i], code_->multiply(index[bound.depth_axis], {"", bound.dilation}));
        inside += fmt::format(" && AS(uint, {}) < AS(uint, {})", position.text(),
                              size(numbered("extent", i), bound.extent).text());
      }
      const Symbolic offset = code_->add(chunk.offset, offset_along(index, factor.depth, "depth"));
      code_->line(fmt::format(
          "{} = {};", target,
          dialect_->load(factor.memory.dtype, width_, side_.name, offset.text(), inside)));
      at.offset += width_;
    }
  }
}

void TileLoader::stash() {
  const DType stored = side_.factor->memory.dtype;
  for (const Chunk& chunk : chunks_) {
    std::string bits = chunk.registers.front();
    if (stored != tiling_.dtype() || chunk.registers.size() > 1 || side_.scale != 1) {
      std::vector<std::string> values(tiling_.chunk_elements());
      for (int i = 0; i < tiling_.chunk_elements(); ++i) {
        values[i] = dialect_->element(stored, chunk.registers[i / width_], i % width_);
        values[i] +=
            side_.scale != 1 ? " * " + dialect_->constant(side_.scale, DType::Float32) : "";
      }
      bits = dialect_->pack(tiling_.dtype(), values);
    }
    code_->line(fmt::format("{}tile[({} + {}) * PITCH + {}] = {};",
                            chunk.exists.empty() ? "" : "if (" + chunk.exists + ") ",
                            side_.first_slot, chunk.slot.text(), chunk.column.text(), bits));
  }
}

}  // namespace offramp::shader
