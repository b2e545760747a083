#include "backends/cpu/ops/conv_strips.hpp"

namespace offramp::cpu {
namespace {

/// The pixels that a pointwise stage takes at once, where lines are shorter: eight register tiles.
constexpr Index min_strip_pixels = 48;
constexpr Index tasks_per_thread = 8;

/// Strips pay when what the stages hand on would not stay in the cache, and their weights do.
bool suits_strips(const Processor& target, const ChainPlan& chain) {
  const WindowGeometry& geometry = chain.middle.geometry;
  const Index pixels = chain.head ? geometry.input_pixels() : geometry.output_pixels();
  const auto size_of = [](const std::optional<ConvPlan>& conv) {
    return conv ? conv->weights.layout.size() : 0;
  };
  const Index weights = size_of(chain.stem) + size_of(chain.head) + size_of(chain.tail);
  if (chain.pool && geometry.y.output < chain.pool->geometry().y.kernel) {
    return false;
  }
  // Every thread computes again the lines that its windows share with its neighbour's.
  const Index shared_lines = chain.head ? geometry.y.extent() - 1 : 0;
  return pixels * chain.middle.in_channels / target.threads > target.level2_floats() / 2 &&
         weights < target.level2_floats() / 2 &&
         geometry.batch * geometry.y.input >= target.threads * (4 * shared_lines + 1);
}

void plan_one_by_one(Planner& planner, ChainPlan chain) {
  const auto matrix_for = [&](const ConvPlan& conv) {
    const Index size = checked_multiply(conv.geometry.output_pixels(), conv.out_channels);
    return Matrix{planner.scratch_floats(size), conv.out_channels};
  };
  const auto plan_before = [&](std::optional<ConvPlan>& conv, ConvPlan& next) {
    next.in = matrix_for(*conv);
    if (conv->geometry.output_pixels() > 0) {
      plan_direct(planner, std::move(*conv), next.in);
    }
  };
  if (chain.stem) {
    plan_before(chain.stem, *chain.head);
  }
  if (chain.head) {
    plan_before(chain.head, chain.middle);
  }
  const Matrix filtered = chain.tail || chain.pool ? matrix_for(chain.middle) : chain.out;
  plan_depthwise(planner, std::move(chain.middle), filtered);
  if (chain.tail) {
    chain.tail->in = filtered;
    plan_direct(planner, std::move(*chain.tail), chain.out);
  } else if (chain.pool) {
    plan_pool(planner, *chain.pool, filtered, chain.out);
  }
}

/// Takes a few lines at a time through all stages. Each thread keeps the head's latest lines in a
/// ring, and the depthwise results in a strip, so neither leaves its cache.
class StripChain {
 public:
  StripChain(Planner& planner, ChainPlan chain)
      : middle_(std::move(chain.middle)),
        pool_(chain.pool),
        out_(chain.out),
        stride_(round_up(middle_.out_channels, planner.target().kernels->lanes)),
        strip_lines_(round_up(divide_up(min_strip_pixels, x().output),
                              pool_ ? pool_->geometry().y.stride : 1)),
        ring_lines_((strip_lines_ - 1) * y().stride + y().extent()),
        cursors_(planner.workspace(sizeof(Cursor))) {
    if (chain.stem) {
      stem_stride_ = round_up(chain.stem->out_channels, planner.target().kernels->lanes);
      stem_.emplace(planner, std::move(*chain.stem), ring_lines_ * x().input);
      stem_lines_ = planner.workspace(ring_lines_ * x().input * stem_stride_ * sizeof(float));
    }
    if (chain.head) {
      head_.emplace(planner, std::move(*chain.head), ring_lines_ * x().input);
      rings_ = planner.workspace(ring_lines_ * x().input * stride_ * sizeof(float));
      middle_.in.stride = stride_;
      const ConvPlan& head = head_->plan();
      const Index wanted = head.in.stride + out_.stride / (x().stride * y().stride);
      const bool writes_image = !chain.tail && !pool_;
      head_fetches_output_ = writes_image && !stem_ && head_->streams_input() &&
                             reach_per_row(planner.target(), head.weights.layout) >= wanted;
      middle_.is_in_cache = !writes_image || head_fetches_output_;
    }
    if (chain.tail) {
      tail_.emplace(planner, std::move(*chain.tail), strip_lines_ * x().output);
    }
    if (tail_ || pool_) {
      strips_ = planner.workspace(strip_lines_ * x().output * stride_ * sizeof(float));
    }
  }

  void operator()(const Frame& frame) const {
    const int threads = frame.target().threads;
    for (int thread = 0; thread < threads; ++thread) {
      *frame.at<Cursor>(cursors_, thread) = {};
    }
    const Index per_sample = divide_up(y().output, strip_lines_);
    const Index strips = middle_.geometry.batch * per_sample;
    const Index tasks = std::min(strips, threads * tasks_per_thread);
    frame.team().run(tasks, [&](Index task, int thread) {
      const Index end = start_of_part(strips, tasks, task + 1);
      for (Index strip = start_of_part(strips, tasks, task); strip < end; ++strip) {
        const auto [sample, within] = divide(strip, per_sample);
        const Index first = within * strip_lines_;
        const Strip lines{sample, first, std::min(strip_lines_, y().output - first)};
        if (head_) {
          fill_ring(frame, lines, thread);
        }
        finish_strip(frame, lines, thread);
      }
    });
  }

