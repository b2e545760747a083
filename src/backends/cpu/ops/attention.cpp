#include "ir/ops/attention.hpp"

#include <cmath>

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/heads.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

/// Each task takes some queries of one head through scores, softmax and values, a block at a time,
/// so that the scores never leave the cache.
class AttentionStep {
 public:
  AttentionStep(Planner& planner, const ir::Node& node, const ir::Attention& attention)
      : attention_(attention) {
    const View queries = with_adjacent_columns(planner, node.inputs[0]);
    const Shape values = planner.shape(node.inputs[2]);
    batch_ = queries.shape[0];
    heads_ = queries.shape[1];
    query_count_ = queries.shape[2];
    heads_per_key_ = heads_ / values[1];
    packs_ = query_count_ >= min_packed_queries;
    const Kernels& kernels = *planner.target().kernels;
    key_layout_ = PanelLayout::of(kernels, 1, 1, queries.shape[3], values[2]);
    value_layout_ = PanelLayout::of(kernels, 1, 1, values[2], values[3]);

    const auto operand = [&](ir::ValueId value) {
      return Heads::of(packs_ ? planner.layout().input(value)
                              : with_adjacent_columns(planner, value));
    };
    queries_ = Heads::of(queries);
    keys_ = operand(node.inputs[1]);
    values_ = operand(node.inputs[2]);
    masks_ = {planner, node, {batch_, heads_, query_count_, key_count()}, attention.fill};
    // With the heads side by side, merging them afterwards is free.
    out_ = Heads::of(planner.layout().output(node.output(), {0, 2, 1, 3}));
    plan_tasks(planner);
  }

  void operator()(const Frame& frame) const {
    const Index part_cost = query_count_ / parts_ * (key_layout_.size() + value_layout_.size()) / 4;
    frame.for_ranges(batch_ * heads_ * parts_, part_cost, [&](Index begin, Index end, int thread) {
      Index packed = -1;
      for (Index task = begin; task < end; ++task) {
        const Head head{task / parts_ / heads_, task / parts_ % heads_,
                        frame.at(workspace_, thread), frame.at(scaled_queries_, thread)};
        const Index key_head = task / parts_ / heads_per_key_;
        if (packs_ && std::exchange(packed, key_head) != key_head) {
          pack(frame, head);
        }
        const Index first = query_count_ * (task % parts_) / parts_;
        const Index last = query_count_ * (task % parts_ + 1) / parts_;
        for (Index query = first; query < last; query += block_) {
          attend(frame, head, query, std::min(block_, last - query));
        }
      }
    });
  }

 private:
  struct Head {
    Index sample;
    Index index;
    /// Room for the scores, then the packed keys, then the packed values.
    float* workspace;
    float* scaled_queries;
  };

  Index key_count() const { return key_layout_.columns; }
  Index score_stride() const { return round_up(key_count(), max_lanes) + max_lanes; }
  float* packed_keys(const Head& head) const { return head.workspace + block_ * score_stride(); }
  float* packed_values(const Head& head) const { return packed_keys(head) + key_layout_.size(); }

  void plan_tasks(Planner& planner) {
    const Processor& target = planner.target();
    const Index tile = target.kernels->tile_rows;
    const Index fitting = target.level2_floats() / 4 / score_stride() / tile * tile;
    block_ = packs_ ? std::clamp(fitting, 2 * tile, max_query_block) : 1;
    // Heads are split only if they cannot be dealt out evenly, since each part packs them again.
    const Index heads = batch_ * heads_;
    if (heads % target.threads != 0 && heads < 4 * target.threads) {
      parts_ = std::min<Index>(target.threads, divide_up(query_count_, max_query_block));
      parts_ = std::max(parts_, std::min(target.threads / heads, query_count_ / (2 * tile)));
    }
    const Index packed = packs_ ? key_layout_.size() + value_layout_.size() : 0;
    workspace_ = planner.workspace((block_ * score_stride() + packed) * sizeof(float));
    scaled_queries_ = planner.workspace(block_ * key_layout_.depth * sizeof(float));
  }

