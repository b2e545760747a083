// Ops that choose among the boxes of an object detector. Their results have fixed sizes, and the
// places that no box takes are zero.

#include "ir/ops/detection.hpp"

#include <array>
#include <cmath>
#include <functional>

#include "formats/tflite/file/custom_options.hpp"
#include "formats/tflite/ops/table.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/search.hpp"
#include "ir/rewrite.hpp"

namespace offramp::tflite {
namespace {

/// For a limit that TFLite includes and the core op does not.
Wire just_below(Wire limit) {
  const std::optional<double> known = ir::scalar_constant(limit.builder().graph(), limit.id());
  return known ? limit.scalar(std::nextafter(static_cast<float>(*known), -HUGE_VALF))
               : limit * (1 - 0x1p-24);
}

/// `rows`, and then zeros up to `length`.
Wire padded_to(Wire rows, const Dim& length) {
  Dims after(rows.rank(), 0);
  after[0] = length;
  return rows.apply(ir::Pad{ir::PadMode::Constant, Dims(rows.rank(), 0), after})
      .narrow(0, 0, length);
}

/// The boxes that non-maximum suppression leaves.
struct Survivors {
  /// Pairs of a class and a box.
  Wire pairs;
  Dim count;
};

/// The boxes are [N, 4] and the scores [classes, N].
Survivors suppress(Wire boxes, Wire scores, const Dim& most, Wire overlap, Wire threshold) {
  const Wire found = boxes.unsqueeze(0).apply(ir::NonMaxSuppression{},
                                              {scores.unsqueeze(0),
                                               {boxes.builder(), boxes.builder().dim_value(most)},
                                               overlap,
                                               threshold});
  return {found.narrow(1, 1, 2), found.size(0)};
}

/// `rows` where there are survivors, and zeros after them.
Wire only_first(const Dim& count, Wire rows) {
  const Wire positions = rows.iota(rows.size(0));
  return where((positions < positions.scalar_of(count)).along(0, rows.rank()), rows,
               rows.scalar(0));
}

template <bool gives_scores>
Outputs non_max_suppression(Node& node) {
  if (gives_scores && ir::scalar_constant(node.graph(), node.stored(5).id()) != 0) {
    fail<UnsupportedError>("soft suppression is not supported");
  }
  const Wire scores = node.input(1).of_rank(1);
  const Dim most = node.dim(2);
  const Survivors kept =
      suppress(node.input(0), scores.unsqueeze(0), most, just_below(node.input(3)), node.input(4));
  const Wire boxes = kept.pairs.at(1, 1);
  const Wire count = boxes.scalar_of(kept.count);
  if (!gives_scores) {
    return {padded_to(boxes, most), count};
  }
  return {padded_to(boxes, most), padded_to(scores.gather(0, boxes), most), count};
}

/// The options of TFLite_Detection_PostProcess.
class DetectionOptions {
 public:
  explicit DetectionOptions(const Node& node) {
    const std::optional<Attributes> parsed = parse_custom_options(node.definition().custom_options);
    if (!parsed) {
      fail<ModelError>("the options are damaged");
    }
    options_ = *parsed;
  }

  double number(const std::string& name, std::optional<double> fallback = {}) const {
    if (const auto found = options_.find(name); found != options_.end()) {
      if (const auto* whole = std::get_if<std::int64_t>(&found->second)) {
        return static_cast<double>(*whole);
      }
      if (const auto* real = std::get_if<double>(&found->second)) {
        return *real;
      }
    }
    if (!fallback) {
      fail<ModelError>("the option '{}' is missing", name);
    }
    return *fallback;
  }

  std::int64_t count(const std::string& name, std::optional<double> fallback = {}) const {
    const double value = number(name, fallback);
    if (std::isnan(value) || value < 1 || value >= 0x1p31) {
      fail<ModelError>("expected '{}' to be a positive count, found {}", name, value);
    }
    return static_cast<std::int64_t>(value);
  }