 private:
  /// Output lines of one sample.
  struct Strip {
    Index sample;
    Index first;
    Index count;
  };
  /// The input lines that a thread's ring holds, counted through all samples.
  struct Cursor {
    Index begin = 0;
    Index end = 0;
  };

  const WindowGeometry::Axis& y() const { return middle_.geometry.y; }
  const WindowGeometry::Axis& x() const { return middle_.geometry.x; }

  static GemmGrid::Task all_columns(const DirectConv& conv, Index row, Index rows) {
    const PanelLayout& layout = conv.plan().weights.layout;
    return {0, row, rows, 0, layout.panels(), 0, layout.columns};
  }

  LeftRows head_input(const Frame& frame, const GemmGrid::Task& task, int thread) const {
    if (!stem_) {
      return head_->find_rows(frame, task, thread);
    }
    const GemmGrid::Task same_pixels = all_columns(*stem_, task.row, task.rows);
    float* lines = frame.at(stem_lines_, thread);
    stem_->compute(frame, same_pixels, stem_->find_rows(frame, same_pixels, thread), lines,
                   stem_stride_, thread, {stem_->input_after(frame, same_pixels)});
    return {.data = lines, .stride = stem_stride_};
  }

  std::span<const float> output_of(const Frame& frame, const Strip& strip) const {
    const Index line_size = x().output * out_.stride;
    const float* first =
        frame.at(out_.location) + (strip.sample * y().output + strip.first) * line_size;
    return {first, first + (strip.count * line_size - out_.stride)};
  }

  void fill_ring(const Frame& frame, const Strip& strip, int thread) const {
    const auto line_at = [&](Index source) {
      return strip.sample * y().input + std::clamp<Index>(source, 0, y().input);
    };
    const Cursor needed{line_at(y().source(strip.first, 0)),
                        line_at(y().source(strip.first + strip.count - 1, y().kernel - 1) + 1)};
    const Cursor held = std::exchange(*frame.at<Cursor>(cursors_, thread), needed);
    Index line = held.begin <= needed.begin ? std::max(held.end, needed.begin) : needed.begin;
    while (line < needed.end) {
      const Index slot = divide(line, ring_lines_).remainder;
      const Index count = std::min(needed.end - line, ring_lines_ - slot);
      const GemmGrid::Task task = all_columns(*head_, line * x().input, count * x().input);
      const Ahead ahead{stem_ ? std::span<const float>() : head_->input_after(frame, task),
                        head_fetches_output_ ? output_of(frame, strip) : std::span<const float>()};
      head_->compute(frame, task, head_input(frame, task, thread),
                     frame.at(rings_, thread) + slot * x().input * stride_, stride_, thread, ahead);
      line += count;
    }
  }

  void finish_strip(const Frame& frame, const Strip& strip, int thread) const {
    const float* in = head_ ? frame.at(rings_, thread) : frame.at(middle_.in.location);
    const auto input_line = [&](Index line) {
      return in +
             (head_ ? divide(line, ring_lines_).remainder : line) * x().input * middle_.in.stride;
    };
    const Index first = strip.sample * y().output + strip.first;
    const auto out = [&] { return frame.at(out_.location) + first * x().output * out_.stride; };
    float* filtered = tail_ || pool_ ? frame.at(strips_, thread) : out();
    const Index stride = tail_ || pool_ ? stride_ : out_.stride;
    for (Index i = 0; i < strip.count; ++i) {
      compute_depthwise_line(frame, middle_, first + i, {0, middle_.out_channels}, input_line,
                             filtered + i * x().output * stride, stride);
    }
    if (tail_) {
      tail_->compute(frame, all_columns(*tail_, first * x().output, strip.count * x().output),
                     LeftRows{.data = filtered, .stride = stride}, out(), out_.stride, thread);
    } else if (pool_) {
      pool_strip(frame, strip, filtered, thread);
    }
  }

  void pool_strip(const Frame& frame, const Strip& strip, const float* filtered, int thread) const {
    const WindowGeometry::Axis& down = pool_->geometry().y;
    const auto input_line = [&](Index line) {
      return filtered + (line - strip.sample * y().output - strip.first) * x().output * stride_;
    };
    const Index first = strip.sample * down.output + strip.first / down.stride;
    for (Index i = 0; i < strip.count / down.stride; ++i) {
      pool_->compute_line(frame, first + i, {input_line, stride_}, out_, thread);
    }
  }

  std::optional<DirectConv> stem_;
  std::optional<DirectConv> head_;
  ConvPlan middle_;
  std::optional<DirectConv> tail_;
  std::optional<PoolPlan> pool_;
  Matrix out_;
  /// From pixel to pixel in the rings and strips.
  Index stride_;
  Index stem_stride_ = 0;
  /// Whether the head's product has the time to prefetch where the depthwise results go.
  bool head_fetches_output_ = false;
  Index strip_lines_;
  Index ring_lines_;
  Workspace cursors_;
  Workspace stem_lines_;
  Workspace rings_;
  Workspace strips_;
};

}  // namespace

void plan_stages(Planner& planner, ChainPlan chain) {
  if (suits_strips(planner.target(), chain)) {
    planner.add("conv depthwise chain", flushing_denormals(StripChain(planner, std::move(chain))));
  } else {
    plan_one_by_one(planner, std::move(chain));
  }
}

}  // namespace offramp::cpu
