#include "toolkits/gpu/shader/attention.hpp"

#include <algorithm>
#include <cmath>

#include "support/checked.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/shader/template_text.hpp"
#include "toolkits/gpu/shader/workers.hpp"

// Attention as one kernel. A workgroup takes a tile of queries through the keys, a tile at a time.
// It multiplies them, turns the scores into weights relative to the largest so far, and multiplies
// those with the values. Both products leave their sums in shared memory. From there SHARERS
// threads take each query's, SPAN columns each, so the softmax is the same for any worker.

namespace offramp::shader {
namespace {

using gpu::Code;
using gpu::Symbolic;

constexpr std::int64_t largest_head = 256;
/// Of the sums of values that a thread keeps.
constexpr std::int64_t most_registers = 64;

/// Each has one slice, and steps that divide its columns.
constexpr auto attention_tilings = std::to_array<Tiling>({
    {64, 64, 32, 32, 4, 8, Multiplier::Matrices},
    {32, 64, 16, 32, 4, 8, Multiplier::Matrices},
    {16, 64, 16, 16, 4, 8, Multiplier::Matrices},
    {64, 32, 16, 32, 4, 4, Multiplier::Matrices},
    {64, 64, 8, 4, 128, 8},
    {64, 64, 4, 4, 256, 8},
    {32, 64, 4, 4, 128, 8},
    {32, 32, 4, 4, 64, 8},
});

constexpr const char* start_source = R"(
  const float HIDDEN = FLOAT_FROM_BITS(0xff800000u);
  const int own_row = THREAD / SHARERS;
  const int sharer = THREAD % SHARERS;
  const int query = min(first_query + own_row, queries - 1);
  float largest = HIDDEN;
  float total = 0.0f;
  float mixed[BLOCKS][SPAN];
  UNROLL for (int i = 0; i < BLOCKS; ++i) {
    UNROLL for (int j = 0; j < SPAN; ++j) mixed[i][j] = 0.0f;
  })";

/// The barrier also lets the tile be written again.
constexpr const char* weigh_source = R"(
    float weights[SPAN];
    float best = largest;
    UNROLL for (int i = 0; i < SPAN; i += 4) {{
      const int column = {column};
      const vec4 four = VEC4_FROM_BITS(tile[own_row * SUM_PITCH + column / 4]);
      UNROLL for (int lane = 0; lane < 4; ++lane) {{
        const int key = first_key + column + lane;
        const bool is_seen = {is_seen};
        float score = COMPONENT(four, lane);
{adjust}        score = is_seen ? score : HIDDEN;
        weights[i + lane] = score;
        best = score > best ? score : best;
      }}
    }}
    peers[THREAD] = best;
    BARRIER;
    UNROLL for (int i = 0; i < SHARERS; ++i) {{
      const float other = peers[own_row * SHARERS + i];
      best = other > best ? other : best;
    }}
    const float base = best == HIDDEN ? 0.0f : best;
    float fade = real_exp(largest - base);
    largest = best;
    total *= fade;
    UNROLL for (int i = 0; i < SPAN; ++i) {{
      weights[i] = real_exp(weights[i] - base);
      total += weights[i];
    }})";

/// The total remembers a NaN. The weights must not, or it would reach a result that is to be zero.
constexpr const char* forget_nan_source = R"(
    fade = isnan(fade) ? 0.0f : fade;
    UNROLL for (int i = 0; i < SPAN; ++i) weights[i] = isnan(weights[i]) ? 0.0f : weights[i];)";

constexpr const char* stash_weights_source = R"(
      UNROLL for (int i = 0; i < SPAN; i += RUN) {{
        const int chunk = i / RUN * SHARERS + sharer;
        if (chunk / CHUNKS == {step}) tile[own_row * PITCH + chunk % CHUNKS] = {bits};
      }})";

constexpr const char* mix_source = R"(
    BARRIER;
    UNROLL for (int i = 0; i < SPAN; i += 4) {{
      const vec4 four = VEC4_FROM_BITS(tile[own_row * SUM_PITCH + ({column}) / 4]);
      UNROLL for (int lane = 0; lane < 4; ++lane) {{
        mixed[{block}][i + lane] = MULTIPLY_ADD(mixed[{block}][i + lane], fade, COMPONENT(four, lane));
      }}
    }}
    BARRIER;)";

