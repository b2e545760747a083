#include <algorithm>
#include <cmath>

#include "device/device.hpp"
#include "ir/ops/detection.hpp"
#include "support/checked.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/lower/selection.hpp"
#include "toolkits/gpu/lower/sort.hpp"

// Non-maximum suppression. The boxes above the threshold are listed and sorted. Then a team for
// each sample and class takes them a batch at a time: it finds what hides each box of the batch,
// and keeps those that no kept box hides. So the time goes with the number of boxes that count.
// Where all pairs fit a table of bits, the whole GPU compares them first, and a team only reads
// that.

namespace offramp::gpu {
namespace {

using ir::BinaryKind;
using ir::ReduceKind;

/// The bits of a word.
constexpr int box_batch = 32;
constexpr int words_per_load = 4;
/// Candidates that are sorted by comparing all pairs.
constexpr int box_run = 256;
constexpr double most_tabled_pairs = 1 << 27;

/// Makes the kernels, whose *rows* are the pairs of a sample and a class.
class Suppression {
 public:
  explicit Suppression(Site& site)
      : site_(&site),
        centered_(site.op<ir::KeptBoxes>().plain.centered),
        boxes_(site.input(0)),
        scores_(site.input(1)),
        most_(site.input(2)),
        overlap_limit_(site.input(3)),
        threshold_(site.optional_input(4)),
        result_(site.result(row_major(3)).view),
        rows_(scores_.shape[0] * scores_.shape[1]),
        length_(scores_.shape[2]) {}

  void launch() {
    const Selection candidates{[this](Kernel& kernel, const Index& at, Scalar exists) {
                                 const Scalar least =
                                     threshold_ ? real(only_element(kernel, *threshold_))
                                                : kernel.constant(-HUGE_VAL, DType::Float32);
                                 return least < score(kernel, at[0], at[1], exists);
                               },
                               length_};
    // Spare room keeps the code the same however few boxes there are.
    const std::int64_t blocks = std::max<std::int64_t>(candidates.blocks(), 2);
    const std::int64_t trips = divide_up(length_, box_batch);
    const View counts = per_row(DType::Int32, blocks);
    ends_ = per_row(DType::Int32, blocks);
    listed_ = {per_row(DType::Int32, length_), per_row(DType::Float32, length_)};
    in_runs_ = {per_row(DType::Int32, length_), per_row(DType::Float32, length_)};
    // Each takes the place of what has been read for the last time.
    sorted_ = listed_.boxes;
    kept_ = in_runs_.boxes;
    kept_counts_ = per_row(DType::Int32, 2);
    hiders_ = per_row(DType::UInt32, box_batch);

    StepSink& target = site_->target();
    target.launch("count", candidates.count_kernel(counts));
    scan(*site_, {ReduceKind::Sum, 1}, counts, ends_);
    target.launch("list", list(candidates));
    target.launch("sort", sort_runs());
    target.launch("merge", merge_runs());
    const bool has_table =
        static_cast<double>(rows_ * length_) * static_cast<double>(length_) <= most_tabled_pairs;
    stayed_ = per_row(DType::UInt32, trips);
    if (has_table) {
      overlaps_ = site_->temporary(DType::UInt32,
                                   {rows_, std::max<std::int64_t>(length_, 2), stayed_.shape[1]},
                                   row_major(3));
      target.launch("compare pairs", compare_pairs());
    }
    // A launch ends long before a watchdog would end it.
    constexpr std::int64_t trips_per_launch = 96;
    launch_trips(*site_, "suppress", {stop(), has_table ? look_up_hiders() : find_hiders(), keep()},
                 rows_, trips, trips_per_launch);
    target.launch("fill slots", fill_slots());
  }

 private:
  struct Box {
    std::array<Scalar, 2> low;
    std::array<Scalar, 2> high;

    Scalar area() const {
      const Scalar height = high[0] - low[0];
      return height * (high[1] - low[1]);
    }
  };

  struct Candidates {
    View boxes;
    View scores;
  };

  static Scalar real(Scalar x) { return x.kernel->cast(x, DType::Float32); }
  static Scalar position(Scalar x) { return x.kernel->cast(x, index_type); }
  static Scalar only_element(Kernel& kernel, const View& view) {
    return kernel.load(view, Index(view.rank(), kernel.literal(0)));
  }

  View per_row(DType dtype, std::int64_t count) const {
    return site_->temporary(dtype, {rows_, std::max<std::int64_t>(count, 2)}, row_major(2));
  }

  Index place_of(Kernel& kernel, Scalar row) const {
    return kernel.unflatten(row, {scores_.shape[0], scores_.shape[1]});
  }

