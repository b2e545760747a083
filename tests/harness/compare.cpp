#include "harness/compare.hpp"

#include <cmath>

#include "api/environment.hpp"
#include "harness/guarded_device.hpp"
#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;

AssertionResult floats_match(const Tensor& found, const Tensor& expected, double tolerance) {
  const std::vector<double> got = to_doubles(found);
  const std::vector<double> wanted = to_doubles(expected);
  double largest = 0;
  for (const double value : wanted) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  if (expected.dtype() == DType::Float16) {
    tolerance = std::max(tolerance, tolerance_of(Precision::Fp16));
  } else if (expected.dtype() == DType::BFloat16) {
    tolerance = std::max(tolerance, tolerance_of(Precision::Bf16));
  }
  // The floor is for results that cancel to zero, and for flushed denormals.
  const double allowed = tolerance * std::max(largest, 1e-2);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!same && !(std::abs(got[i] - wanted[i]) <= allowed)) {
      return AssertionFailure() << fmt::format("element {} of {}: expected {} within {}, found {}",
                                               i, bracketed(found.shape()), wanted[i], allowed,
                                               got[i]);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

double tolerance_of(Precision precision) {
  switch (precision) {
    case Precision::Fp32: return 1e-4;
    case Precision::Tf32: return 5e-3;
    case Precision::Fp16: return 1e-2;
    default: return 6e-2;
  }
}

AssertionResult matches(const Tensor& found, const Tensor& expected, double tolerance) {
  if (found.dtype() != expected.dtype() || found.shape() != expected.shape()) {
    return AssertionFailure() << fmt::format("expected {}, found {}", ir::Type::of(expected),
                                             ir::Type::of(found));
  }
  if (is_float(expected.dtype())) {
    return floats_match(found, expected, tolerance);
  }
  const std::vector<std::int64_t> got = to_ints(found);
  const std::vector<std::int64_t> wanted = to_ints(expected);
  const auto [left, right] = std::mismatch(got.begin(), got.end(), wanted.begin());
  if (left != got.end()) {
    return AssertionFailure() << fmt::format("element {}: expected {}, found {}",
                                             left - got.begin(), *right, *left);
  }
  return ::testing::AssertionSuccess();
}

std::unique_ptr<runtime::Program> compile(ir::Graph graph, const Options& options) {
  const std::shared_ptr<runtime::Environment> environment = make_environment(options);
  for (std::shared_ptr<device::Device>& device : environment->devices) {
    device = guarded(std::move(device));
  }
  if (environment->simplify) {
    environment->simplify(graph);
  }
  return std::make_unique<runtime::Program>(std::move(graph), environment);
}

void expect_matches_reference(const runtime::Program& program, const TestGraph& graph,
                              double tolerance) {
  const auto reference = compile(graph.graph(), {.devices = {"reference"}});
  // Returning to a shape is what reuses a plan, and twice is what replays recorded commands.
  constexpr int revisits = 2;
  for (int round = 0; round < graph.run_count() + revisits; ++round) {
    const int run = round < graph.run_count() ? round : 0;
    const std::vector<Value> inputs = graph.inputs(run, round);
    const std::vector<Value> expected = reference->run(inputs);
    const std::vector<Value> found = program.run(inputs);
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      ASSERT_TRUE(matches(found[i].tensor(), expected[i].tensor(), tolerance))
          << "in output " << i << " of round " << round << " of\n"
          << to_string(graph.graph());
    }
  }
}

void expect_device_matches_reference(const TestGraph& graph, const Options& options) {
  const auto program = compile(graph.graph(), options);
  expect_matches_reference(*program, graph, tolerance_of(options.precision));
  const Explanation explanation = explain(*program);
  for (const Explanation::Partition& part : explanation.partitions) {
    ASSERT_TRUE(part.device == options.devices.front() && !part.reference)
        << to_string(explanation);
  }
}

Explanation explain(const runtime::Program& program) {
  Explanation explanation;
  program.explain("", explanation);
  return explanation;
}

std::string unavailable_reason(const Options& options) {
  try {
    make_environment(options);
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  } catch (const UnsupportedError& error) {
    return error.what();
  }
}

}  // namespace offramp::testing
