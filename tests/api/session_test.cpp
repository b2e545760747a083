#include <gmock/gmock.h>
#include <offramp/c_api.h>

#include <array>
#include <filesystem>
#include <thread>

#include "api/models.hpp"

namespace offramp::testing {
namespace {

/// With keys that are all zero, attention gives the mean of the values so far.
Graph running_mean() {
  Graph graph(23);
  graph.add_input("x", DType::Float32, {1, 1, "tokens", 1});
  graph.add_input("past_key", DType::Float32, {1, 1, "past", 1});
  graph.add_input("past_value", DType::Float32, {1, 1, "past", 1});
  graph.add_node("Sub", {"x", "x"}, {"zeros"});
  graph.add_node("Attention", {"x", "zeros", "x", "", "past_key", "past_value"},
                 {"mean", "present_key", "present_value"});
  for (const char* name : {"mean", "present_key", "present_value"}) {
    graph.add_output(name);
  }
  return graph;
}

float mean_after(Session& session, float x, const RunOptions& options = {}) {
  const NamedValues outputs = session.run({{"x", Tensor::of<float>({1, 1, 1, 1}, {x})}}, options);
  return floats_of(outputs.at("mean")).at(0);
}

TEST(Session, EightThreadsShareAModel) {
  const Model model = load(running_mean(), {.devices = {"cpu"}, .threads = 2});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&model, first = static_cast<float>(thread)] {
      Session session = model.session();
      // Past the first capacity.
      for (int i = 0; i < 300; ++i) {
        const auto step = static_cast<float>(i);
        EXPECT_NEAR(mean_after(session, first + step), first + (step / 2), 1e-2);
        if (i % 100 == 0) {
          session = session.copy();
        }
      }
    });
  }
}

TEST(Session, ARunThatIsCancelledAtAnyStepLeavesTheState) {
  for (const char* device : {"cpu", "test", "reference"}) {
    Session session = load(running_mean(), {.devices = {device}}).session();
    mean_after(session, 2);
    int cancelled = 0;
    for (bool has_run = false; !has_run; ++cancelled) {
      try {
        int polls = 0;
        EXPECT_FLOAT_EQ(mean_after(session, 4, {[&] { return polls++ == cancelled; }}), 3);
        has_run = true;
      } catch (const CancelledError&) {
        EXPECT_EQ(floats_of(session.get_state().at("past_value")), Floats{2});
      }
    }
    EXPECT_GT(cancelled, 1) << device;
    EXPECT_EQ(session.length(), 2);
  }
}

TEST(Session, FromC) {
  const std::string path = ::testing::TempDir() + "running_mean.onnx";
  running_mean().save(path);
  offramp_model* model = nullptr;
  ASSERT_EQ(offramp_load(path.c_str(), nullptr, &model), OFFRAMP_OK);
  std::filesystem::remove(path);
  offramp_session* session = nullptr;
  const std::array<const char*, 3> wrong = {"x", "y", nullptr};
  EXPECT_EQ(offramp_model_session(model, wrong.data(), &session), OFFRAMP_INPUT_ERROR);
  EXPECT_THAT(offramp_last_error(), ::testing::HasSubstr("unknown output 'y'"));
  ASSERT_EQ(offramp_model_session(model, nullptr, &session), OFFRAMP_OK);
  offramp_model_free(model);

  const auto mean = [](offramp_session* of, float x) {
    const std::array<std::int64_t, 4> shape = {1, 1, 1, 1};
    const offramp_tensor input = {"x", OFFRAMP_FLOAT32, 4, shape.data(), &x};
    offramp_results* results = nullptr;
    EXPECT_EQ(offramp_session_run(of, &input, 1, 0, &results), OFFRAMP_OK);
    const float found = *static_cast<const float*>(offramp_results_tensors(results, nullptr)->data);
    offramp_results_free(results);
    return found;
  };
  EXPECT_FLOAT_EQ(mean(session, 2), 2);
  EXPECT_FLOAT_EQ(mean(session, 4), 3);
  offramp_session* twin = nullptr;
  ASSERT_EQ(offramp_session_copy(session, &twin), OFFRAMP_OK);
  EXPECT_EQ(offramp_session_rewind(twin, 1), OFFRAMP_OK);
  EXPECT_FLOAT_EQ(mean(twin, 10), 6);

  offramp_results* state = nullptr;
  std::size_t count = 0;
  ASSERT_EQ(offramp_session_get_state(twin, &state), OFFRAMP_OK);
  EXPECT_EQ(offramp_session_reset(session), OFFRAMP_OK);
  EXPECT_EQ(offramp_session_length(session), 0);
  const offramp_tensor* tensors = offramp_results_tensors(state, &count);
  EXPECT_EQ(offramp_session_set_state(session, tensors, count), OFFRAMP_OK);
  EXPECT_FLOAT_EQ(mean(session, 0), 4);
  offramp_results_free(state);
  offramp_session_free(twin);
  offramp_session_free(session);
}

}  // namespace
}  // namespace offramp::testing
