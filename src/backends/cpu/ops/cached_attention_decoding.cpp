#include "backends/cpu/ops/cached_attention.hpp"

namespace offramp::cpu {
namespace {

/// The rows of a cache that stay in the first-level cache while all their queries pass by.
constexpr Index cache_tile = 32;
/// Fewer rows than this are not worth a thread of their own.
constexpr Index min_part_rows = 64;

/// The queries of a key head, over all its query heads, form one *group*. Scores, softmax and
/// values are three passes, so that the first and the last can share a group's rows out.
class DecodingAttention {
 public:
  DecodingAttention(Planner& planner, const CachedAttentionProblem& problem)
      : p_(problem),
        groups_(p_.batch * p_.key_heads()),
        group_size_(p_.heads_per_key * p_.query_count),
        max_parts_(p_.parts_for(planner.target().threads)),
        stride_(CachedAttentionProblem::score_stride(p_.capacity)),
        queries_(planner.scratch_floats(groups_ * group_size_ * p_.key_size)),
        scores_(planner.scratch_floats(groups_ * group_size_ * stride_)),
        sums_(planner.scratch_floats(groups_ * max_parts_ * group_size_ * p_.value_size)),
        widened_(
            planner.workspace(cache_tile * std::max(p_.key_size, p_.value_size) * sizeof(float))) {}

  void operator()(const Frame& frame) const {
    Index longest = 0;
    for (Index sample = 0; sample < p_.batch; ++sample) {
      const Rows rows = rows_of(frame, sample);
      longest = std::max(longest, rows.end - rows.first);
      for (Index head = 0; head < p_.heads; ++head) {
        p_.load_queries(
            frame, sample, head, 0, p_.query_count,
            frame.at(queries_) + (sample * p_.heads + head) * p_.query_count * p_.key_size);
      }
    }
    const Index parts = std::clamp<Index>(longest / min_part_rows, 1, max_parts_);
    const Index part_cost = longest / parts * group_size_ * p_.key_size / 2;
    const auto for_each_part = [&](auto method) {
      frame.for_ranges(groups_ * parts, part_cost, [&](Index begin, Index end, int thread) {
        for (Index task = begin; task < end; ++task) {
          const auto [group, part] = divide(task, parts);
          const auto [first, stop] = rows_of(frame, group / p_.key_heads());
          (this->*method)(frame, group, task,
                          {first + start_of_part(stop - first, parts, part),
                           first + start_of_part(stop - first, parts, part + 1)},
                          frame.at(widened_, thread));
        }
      });
    };
    for_each_part(&DecodingAttention::score);
    frame.for_ranges(groups_ * group_size_, 4 * longest, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row) {
        const auto [sample, head] = divide(row / p_.query_count, p_.heads);
        p_.weigh(frame, sample, head, row % p_.query_count, rows_of(frame, sample),
                 frame.at(scores_) + row * stride_);
      }
    });
    for_each_part(&DecodingAttention::mix);
    add_parts(frame, parts);
  }

 private:
  using Rows = CachedAttentionProblem::Rows;

  Rows rows_of(const Frame& frame, Index sample) const {
    return p_.visible(frame, sample, 0, p_.query_count - 1);
  }

  void pass_over(const Frame& frame, const Heads& cache, Index size, Index group, Rows rows,
                 float* vectors, float* room, void (*kernel)(const CacheRows&)) const {
    const auto [sample, head] = divide(group, p_.key_heads());
    float* scores = frame.at(scores_) + group * group_size_ * stride_;
    for (Index row = rows.first; row < rows.end; row += cache_tile) {
      const RowSet tile = p_.load_rows(frame, cache, size, sample, head,
                                       {row, std::min(row + cache_tile, rows.end)}, room);
      kernel(
          {tile.data, tile.stride, tile.count, size, group_size_, vectors, scores + row, stride_});
    }
  }

  void score(const Frame& frame, Index group, Index /*task*/, Rows rows, float* room) const {
    pass_over(frame, p_.keys, p_.key_size, group, rows,
              frame.at(queries_) + group * group_size_ * p_.key_size, room,
              frame.kernels().score_keys);
  }

  void mix(const Frame& frame, Index group, Index task, Rows rows, float* room) const {
    float* sums = frame.at(sums_) + task * group_size_ * p_.value_size;
    std::fill_n(sums, group_size_ * p_.value_size, 0.0F);
    pass_over(frame, p_.values, p_.value_size, group, rows, sums, room, frame.kernels().mix_values);
  }

  void add_parts(const Frame& frame, Index parts) const {
    const Index part_size = group_size_ * p_.value_size;
    for (Index row = 0; row < groups_ * group_size_; ++row) {
      const auto [group, member] = divide(row, group_size_);
      const auto [sample, head] = divide(row / p_.query_count, p_.heads);
      const float* first = frame.at(sums_) + group * parts * part_size + member * p_.value_size;
      frame.kernels()
          .fold(FoldKind::Sum)
          .across_rows({first, part_size, nullptr, parts, p_.value_size}, 1,
                       p_.out.at(frame, sample, head, row % p_.query_count), {});
    }
  }

  CachedAttentionProblem p_;
  Index groups_;
  Index group_size_;
  Index max_parts_;
  Index stride_;
  Location queries_;
  Location scores_;
  Location sums_;
  Workspace widened_;
};

}  // namespace

Action plan_decoding_attention(Planner& planner, const CachedAttentionProblem& problem) {
  return DecodingAttention(planner, problem);
}

}  // namespace offramp::cpu