constexpr const char* finish_source = R"(
  peers[THREAD] = total;
  BARRIER;
  total = 0.0f;
  UNROLL for (int i = 0; i < SHARERS; ++i) total += peers[own_row * SHARERS + i];
  const float share = {is_zero} ? 0.0f : divide(1.0f, total);
  UNROLL for (int block = 0; block < BLOCKS; ++block) {{
    UNROLL for (int i = 0; i < SPAN; i += {width}) {{
      const int column = block * COLUMNS + {column};
      if (first_query + own_row < queries && column < value_size) {{ {store} }}
    }}
  }}
)";

/// The column of a thread's element `i`. A run of them is one vector of the weights.
constexpr const char* own_column = "(i / RUN * SHARERS + sharer) * RUN + i % RUN";

std::vector<std::string> elements(int count, std::string_view before, std::string_view after) {
  std::vector<std::string> all(count);
  for (int i = 0; i < count; ++i) {
    all[i] = fmt::format("{}i + {}{}", before, i, after);
  }
  return all;
}

int blocks_of(const Attention& it, const Tiling& tiling) {
  return static_cast<int>(divide_up(it.v.shape[3], tiling.columns));
}

int span_of(const Tiling& tiling) {
  return tiling.rows * tiling.columns / tiling.threads;
}

class AttentionPrinter {
 public:
  AttentionPrinter(const Attention& it, const Tiling& tiling, const Capabilities& capabilities)
      : it_(&it),
        tiling_(tiling),
        dialect_(capabilities),
        code_(dialect_, false, false, "shape"),
        // Shrinking comes before the product and growing after it, so that neither overflows.
        scales_first_(tiling.multiplier == Multiplier::Floats && std::abs(it.op.plain.scale) < 1) {}

  Launch print() && {
    const Shape& shape = it_->q.shape;
    launch_.shader.body = declare().get([&] { return print_body(); });
    launch_.shader.shared = {fmt::format("uvec4 tile[{}]", tiling_.shared_vectors()),
                             fmt::format("float peers[{}]", tiling_.threads)};
    launch_.shader.threads = tiling_.threads;
    launch_.workgroups = shape[0] * shape[1] * tile_axes().back().size;
    launch_.operations = 2 * static_cast<double>(it_->q.size() + it_->result.view.size()) *
                         static_cast<double>(it_->k.shape[2]);
    launch_.add_scalar("queries", shape[2]);
    launch_.add_scalar("keys", it_->k.shape[2]);
    launch_.add_scalar("key_size", shape[3]);
    launch_.add_scalar("value_size", it_->v.shape[3]);
    launch_.add_sizes("shape", code_.sizes());
    return std::move(launch_);
  }

 private:
  std::string real(double value) const { return dialect_.constant(value, DType::Float32); }

  Factor::Axes tile_axes() const { return {{0, 0}, {divide_up(it_->q.shape[2], tiling_.rows), 0}}; }
  Factor::Axes head_axes() const { return {{it_->q.shape[0], 0}, {it_->q.shape[1], 0}}; }
  int result_width() const { return std::min(factor_of(it_->result.view, 2, 3).vector_width(), 4); }

  /// Of [B, heads, ...], whose `lines` and `depth` are two of its axes.
  Factor factor_of(const View& view, int lines, int depth) const {
    const std::int64_t group = it_->q.shape[1] / view.shape[1];
    return {{view.dtype, view.location, {}},
            {{view.shape[0], view.strides[0]}, {view.shape[1], view.strides[1]}, {group, 0}},
            {{view.shape[lines], view.strides[lines]}},
            {{view.shape[depth], view.strides[depth]}}};
  }

  Factor value_factor() const {
    Factor v = factor_of(it_->v, 3, 2);
    // The keys of a step may begin and end anywhere, so no vector runs along them.
    v.depth.back().size = 1;
    return v;
  }