 private:
  Attributes options_;
};

/// From a centre and a size that are relative to an anchor's, to two corners. All are y, then x.
Wire decode_boxes(Node& node, const DetectionOptions& options) {
  const auto scales =
      transformed<std::vector<double>>(std::array{"y_scale", "x_scale", "h_scale", "w_scale"},
                                       [&](const char* name) { return options.number(name); });
  const Wire codes = node.input(0).of_rank(3).squeeze(0).narrow(1, 0, 4) /
                     node.wire(from_doubles(DType::Float32, {4}, scales));
  const Wire anchors = node.input(2).of_rank(2);
  const Wire centres = (codes.narrow(1, 0, 2) * anchors.narrow(1, 2, 2)) + anchors.narrow(1, 0, 2);
  const Wire halves = codes.narrow(1, 2, 2).apply(UnaryKind::Exp) * 0.5 * anchors.narrow(1, 2, 2);
  return concat({centres - halves, centres + halves}, 1);
}

/// For each place among the results: a box, and one or more classes with their scores.
struct Detections {
  Wire boxes;
  Wire classes;
  Wire scores;
  Dim count;
};

using Suppressor = std::function<Survivors(Wire scores, const Dim& most)>;

/// Suppresses within each class, and then takes the best of all.
Detections detect_by_class(Wire scores, std::int64_t per_class, std::int64_t most,
                           const Suppressor& suppressor) {
  const Survivors kept = suppressor(scores.transposed(), per_class);
  const Wire found = scores.transposed().apply(ir::GatherNd{}, {kept.pairs});
  const Wire best =
      concat({found, found.scalar(-HUGE_VAL).broadcast({most})}, 0).apply(ir::ArgTop{0, most});
  const Wire pairs =
      concat({kept.pairs, kept.pairs.scalar(0).broadcast({most, 2})}, 0).gather(0, best);
  return {pairs.at(1, 1), pairs.narrow(1, 0, 1),
          scores.transposed().apply(ir::GatherNd{}, {pairs}).unsqueeze(1), min(kept.count, most)};
}

/// Suppresses once, by the best score of each box, and then takes the best classes of those left.
Detections detect_across_classes(Wire scores, std::int64_t per_box, std::int64_t most,
                                 const Suppressor& suppressor) {
  const Survivors kept =
      suppressor(scores.apply(ir::Reduce{ir::ReduceKind::Max, {1}}).transposed(), most);
  const Wire boxes = padded_to(kept.pairs, most).at(1, 1);
  const Wire rows = scores.gather(0, boxes);
  const Wire classes = rows.apply(ir::ArgTop{1, min(per_box, scores.size(1))});
  return {boxes, classes, rows.apply(ir::GatherElements{1}, {classes}), kept.count};
}

Outputs detection_post_process(Node& node) {
  constexpr double usual_per_class = 100;
  const DetectionOptions options(node);
  const std::int64_t most = options.count("max_detections");
  const std::int64_t per_box = options.count("max_classes_per_detection");
  const std::int64_t classes = options.count("num_classes");
  const Wire boxes = decode_boxes(node, options);
  // A first class beyond those is the background.
  const Wire all_scores = node.input(1).of_rank(3).squeeze(0);
  const Wire scores = all_scores.narrow(1, all_scores.size(1) - classes, classes);
  const Suppressor suppressor = [&](Wire by_class, const Dim& limit) {
    return suppress(boxes, by_class, limit, boxes.scalar(options.number("nms_iou_threshold")),
                    just_below(boxes.scalar(options.number("nms_score_threshold"))));
  };
  const bool is_regular = options.number("use_regular_nms", 0) != 0;
  const Detections found =
      is_regular ? detect_by_class(scores, options.count("detections_per_class", usual_per_class),
                                   most, suppressor)
                 : detect_across_classes(scores, per_box, most, suppressor);

  // Takes [most, classes of a box, ...] to [1, most * per_box, ...].
  const auto laid_out = [&](Wire rows) {
    rows = only_first(found.count, rows.cast(DType::Float32));
    if (!is_regular && rows.size(1) != per_box) {
      rows = padded_to(rows.move_axis(1, 0), per_box).move_axis(0, 1);
    }
    rows = rows.reshape(joined({rows.size(0) * rows.size(1)}, rows.sizes_from(2)));
    return (rows.size(0) == most * per_box ? rows : padded_to(rows, most * per_box)).unsqueeze(0);
  };
  const Wire corners =
      boxes.gather(0, found.boxes).unsqueeze(1).broadcast({most, found.classes.size(1), 4});
  return {laid_out(corners), laid_out(found.classes), laid_out(found.scores),
          boxes.scalar_of(found.count).reshape({1})};
}

constexpr OpEntry detection_table[] = {
    {"NON_MAX_SUPPRESSION_V4", non_max_suppression<false>},
    {"NON_MAX_SUPPRESSION_V5", non_max_suppression<true>},
    {"TFLite_Detection_PostProcess", detection_post_process, true},
};

}  // namespace

const OpTable detection_ops = detection_table;

}  // namespace offramp::tflite
