#pragma once

#include <gtest/gtest.h>

#include "harness/test_graph.hpp"
#include "offramp/options.hpp"
#include "runtime/program.hpp"

namespace offramp::testing {

/// The error allowed at a precision, as a share of the largest finite expected magnitude.
double tolerance_of(Precision precision);

/// Types, shapes and integers must match exactly, and NaNs and infinities must be in the same
/// places.
::testing::AssertionResult matches(const Tensor& found, const Tensor& expected, double tolerance);

/// Simplifies the graph if the options say so, and compiles it. Every kernel gets poisoned outputs
/// and scratch between guard bytes, and a run that spoils those throws.
std::unique_ptr<runtime::Program> compile(ir::Graph graph, const Options& options);

/// Runs `program` at each of the test graph's shapes, and at the first again with new data, and
/// compares it with the reference evaluators on the graph as it was built.
void expect_matches_reference(const runtime::Program& program, const TestGraph& graph,
                              double tolerance);

/// The same for the first device of `options`, at its precision, asserting that the device's own
/// kernels ran every node.
void expect_device_matches_reference(const TestGraph& graph, const Options& options);

Explanation explain(const runtime::Program& program);

/// Why a device cannot be opened here; empty if it can.
std::string unavailable_reason(const Options& options);

}  // namespace offramp::testing