  /// Adds the buffers and the sizes.
  TemplateText declare() {
    const ir::CachedAttention& op = it_->op;
    TemplateText text(code_, "attention", tiling_, dialect_.variant());
    text.note(op.plain.scale, op.plain.fill, op.plain.zero_rows, op.is_causal, op.window > 0,
              op.softcap, blocks_of(*it_, tiling_), result_width());
    text.declare(tile_axes(), "tiles");
    text.declare(head_axes(), "heads");
    const auto add_factor = [&](const char* name, const View& view, const Factor& factor) {
      launch_.add_buffer(name, *memory_of(view));
      text.declare(factor, name);
    };
    add_factor("q", it_->q, factor_of(it_->q, 2, 3));
    add_factor("k", it_->k, factor_of(it_->k, 2, 3));
    add_factor("v", it_->v, value_factor());
    const auto add_view = [&](const char* name, const std::optional<View>& view) {
      text.note(view ? view->dtype : DType::Undefined, view ? view->rank() : 0);
      if (view) {
        launch_.add_buffer(name, *memory_of(*view));
      }
      for (int axis = 0; view && axis < view->rank(); ++axis) {
        stride(name, *view, axis);
      }
    };
    add_view("ends", it_->ends);
    add_view("sinks", it_->sinks);
    add_view("keep", it_->keep);
    add_view("mask", it_->mask);
    add_view("result", it_->result.view);
    launch_.bindings.back().is_written = true;
    if (op.window > 0) {
      window();
    }
    return text;
  }

  std::string print_body() {
    const std::vector<Symbolic> place = unflatten(code_, {"WORKGROUP"}, tile_axes(), "tiles");
    batch_ = place[0];
    head_ = unflatten(code_, batch_, head_axes(), "heads");
    code_.line(fmt::format("const int first_query = {} * ROWS;", place[1].text()));
    code_.line(start_source);
    print_visible_keys();
    // Defined here, these stay out of the loop.
    const std::string adjust = adjustments();
    code_.open("for (int first_key = key_start; first_key < key_end; first_key += COLUMNS)");
    print_scores();
    print_mixing(adjust);
    code_.close();
    print_result();
    return with_macros(tiling_,
                       {{"SHARERS", tiling_.threads / tiling_.rows},
                        {"SPAN", span_of(tiling_)},
                        {"RUN", tiling_.chunk_elements()},
                        {"BLOCKS", blocks_of(*it_, tiling_)}},
                       code_.text());
  }

  Symbolic window() {
    return code_.size("window", std::min(it_->op.window, it_->k.shape[2] + it_->q.shape[2]));
  }

  /// Zero along an axis that is broadcast.
  Symbolic stride(const std::string& name, const View& view, int axis) {
    return code_.size(numbered(name + " stride", axis),
                      view.shape[axis] == 1 ? 0 : view.strides[axis]);
  }

  Symbolic offset(const std::string& name, const View& view, const std::vector<Symbolic>& index) {
    Symbolic sum;
    for (int axis = 0; axis < std::min<int>(view.rank(), index.size()); ++axis) {
      sum = code_.add(sum, code_.multiply(index[axis], stride(name, view, axis)));
    }
    return sum;
  }

  std::string load(const std::string& name, const View& view, const std::string& offset,
                   const std::string& only_if = "") const {
    return dialect_.element(view.dtype,
                            "(" + dialect_.load(view.dtype, 1, name, offset, only_if) + ")", 0);
  }

  /// The element of a mask for the thread's query and `key`.
  std::string load_mask(const std::string& name, const View& view) {
    const Symbolic row = offset(name, view, {head_[0], head_[1], {"query"}});
    return load(name, view, fmt::format("{} + key * {}", row.text(), stride(name, view, 3).text()),
                "is_seen");
  }

