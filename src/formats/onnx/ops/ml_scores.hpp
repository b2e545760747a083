#pragma once

#include "formats/onnx/node.hpp"

// What the classifiers and regressors of ai.onnx.ml share.

namespace offramp::onnx {

/// Numbered as in ONNX's TreeEnsemble.
enum class PostTransform : std::uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// The `post_transform` attribute, given as a word.
PostTransform post_transform_of(const Node& node);
Wire transform_scores(Wire scores, PostTransform transform);

/// The first input as [N, features].
Wire feature_rows(Node& node);
/// The classes, as strings or integers.
Wire class_labels(Node& node);
/// The label of the first largest score in each row.
Wire best_labels(Wire labels, Wire scores);
/// [N, 2] scores from the [N, 1] margins of the second class.
Wire both_sides(Wire margins);

}  // namespace offramp::onnx