  void pack(const Frame& frame, const Head& head) const {
    const Index shared = head.index / heads_per_key_;
    pack_panels(key_layout_, keys_.at(frame, head.sample, shared),
                {.depth = keys_.column_stride, .column = keys_.row_stride}, 0, key_layout_.panels(),
                packed_keys(head));
    pack_panels(value_layout_, values_.at(frame, head.sample, shared),
                {.depth = values_.row_stride, .column = values_.column_stride}, 0,
                value_layout_.panels(), packed_values(head));
  }

  /// Shrinking comes before the product and growing after it, so that neither causes an overflow.
  bool scales_queries() const { return std::abs(attention_.scale) < 1; }

  void attend(const Frame& frame, const Head& head, Index first, Index count) const {
    LeftRows queries{.data = queries_.at(frame, head.sample, head.index, first),
                     .stride = queries_.row_stride};
    if (scales_queries()) {
      scale_rows(frame.kernels(), {queries.data, queries.stride, nullptr, count, key_layout_.depth},
                 attention_.scale, head.scaled_queries, key_layout_.depth);
      queries = {.data = head.scaled_queries, .stride = key_layout_.depth};
    }
    float* scores = head.workspace;
    float* out = out_.at(frame, head.sample, head.index, first);
    if (packs_) {
      multiply(frame.target(), key_layout_,
               {queries, count, packed_keys(head), 0, key_layout_.panels(), scores, Finish{},
                score_stride()});
      weigh(frame, head, first, count);
      multiply(frame.target(), value_layout_,
               {{.data = scores, .stride = score_stride()},
                count,
                packed_values(head),
                0,
                value_layout_.panels(),
                out,
                Finish{},
                out_.row_stride});
      return;
    }
    const auto rows_of = [&](const Heads& heads, Index size) {
      return RowSet{.data = heads.at(frame, head.sample, head.index / heads_per_key_),
                    .stride = heads.row_stride,
                    .count = key_count(),
                    .size = size};
    };
    frame.kernels().dot_rows(rows_of(keys_, key_layout_.depth), queries.data, scores);
    weigh(frame, head, first, 1);
    frame.kernels().blend_rows(rows_of(values_, value_layout_.columns), scores, out);
  }

  /// Turns the scores into weights.
  void weigh(const Frame& frame, const Head& head, Index first, Index count) const {
    const Index size = key_count();
    if (!scales_queries() && attention_.scale != 1) {
      scale_rows(frame.kernels(), {head.workspace, score_stride(), nullptr, count, size},
                 attention_.scale, head.workspace, score_stride());
    }
    for (Index i = 0; i < count; ++i) {
      float* scores = head.workspace + i * score_stride();
      const float* mask = masks_.apply(frame, head.sample, head.index, first + i, 0, scores, size);
      frame.kernels().softmax_row({.in = scores,
                                   .out = scores,
                                   .size = size,
                                   .mask = mask,
                                   .zero_if_masked = attention_.zero_rows != ir::ZeroRows::None,
                                   .zero_if_nan = attention_.zero_rows == ir::ZeroRows::NotFinite});
    }
  }

  ir::Attention attention_;
  Heads queries_;
  Heads keys_;
  Heads values_;
  AttentionMasks masks_;
  Heads out_;
  Index batch_;
  Index heads_;
  Index heads_per_key_;
  Index query_count_;
  bool packs_;
  PanelLayout key_layout_;
  PanelLayout value_layout_;
  Index parts_ = 1;
  Index block_ = 1;
  Workspace workspace_;
  Workspace scaled_queries_;
};

}  // namespace

PlanFunction lower_attention(Lowering& lowering) {
  lowering.require_float32();
  return [attention = *lowering.op().as<ir::Attention>()](Planner& planner, const ir::Node& node) {
    planner.add("attention", flushing_denormals(AttentionStep(planner, node, attention)));
  };
}

}  // namespace offramp::cpu