  /// Declares the keys that any query of the tile sees, and the row at which the thread's stands.
  void print_visible_keys() {
    const ir::CachedAttention& op = it_->op;
    std::string filled = "keys";
    if (it_->ends) {
      const Symbolic end = code_.define(
          DType::Int64, load("ends", *it_->ends, offset("ends", *it_->ends, {head_[0]}).text()));
      filled = fmt::format(
          "{0} < AS(int64_t, 0) ? 0 : {0} < AS(int64_t, keys) ? AS(int, {0}) : keys", end.text());
    }
    code_.line(fmt::format("const int filled = {};", filled));
    code_.line("const int past = max(filled - queries, 0);");
    code_.line(fmt::format("const int key_end = {};",
                           op.is_causal ? "min(past + first_query + ROWS, filled)" : "filled"));
    is_seen_ = op.is_causal ? "key < key_end && key <= past + query" : "key < key_end";
    std::string start = "0";
    if (op.window > 0) {
      start = fmt::format("max(past + first_query - {} + 1, 0)", window().text());
      is_seen_ += fmt::format(" && past + query < key + {}", window().text());
    }
    code_.line(fmt::format("const int key_start = {};", start));
    if (it_->sinks) {
      const Symbolic at = offset("sinks", *it_->sinks, {head_[1]});
      code_.line(fmt::format("largest = {};", load("sinks", *it_->sinks, at.text())));
      code_.line("total = sharer == 0 ? 1.0f : 0.0f;");
    }
  }

  /// The statements that make a product the `score`.
  std::string adjustments() {
    const ir::CachedAttention& op = it_->op;
    std::string text;
    const auto assign = [&](const std::string& value) {
      text += "        score = " + value + ";\n";
    };
    if (!scales_first_) {
      assign("score * " + real(op.plain.scale));
    }
    if (op.softcap > 0) {
      assign(fmt::format("real_tanh(score * {}) * {}", real(1 / op.softcap), real(op.softcap)));
    }
    if (it_->keep) {
      assign(fmt::format("{} ? score : {}", load_mask("keep", *it_->keep), real(op.plain.fill)));
    }
    if (it_->mask) {
      assign("score + " + load_mask("mask", *it_->mask));
    }
    return text;
  }

  bool interleaves() const { return tiling_.multiplier != Multiplier::Matrices; }

  void print_scores() {
    const Factor q = factor_of(it_->q, 2, 3);
    const Factor k = factor_of(it_->k, 2, 3);
    code_.open("");
    TileLoader left(code_, dialect_, tiling_,
                    {"q",
                     &q,
                     {"first_query"},
                     {"queries"},
                     tiling_.rows,
                     0,
                     false,
                     scales_first_ ? it_->op.plain.scale : 1},
                    batch_);
    TileLoader right(
        code_, dialect_, tiling_,
        {"k", &k, {"first_key"}, {"keys"}, tiling_.columns, tiling_.rows, interleaves()}, batch_);
    print_product(code_, tiling_, left, right, "key_size");
    code_.close();
  }

  /// Each block of values is fetched while the work before it goes on.
  void print_mixing(const std::string& adjust) {
    const Factor v = value_factor();
    std::vector<TileLoader> blocks;
    blocks.reserve(blocks_of(*it_, tiling_));
    for (int block = 0; block < blocks_of(*it_, tiling_); ++block) {
      blocks.emplace_back(code_, dialect_, tiling_,
                          TileLoader::Side{"v",
                                           &v,
                                           {"", block * tiling_.columns},
                                           {"value_size"},
                                           tiling_.columns,
                                           tiling_.rows,
                                           interleaves()},
                          batch_);
    }
    blocks.front().fetch({"first_key"}, {"key_end"});
    code_.line(fmt::format(fmt::runtime(weigh_source), fmt::arg("column", own_column),
                           fmt::arg("is_seen", is_seen_), fmt::arg("adjust", adjust)));
    if (it_->op.plain.zero_rows == ir::ZeroRows::NotFinite) {
      code_.line(forget_nan_source);
    }
    const Worker& worker = worker_of(tiling_);
    const std::string bits =
        dialect_.pack(tiling_.dtype(), elements(tiling_.chunk_elements(), "weights[", "]"));
    const int steps = tiling_.columns / tiling_.step_depth();
    for (int block = 0; block < std::ssize(blocks); ++block) {
      code_.open("");
      code_.line(worker.begin);
      for (int step = 0; step < steps; ++step) {
        blocks[block].stash();
        code_.line(fmt::format(fmt::runtime(stash_weights_source), fmt::arg("step", step),
                               fmt::arg("bits", bits)));
        code_.line("BARRIER;");
        if (step + 1 < steps) {
          blocks[block].fetch({"first_key", (step + 1) * tiling_.step_depth()}, {"key_end"});
        } else if (block + 1 < std::ssize(blocks)) {
          blocks[block + 1].fetch({"first_key"}, {"key_end"});
        }
        code_.line(worker.multiply);
        code_.line("BARRIER;");
      }
      code_.line(worker.end);
      code_.line(fmt::format(fmt::runtime(mix_source), fmt::arg("column", own_column),
                             fmt::arg("block", block)));
      code_.close();
    }
  }