  Scalar score(Kernel& kernel, Scalar row, Scalar box, Scalar exists) const {
    const Index place = place_of(kernel, row);
    return real(kernel.load(scores_, {place[0], place[1], box}, exists));
  }

  Scalar candidate_count(Kernel& kernel, Scalar row) const {
    return position(kernel.load(ends_, {row, kernel.size(ends_.shape[1] - 1)}));
  }

  /// The most boxes to keep.
  Scalar room(Kernel& kernel) const {
    const Scalar given = kernel.cast(only_element(kernel, most_), DType::Int64);
    const Scalar slots = kernel.cast(kernel.size(result_.shape[2]), DType::Int64);
    const Scalar most = kernel.binary(BinaryKind::Min, given, slots);
    return position(kernel.binary(BinaryKind::Max, most, kernel.constant(0, DType::Int64)));
  }

  /// How many boxes the team has kept so far.
  Scalar kept_count(Kernel& kernel, Scalar row) const {
    return position(kernel.load(kept_counts_, {row, kernel.literal(0)}));
  }

  Box box(Kernel& kernel, Scalar row, Scalar number) const {
    const Scalar sample = place_of(kernel, row)[0];
    Box made;
    for (const int axis : {0, 1}) {
      const Scalar a = real(kernel.load(boxes_, {sample, number, kernel.literal(axis)}));
      const Scalar b = real(kernel.load(boxes_, {sample, number, kernel.literal(axis + 2)}));
      const Scalar half = b * kernel.constant(0.5, DType::Float32);
      made.low[axis] = centered_ ? a - half : kernel.select(b < a, b, a);
      made.high[axis] = centered_ ? a + half : kernel.select(a < b, b, a);
    }
    return made;
  }

  Scalar hides(Kernel& kernel, const Box& a, const Box& b) const {
    const Scalar zero = kernel.constant(0, DType::Float32);
    Scalar shared = kernel.constant(1, DType::Float32);
    for (const int axis : {0, 1}) {
      const Scalar high = kernel.select(b.high[axis] < a.high[axis], b.high[axis], a.high[axis]);
      const Scalar extent =
          high - kernel.select(a.low[axis] < b.low[axis], b.low[axis], a.low[axis]);
      shared = shared * kernel.select(extent < zero, zero, extent);
    }
    const Scalar first = a.area();
    const Scalar ratio = shared / (first + b.area() - shared);
    const Scalar overlap = kernel.select(kernel.unary(ir::UnaryKind::IsNan, ratio), zero, ratio);
    return real(only_element(kernel, overlap_limit_)) < overlap;
  }

  Kernel list(const Selection& candidates) const {
    Kernel kernel;
    const Index at = {kernel.axis(rows_), kernel.axis(length_)};
    const Scalar chosen = candidates.is_chosen(kernel, at, {});
    const Index to = {at[0], candidates.place(kernel, ends_, at, chosen)};
    kernel.store(listed_.boxes, to, at[1], chosen);
    kernel.store(listed_.scores, to, score(kernel, at[0], at[1], {}), chosen);
    return kernel;
  }

  /// The earlier of equal scores is the better.
  static Scalar is_better(Scalar score, Scalar than, Scalar is_earlier) {
    Kernel& kernel = *score.kernel;
    const Scalar wins_tie = kernel.binary(BinaryKind::Equal, score, than) & is_earlier;
    return kernel.binary(BinaryKind::Or, than < score, wins_tie);
  }

  /// Each candidate counts the better ones of its run.
  Kernel sort_runs() const {
    Kernel kernel;
    const Scalar row = kernel.axis(rows_);
    const Scalar own = kernel.axis(length_);
    const Scalar count = candidate_count(kernel, row);
    const Scalar exists = own < count;
    const Scalar start = kernel.quotient(own, box_run) * kernel.literal(box_run);
    const Scalar length = kernel.binary(BinaryKind::Min, count - start, kernel.literal(box_run));
    const Scalar step = kernel.axis_below(kernel.select(exists, length, kernel.literal(0)),
                                          box_run / 2, AxisRole::Serial);
    const Scalar other = start + step;
    const Scalar theirs = kernel.load(listed_.scores, {row, other});
    const Scalar mine = kernel.load(listed_.scores, {row, own}, exists);
    const Scalar one = kernel.cast(is_better(theirs, mine, other < own), DType::Int32);
    const Index to = {row, start + position(kernel.reduce(ReduceKind::Sum, one, {step}))};
    kernel.store(in_runs_.boxes, to, kernel.load(listed_.boxes, {row, own}, exists), exists);
    kernel.store(in_runs_.scores, to, mine, exists);
    return kernel;
  }

