#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/cached_attention.hpp"

namespace offramp::cpu {
namespace {

/// Each task packs one key head, and takes some blocks of its queries through scores, softmax and
/// values. A causal block multiplies only the rows that its last query sees.
class PromptAttention {
 public:
  PromptAttention(Planner& planner, const CachedAttentionProblem& problem)
      : p_(problem),
        parts_(std::min(p_.parts_for(planner.target().threads),
                        p_.heads_per_key * divide_up(p_.query_count, max_query_block))) {
    const Kernels& kernels = *planner.target().kernels;
    const auto floats = [&](Index count) { return planner.workspace(count * sizeof(float)); };
    keys_ = floats(key_layout(kernels, p_.capacity).size());
    values_ = floats(value_layout(kernels, p_.capacity).size());
    queries_ = floats(max_query_block * p_.key_size);
    // A narrow cache is widened here before it is packed.
    const Index widened =
        p_.cache_type == DType::Float32 ? 0 : std::max(p_.key_size, p_.value_size);
    scores_ = floats(std::max(max_query_block, widened) *
                     CachedAttentionProblem::score_stride(p_.capacity));
  }

  void operator()(const Frame& frame) const {
    const Index part_cost =
        p_.heads_per_key * p_.query_count / parts_ * p_.capacity * p_.key_size / 4;
    frame.for_ranges(
        p_.batch * p_.key_heads() * parts_, part_cost, [&](Index begin, Index end, int thread) {
          for (Index task = begin; task < end; ++task) {
            const auto [group, part] = divide(task, parts_);
            const auto [sample, key_head] = divide(group, p_.key_heads());
            const Index rows = p_.visible(frame, sample, 0, p_.query_count - 1).end;
            if (task == begin || part == 0) {
              pack(frame, sample, key_head, rows, thread);
            }
            const Index height = block_height(frame.target(), rows);
            const Index blocks = divide_up(p_.query_count, height);
            // Later blocks see more rows, so the parts take turns.
            for (Index i = part; i < blocks * p_.heads_per_key; i += parts_) {
              const auto [block, member] = divide(i, p_.heads_per_key);
              attend(frame, sample, key_head * p_.heads_per_key + member, block * height,
                     std::min(height, p_.query_count - block * height), rows, thread);
            }
          }
        });
  }

 private:
  PanelLayout key_layout(const Kernels& kernels, Index rows) const {
    return PanelLayout::of(kernels, 1, 1, p_.key_size, rows);
  }
  PanelLayout value_layout(const Kernels& kernels, Index rows) const {
    return PanelLayout::of(kernels, 1, 1, rows, p_.value_size);
  }

  /// The scores of a block stay in the second-level cache.
  static Index block_height(const Processor& target, Index rows) {
    const Index tile = target.kernels->tile_rows;
    const Index fitting = target.level2_floats() / 2 / CachedAttentionProblem::score_stride(rows);
    return std::clamp(fitting / tile * tile, 4 * tile, max_query_block);
  }

  void pack(const Frame& frame, Index sample, Index head, Index rows, int thread) const {
    float* room = frame.at(scores_, thread);
    const PanelLayout of_keys = key_layout(frame.kernels(), rows);
    const RowSet keys = p_.load_rows(frame, p_.keys, p_.key_size, sample, head, {0, rows}, room);
    pack_panels(of_keys, keys.data, {.depth = 1, .column = keys.stride}, 0, of_keys.panels(),
                frame.at(keys_, thread));
    const PanelLayout of_values = value_layout(frame.kernels(), rows);
    const RowSet values =
        p_.load_rows(frame, p_.values, p_.value_size, sample, head, {0, rows}, room);
    pack_panels(of_values, values.data, {.depth = values.stride, .column = 1}, 0,
                of_values.panels(), frame.at(values_, thread));
  }

  void attend(const Frame& frame, Index sample, Index head, Index first, Index count, Index rows,
              int thread) const {
    const auto seen = p_.visible(frame, sample, first, first + count - 1);
    const Index stride = CachedAttentionProblem::score_stride(rows);
    float* queries = frame.at(queries_, thread);
    float* scores = frame.at(scores_, thread);
    p_.load_queries(frame, sample, head, first, count, queries);
    const PanelLayout of_keys = key_layout(frame.kernels(), rows);
    const Index first_panel = seen.first / of_keys.panel_width;
    multiply(frame.target(), of_keys,
             {{.data = queries, .stride = p_.key_size},
              count,
              frame.at(keys_, thread),
              first_panel,
              divide_up(seen.end, of_keys.panel_width),
              scores + first_panel * of_keys.panel_width,
              Finish{},
              stride});
    for (Index i = 0; i < count; ++i) {
      p_.weigh(frame, sample, head, first + i, {0, seen.end}, scores + i * stride);
    }
    PanelLayout of_values = value_layout(frame.kernels(), seen.end);
    of_values.gap = rows - seen.end;
    multiply(frame.target(), of_values,
             {{.data = scores, .stride = stride},
              count,
              frame.at(values_, thread),
              0,
              of_values.panels(),
              p_.out.at(frame, sample, head, first),
              Finish{},
              p_.out.row_stride});
  }

  CachedAttentionProblem p_;
  Index parts_;
  Workspace keys_;
  Workspace values_;
  Workspace queries_;
  Workspace scores_;
};

}  // namespace

Action plan_prompt_attention(Planner& planner, const CachedAttentionProblem& problem) {
  return PromptAttention(planner, problem);
}

}  // namespace offramp::cpu
