#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "formats/random_series.hpp"
#include "ir/graph.hpp"
#include "offramp/options.hpp"

namespace offramp::formats {

/// `node` is a position among the nodes of the main graph.
using NodeObserver = std::function<void(std::size_t node, const ir::Graph& graph,
                                        ir::NodeId first_added, const ir::ValueIds& results)>;

/// How the inputs of some runs depart from what the file declares.
struct Departures {
  /// The inputs with defaults that are to be real inputs.
  std::set<std::string> overridden = {};
  /// Names of axes that are not to tie those axes to one size.
  std::set<std::string> separate_axes = {};
  /// For inputs that are declared with no axes, and given with some.
  std::map<std::string, int> ranks = {};

  friend bool operator==(const Departures&, const Departures&) = default;
};

struct ImportOptions {
  /// As in `Options`. An unknown name, or a shape that contradicts the file, is an InputError.
  std::vector<std::string> outputs = {};
  std::map<std::string, Shape> shapes = {};
  Departures departures = {};
  Limits limits = {};
  std::map<std::string, Preprocessing> preprocess = {};
  std::vector<CustomOp> custom_ops = {};
  /// Called for each node of the main graph that could be translated, with the first of the nodes
  /// that it added and with its results.
  NodeObserver observer = {};
  /// Imports with copies of these options continue one another's seeded series.
  std::shared_ptr<RandomSeries> random_series = std::make_shared<RandomSeries>();
};

}  // namespace offramp::formats