  /// Each candidate searches for its place in every run. This also starts the count of kept boxes.
  Kernel merge_runs() const {
    Kernel kernel;
    const Scalar row = kernel.axis(rows_);
    const Scalar own = kernel.axis(length_);
    const Scalar count = candidate_count(kernel, row);
    const Scalar exists = own < count;
    const Scalar runs = kernel.quotient(count + kernel.literal(box_run - 1), box_run);
    const Scalar run = kernel.axis_below(kernel.select(exists, runs, kernel.literal(0)),
                                         divide_up(length_, box_run), AxisRole::Serial);
    const Scalar mine = kernel.load(in_runs_.scores, {row, own}, exists);
    const Scalar before = partition_point(kernel, box_run, [&](Scalar place) {
      const Scalar other = (run * kernel.literal(box_run)) + place;
      const Scalar is_there = other < count;
      return is_there &
             is_better(kernel.load(in_runs_.scores, {row, other}, is_there), mine, other < own);
    });
    const Scalar rank = position(kernel.reduce(ReduceKind::Sum, before, {run}));
    kernel.store(sorted_, {row, rank}, kernel.load(in_runs_.boxes, {row, own}, exists), exists);
    kernel.store(kept_counts_, {row, kernel.literal(0)}, kernel.constant(0, DType::Int32),
                 own < kernel.literal(1));
    return kernel;
  }

  Kernel stop() const {
    Kernel kernel;
    const Scalar row = kernel.team();
    const Scalar first = kernel.trip() * kernel.literal(box_batch);
    const Scalar has_more = first < candidate_count(kernel, row);
    const Scalar kept = kept_count(kernel, row);
    kernel.stop_if(kernel.unary(ir::UnaryKind::Not, has_more & (kept < room(kernel))));
    return kernel;
  }

  /// Bit j of a box's word is set if box j of the batch is better and overlaps it. All are set if
  /// it is out whatever becomes of those.
  Kernel find_hiders() const {
    Kernel kernel;
    const Scalar row = kernel.team();
    const Scalar own = kernel.axis(box_batch);
    const Scalar first = kernel.trip() * kernel.literal(box_batch);
    const Scalar rank = first + own;
    const Scalar exists = rank < candidate_count(kernel, row);
    const Scalar kept = kept_count(kernel, row);
    const Scalar rival = kernel.axis_below(kernel.select(exists, kept + own, kernel.literal(0)),
                                           box_batch / 2, AxisRole::Row);
    const Scalar is_kept = rival < kept;
    const Scalar is_new = kernel.unary(ir::UnaryKind::Not, is_kept);
    const Scalar old_number = kernel.load(kept_, {row, rival}, is_kept);
    const Scalar number = old_number + kernel.load(sorted_, {row, first + rival - kept}, is_new);
    const Box theirs = box(kernel, row, position(number));
    const Box mine = box(kernel, row, position(kernel.load(sorted_, {row, rank}, exists)));

    // Above the word, the sum counts the kept boxes that hide this one.
    const Scalar shift = kernel.select(is_kept, kernel.literal(box_batch), rival - kept);
    const Scalar term = kernel.binary(BinaryKind::ShiftLeft,
                                      kernel.cast(hides(kernel, theirs, mine), DType::UInt64),
                                      kernel.cast(shift, DType::UInt64));
    const Scalar sum = kernel.reduce(ReduceKind::Sum, term, {rival});
    const Scalar may_stay = exists & (sum < kernel.constant(0x1p32, DType::UInt64));
    kernel.store(hiders_, {row, own},
                 kernel.select(may_stay, kernel.cast(sum, DType::UInt32),
                               kernel.constant(UINT32_MAX, DType::UInt32)));
    kernel.store(kept_counts_, {row, kernel.literal(1)}, kept, own < kernel.literal(1));
    return kernel;
  }

  /// Bit j of word w is set if box j of batch w is better than this one and overlaps it.
  Kernel compare_pairs() const {
    Kernel kernel;
    const Index at = kernel.parallel_axes(overlaps_.shape, row_major(3));
    const Scalar first = at[2] * kernel.literal(box_batch);
    const Scalar matters = (at[1] < candidate_count(kernel, at[0])) &
                           kernel.binary(BinaryKind::LessEqual, first, at[1]);
    const Scalar better = kernel.binary(BinaryKind::Min, at[1] - first, kernel.literal(box_batch));
    const Scalar rival = kernel.axis_below(kernel.select(matters, better, kernel.literal(0)),
                                           box_batch, AxisRole::Serial);
    const Box theirs = box(kernel, at[0], position(kernel.load(sorted_, {at[0], first + rival})));
    const Box mine = box(kernel, at[0], position(kernel.load(sorted_, {at[0], at[1]}, matters)));
    const Scalar bit = kernel.binary(BinaryKind::ShiftLeft,
                                     kernel.cast(hides(kernel, theirs, mine), DType::UInt32),
                                     kernel.cast(rival, DType::UInt32));
    kernel.store(overlaps_, at, kernel.reduce(ReduceKind::Sum, bit, {rival}), matters);
    return kernel;
  }

