#include "toolkits/gpu/shader/template_text.hpp"

#include "support/fail.hpp"
#include "support/shared_cache.hpp"
#include "toolkits/gpu/shader/tile_loader.hpp"

namespace offramp::shader {

TemplateText::TemplateText(gpu::Code& code, std::string_view name, const Tiling& tiling,
                           int dialect)
    : code_(&code), key_(name) {
  const auto& [rows, columns, part_rows, part_columns, workers, chunks, multiplier, threads] =
      tiling;
  note(rows, columns, part_rows, part_columns, workers, chunks, multiplier, threads, dialect);
}

void TemplateText::declare(const Factor::Axes& axes, const std::string& purpose) {
  note(axes.size());
  for (std::size_t axis = 1; axis < axes.size(); ++axis) {
    const std::string name = numbered(purpose, axis);
    code_->size(name, axes[axis].size);
    code_->reciprocal(name, axes[axis].size);
  }
}

void TemplateText::declare(const Factor& factor, const std::string& name) {
  const auto& [memory, batch, lines, depth, bounds, origin] = factor;
  note(memory.dtype, factor.vector_width(), factor.runs_along_lines(), origin != 0, bounds.size());
  for (const auto& [axes, part] :
       {std::pair(&batch, " batch"), {&lines, " line"}, {&depth, " depth"}}) {
    declare(*axes, name + part);
    for (std::size_t i = 0; i < axes->size(); ++i) {
      const std::int64_t stride = (*axes)[i].stride;
      note(stride == 1);
      if (stride != 1) {
        code_->size(numbered(name + part + " stride", i), stride);
      }
    }
  }
  if (origin != 0) {
    code_->size(name + " origin", origin);
  }
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const auto& [line_axis, depth_axis, step, dilation, pad, extent] = bounds[i];
    note(line_axis, depth_axis, dilation);
    code_->size(numbered(name + " step", line_axis), step);
    code_->size(numbered(name + " pad", line_axis), pad);
    code_->size(numbered(name + " extent", i), extent);
  }
}

std::string TemplateText::get(FunctionRef<std::string()> print) const {
  // Far more than the kernels of any model. Each takes some ten kilobytes.
  constexpr std::size_t most_texts = 2048;
  static auto* const texts = new SharedCache<Fingerprint, std::string>(most_texts);
  return *texts->find_or_make(fingerprint(key_), [&] {
    const std::size_t declared = code_->sizes().size();
    std::string text = print();
    if (code_->sizes().size() != declared) {
      fail<Error>("internal error: a kernel uses a size that it has not declared");
    }
    return text;
  });
}

}  // namespace offramp::shader
