// Replaces operator new, to count what a warm run allocates. Sanitizers replace it too.

#include <atomic>
#include <cstdlib>

#include "api/environment.hpp"
#include "harness/compare.hpp"
#include "harness/random_graph.hpp"
#include "passes/simplify.hpp"
#include "tensor/storage.hpp"

namespace {
std::atomic<std::size_t> allocations = 0;
}

#ifndef __SANITIZE_ADDRESS__
void* operator new(std::size_t size) {
  ++allocations;
  void* const block = std::malloc(std::max<std::size_t>(size, 1));
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept {
  std::free(block);
}
void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}
#endif

namespace offramp::testing {
namespace {

template <class Work>
std::size_t allocations_in(const Work& work) {
  const std::size_t before = allocations;
  work();
  return allocations - before;
}

TEST(Allocation, AWarmRunAllocatesOnlyItsOutputs) {
  const Shape shape = {1, 1, 1, 1};
  const std::size_t per_output = allocations_in([&] { uninitialized(DType::Float32, shape); });
  if (per_output == 0) {
    GTEST_SKIP() << "a sanitizer owns operator new";
  }
  for (int seed = 0; seed < 20; ++seed) {
    const TestGraph g = random_graph(seed, 40);
    ir::Graph graph = g.graph();
    passes::simplify(graph);
    const std::size_t output_count = graph.outputs().size();
    const runtime::Program program(std::move(graph), make_environment({.devices = {"cpu"}}));
    const std::vector<Value> inputs = g.inputs(0);
    program.run(inputs);
    // One more for the list that holds them.
    EXPECT_LE(allocations_in([&] { program.run(inputs); }), (output_count * per_output) + 1);
  }
}

}  // namespace
}  // namespace offramp::testing