  /// As `find_hiders`, from the table.
  Kernel look_up_hiders() const {
    Kernel kernel;
    const Scalar row = kernel.team();
    const Scalar own = kernel.axis(box_batch);
    const Scalar trip = kernel.trip();
    const Scalar rank = (trip * kernel.literal(box_batch)) + own;
    const Scalar exists = rank < candidate_count(kernel, row);
    const Scalar batch = kernel.axis_below(kernel.select(exists, trip, kernel.literal(0)),
                                           box_batch / 2, AxisRole::Row);
    const Scalar overlaps = kernel.load(overlaps_, {row, rank, batch});
    const Scalar kept_hiders =
        kernel.reduce(ReduceKind::Max, overlaps & kernel.load(stayed_, {row, batch}), {batch});
    const Scalar may_stay =
        exists & kernel.binary(BinaryKind::Equal, kept_hiders, kernel.constant(0, DType::UInt32));
    kernel.store(hiders_, {row, own},
                 kernel.select(may_stay, kernel.load(overlaps_, {row, rank, trip}, exists),
                               kernel.constant(UINT32_MAX, DType::UInt32)));
    kernel.store(kept_counts_, {row, kernel.literal(1)}, kept_count(kernel, row),
                 own < kernel.literal(1));
    return kernel;
  }

  /// Each box goes through the whole batch by itself.
  Kernel keep() const {
    Kernel kernel;
    const Scalar row = kernel.team();
    const Scalar own = kernel.axis(box_batch);
    const auto word = [&](double value) { return kernel.constant(value, DType::UInt32); };
    Scalar place = position(kernel.load(kept_counts_, {row, kernel.literal(1)}));
    Scalar staying = word(0);
    Scalar stays = kernel.constant(0, DType::Bool);
    for (int first = 0; first < box_batch; first += words_per_load) {
      const Index at = {row, kernel.literal(first)};
      for (int i = first; const Scalar hiders : kernel.load_run(hiders_, at, words_per_load)) {
        const Scalar with_it = kernel.binary(BinaryKind::Or, staying, word(std::ldexp(1, i)));
        const Scalar is_free = kernel.binary(BinaryKind::Equal, hiders & with_it, word(0));
        const Scalar number = kernel.literal(i++);
        staying = kernel.select(is_free, with_it, staying);
        stays = kernel.select(kernel.binary(BinaryKind::Equal, number, own), is_free, stays);
        place = place + position(is_free & (number < own));
      }
    }
    const Scalar rank = (kernel.trip() * kernel.literal(box_batch)) + own;
    kernel.store(kept_, {row, place}, kernel.load(sorted_, {row, rank}, stays), stays);
    kernel.store(kept_counts_, {row, kernel.literal(0)}, place + position(stays),
                 kernel.literal(box_batch - 2) < own);
    kernel.store(stayed_, {row, kernel.trip()}, staying, own < kernel.literal(1));
    return kernel;
  }

  Kernel fill_slots() const {
    Kernel kernel;
    const Scalar row = kernel.axis(rows_);
    const Scalar slot = kernel.axis(result_.shape[2]);
    const Scalar is_kept = slot < kept_count(kernel, row);
    const Scalar is_filled = is_kept & (slot < room(kernel));
    const Scalar number = kernel.load(kept_, {row, slot}, is_filled);
    const Index place = place_of(kernel, row);
    kernel.store(result_, {place[0], place[1], slot},
                 number + kernel.cast(is_filled, DType::Int32));
    return kernel;
  }

  Site* site_;
  bool centered_;
  View boxes_;
  View scores_;
  View most_;
  View overlap_limit_;
  std::optional<View> threshold_;
  View result_;
  std::int64_t rows_;
  std::int64_t length_;
  /// The running count of candidates, by blocks.
  View ends_;
  /// The candidates in the order of their numbers, then sorted in runs, and then as a whole.
  Candidates listed_;
  Candidates in_runs_;
  View sorted_;
  View kept_;
  /// The count of kept boxes, and a copy that the phase which updates it reads.
  View kept_counts_;
  View hiders_;
  /// A bit for each pair of candidates, and one for each that is kept.
  View overlaps_;
  View stayed_;
};

}  // namespace

void lower_kept_boxes(Site& site) {
  if (site.input_shape(1)[2] >= (1 << 30)) {
    throw device::CompileError("its kernels suppress fewer than 2^30 boxes");
  }
  Suppression(site).launch();
}

}  // namespace offramp::gpu