  void print_result() {
    const View& result = it_->result.view;
    const int width = result_width();
    const Symbolic row = offset("result", result, {head_[0], head_[1], {"query"}});
    const Symbolic step = stride("result", result, 3);
    const std::string store = dialect_.store(
        result.dtype, "result", fmt::format("{} + column * {}", row.text(), step.text()),
        elements(width, "mixed[block][", "] * share"));
    constexpr std::array zero_tests = {"false", "total == 0.0f", "total == 0.0f || isnan(total)"};
    code_.line(fmt::format(
        fmt::runtime(finish_source),
        fmt::arg("is_zero", zero_tests[static_cast<int>(it_->op.plain.zero_rows)]),
        fmt::arg("width", width), fmt::arg("column", own_column), fmt::arg("store", store)));
  }

  const Attention* it_;
  Tiling tiling_;
  Dialect dialect_;
  Code code_;
  bool scales_first_;
  Launch launch_;
  /// The workgroup's place among all heads, and the same as a sample and a head.
  Symbolic batch_;
  std::vector<Symbolic> head_;
  std::string is_seen_;
};

bool fits_one_kernel(const Attention& it) {
  const auto is_indexable = [](const std::optional<View>& view) {
    return !view || memory_of(*view).has_value();
  };
  return it.q.dtype != DType::Float64 && it.k.dtype != DType::Float64 &&
         it.v.dtype != DType::Float64 && it.k.size() > 0 && it.v.shape[3] <= largest_head &&
         std::ranges::all_of(
             std::array<std::optional<View>, 6>{it.q, it.k, it.v, it.mask, it.keep, it.result.view},
             is_indexable);
}

}  // namespace

std::vector<Tiling> propose_tilings(const Attention& attention, DType factor_type,
                                    const Capabilities& capabilities) {
  std::vector<Tiling> tilings;
  const bool has_matrices = factor_type == DType::Float16 && capabilities.matrices;
  for (const Tiling& plain : fits_one_kernel(attention) ? std::span<const Tiling>(attention_tilings)
                                                        : std::span<const Tiling>()) {
    if (plain.multiplier == Multiplier::Matrices &&
        (!has_matrices || plain.step_depth() % capabilities.matrices->depth != 0)) {
      continue;
    }
    const std::optional<Tiling> it = with_threads(plain, capabilities);
    if (it && it->threads >= it->rows && span_of(*it) >= it->chunk_elements() &&
        (span_of(*it) * blocks_of(attention, *it) <= most_registers) &&
        (it->shared_vectors() * gpu::vector_bytes) + (it->threads * 4) <=
            capabilities.shared_bytes) {
      tilings.push_back(*it);
    }
  }
  // Large tiles load less, as long as they are not mostly empty and leave no core idle.
  const Shape& shape = attention.q.shape;
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& it) {
    const bool is_wasteful =
        it.columns >= 2 * std::max<std::int64_t>(attention.v.shape[3], 32) ||
        it.rows >= 2 * shape[2] ||
        shape[0] * shape[1] * divide_up(shape[2], it.rows) < capabilities.hardware.cores;
    return std::pair(it.multiplier != Multiplier::Matrices, is_wasteful ? it.rows * it.columns : 0);
  });
  return tilings;
}

Launch attention_launch(const Attention& attention, const Tiling& tiling,
                        const Capabilities& capabilities) {
  return AttentionPrinter(attention, tiling, capabilities).print();
}

}  // namespace offramp::shader
