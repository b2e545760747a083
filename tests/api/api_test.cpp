#include <gmock/gmock.h>
#include <offramp/c_api.h>
#include <pthread.h>

#include <array>
#include <latch>
#include <thread>

#include "api/models.hpp"

namespace offramp::testing {
namespace {

Model load_relu(const Options& options = {.devices = {"cpu"}}) {
  return load(relu_graph(), options);
}

Floats y_of(const NamedValues& outputs) {
  return floats_of(outputs.at("y"));
}

TEST(Api, AMissingNameListsThoseThatAreThere) {
  const std::string name(40, 'x');  // Too long to lie inside its string.
  const NamedValues values = {{name, Tensor::of<float>({1}, {1})}};
  try {
    values.at("y");
    FAIL();
  } catch (const InputError& error) {
    EXPECT_EQ(error.what(), "expected one of the names [" + name + "], found 'y'");
  }
}

TEST(Api, DescribesAndRunsAModel) {
  const Model model = load_relu();
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].shape, std::vector<Dimension>{"n"});
  EXPECT_EQ(model.outputs()[0].dtype, DType::Float32);
  EXPECT_EQ(y_of(model.run({{"x", Tensor::of<float>({2}, {-1, 2})}})), (Floats{0, 2}));
  EXPECT_EQ(model.explain().partitions.at(0).device, "cpu");
}

TEST(Api, ReadsTheCallersMemoryThroughStrides) {
  const Floats memory = {1, 9, -2, 9, 3};
  const Tensor x = Tensor::borrow(DType::Float32, {3}, &memory.back(), {-2});
  EXPECT_EQ(y_of(load_relu().run({{"x", x}})), (Floats{3, 0, 1}));
}

TEST(Api, ErrorsKeepTheirTypesAcrossTheLibraryBoundary) {
  EXPECT_THROW(load("no such file.onnx"), ModelError);
  EXPECT_THROW(load_relu({.devices = {"abacus"}}), DeviceError);
  EXPECT_THROW(load_relu().run({{"x", Tensor::of<float>({1}, {1})}}, {[] { return true; }}),
               CancelledError);
}

TEST(Api, WhatACustomOpThrowsReachesTheCaller) {
  struct Mine {};
  const CustomOp op{"Relu", [](const auto& types, const Attributes&) { return types; },
                    [](const auto&, const Attributes&) -> std::vector<Tensor> { throw Mine(); }};
  const Model model = load_relu({.custom_ops = {op}});
  EXPECT_THROW(model.submit({{"x", Tensor::of<float>({1}, {1})}}).get(), Mine);
}

TEST(Api, TheToolsTakeAGraph) {
  const NamedValues inputs = {{"x", Tensor::of<float>({2}, {-1, 2})}};
  EXPECT_EQ(inspect(relu_graph(), {.shapes = {{"x", {8}}}}).peak_activation_bytes, 64);
  EXPECT_EQ(load_relu().profile(inputs, 1).steps.at(0).bytes, 16);
  const Verification result =
      verify(relu_graph(), inputs, {.devices = {"test"}, .options = {{"test.miscompute", "y"}}});
  ASSERT_TRUE(result.fault);
  EXPECT_EQ(result.fault->node.op, "Relu");
  EXPECT_EQ(y_of(load(result.fault->reproducer).run(result.fault->reproducer_inputs)),
            (Floats{0, 2}));
}

TEST(Requests, FinishEvenIfTheModelGoesFirst) {
  std::vector<std::future<NamedValues>> futures;
  {
    const Model model = load_relu();
    for (int i = 0; i < 1000; ++i) {
      futures.push_back(model.submit({{"x", Tensor::of<double>({1}, {1.0 * i})}}));
    }
    futures.push_back(model.submit({}));
  }
  for (int i = 0; i < 1000; ++i) {
    ASSERT_EQ(y_of(futures[i].get()).at(0), i);
  }
  EXPECT_THROW(futures.back().get(), InputError);
}

TEST(Requests, FailAtOnceIfNoThreadCanStart) {
  const Model model = load_relu();
  const NamedValues inputs = {{"x", Tensor::of<float>({1}, {1})}};
  pthread_attr_t usual;
  pthread_attr_t vast;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&vast);
  pthread_attr_setstacksize(&vast, std::size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&vast), 0);
  for (int i = 0; i < 300; ++i) {
    EXPECT_THROW(model.submit(inputs).get(), DeviceError);
  }
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&vast);
  EXPECT_EQ(y_of(model.submit(inputs).get()), Floats{1});
}

TEST(Requests, MayHoldTheLastCopyOfTheirModel) {
  const auto dropped = std::make_shared<std::latch>(1);
  auto gone = std::make_shared<std::promise<void>>();
  std::future<void> is_gone = gone->get_future();
  {
    const std::shared_ptr<Model> model(new Model(load_relu()), [gone](Model* last) {
      delete last;
      gone->set_value();
    });
    model->submit({{"x", Tensor::of<float>({1}, {1})}}, {[model, dropped] {
                    dropped->wait();
                    return false;
                  }});
  }
  dropped->count_down();
  EXPECT_EQ(is_gone.wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

/// y = scale * sum(Relu(x * w)) over rows, with a node in the middle that a device may refuse.
Graph layered_graph() {
  Graph graph;
  graph.add_input("x", DType::Float32, {"n", 64});
  graph.add_constant("w", Tensor::of<float>({64, 64}, Floats(64 * 64, 1)));
  graph.add_constant("scale", Tensor::of<float>({}, {1}));
  graph.add_node("MatMul", {"x", "w"}, {"product"});
  graph.add_node("Relu", {"product"}, {"positive"});
  graph.add_node("ReduceMax", {"positive"}, {"most"});
  graph.add_output(graph.add_node("Mul", {"most", "scale"}, {"y"}));
  return graph;
}

class Threads : public ::testing::TestWithParam<Options> {};

TEST_P(Threads, EightShareAModelWhileShapesAndWeightsChange) {
  Model model = load(layered_graph(), GetParam());
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&model, thread] {
      for (int round = 0; round < 24; ++round) {
        const int rows = 1 + (((thread * 24) + round) % 80);
        const NamedValues inputs = {{"x", Tensor::of<float>({rows, 64}, Floats(rows * 64, rows))}};
        const float y = y_of(round % 2 == 0 ? model.run(inputs) : model.submit(inputs).get()).at(0);
        EXPECT_EQ(std::abs(y), 64 * rows);
        if (round == 3 * thread) {
          model.set_weights({{"scale", Tensor::of<float>({}, {thread % 2 == 0 ? -1.0F : 1.0F})}});
          model.release_memory();
          EXPECT_FALSE(model.explain().partitions.empty());
          EXPECT_FALSE(model.profile(inputs, 1).steps.empty());
        }
      }
    });
  }
}

std::vector<Options> ways_to_load() {
  return {{.devices = {"cpu"}, .threads = 3},
          {.devices = {"test"},
           .fallback = Fallback::Allow,
           .options = {{"test.refuse", "Relu"}, {"test.fail_specialise", "ReduceMax"}}},
          {.devices = {"test"}, .limits = {.max_memory = 150'000}}};
}

INSTANTIATE_TEST_SUITE_P(Devices, Threads, ::testing::ValuesIn(ways_to_load()));

TEST(CApi, RefusesWhatIsMissingAndSaysWhy) {
  const std::string path = ::testing::TempDir() + "c_api_relu.onnx";
  relu_graph().save(path);
  offramp_model* model = nullptr;
  EXPECT_EQ(offramp_load("absent.onnx", nullptr, &model), OFFRAMP_MODEL_ERROR);
  EXPECT_THAT(offramp_last_error(), ::testing::HasSubstr("absent.onnx"));
  const std::array<const char*, 3> many = {"threads", "many", nullptr};
  EXPECT_EQ(offramp_load(path.c_str(), many.data(), &model), OFFRAMP_INPUT_ERROR);
  const std::array<const char*, 3> abacus = {"devices", "abacus,cpu", nullptr};
  EXPECT_EQ(offramp_load(path.c_str(), abacus.data(), &model), OFFRAMP_DEVICE_ERROR);
  ASSERT_EQ(offramp_load(path.c_str(), nullptr, &model), OFFRAMP_OK);
  std::filesystem::remove(path);

  offramp_tensor input = *offramp_model_inputs(model, nullptr);
  EXPECT_EQ(input.shape[0], -1);
  offramp_results* results = nullptr;
  EXPECT_EQ(offramp_run(model, &input, 1, &results), OFFRAMP_INPUT_ERROR);
  EXPECT_EQ(offramp_run(nullptr, nullptr, 0, &results), OFFRAMP_INPUT_ERROR);
  const std::int64_t size = 2;
  const Floats x = {-1, 2};
  input.shape = &size;
  input.data = x.data();
  ASSERT_EQ(offramp_run(model, &input, 1, &results), OFFRAMP_OK);
  offramp_model_free(model);
  EXPECT_EQ(static_cast<const float*>(offramp_results_tensors(results, nullptr)->data)[1], 2);
  offramp_results_free(results);
}

TEST(CApi, SetsShapesLimitsAndSwitches) {
  const std::string path = ::testing::TempDir() + "c_api_options.onnx";
  relu_graph().save(path);
  offramp_model* model = nullptr;
  const auto load_with = [&](std::vector<const char*> words) {
    words.insert(words.end(), {"devices", "cpu", nullptr});
    offramp_model_free(model);
    return offramp_load(path.c_str(), words.data(), &model);
  };
  const auto error_of = [&](const std::vector<const char*>& words) -> std::string {
    return load_with(words) == OFFRAMP_OK ? "" : offramp_last_error();
  };
  ASSERT_EQ(load_with({"shapes", R"({"x": [5]})", "disable", "fusion", "threads", "1"}),
            OFFRAMP_OK);
  EXPECT_EQ(offramp_model_inputs(model, nullptr)->shape[0], 5);

  using ::testing::HasSubstr;
  EXPECT_THAT(error_of({"shapes", R"({"x": [5000]})", "limits", R"({"max_allocation": 100})"}),
              HasSubstr("max_allocation"));
  EXPECT_THAT(error_of({"limits", R"({"max_memory": -1})"}),
              HasSubstr("max_memory: expected a whole"));
  EXPECT_THAT(error_of({"limits", R"({"memory": 1})"}), HasSubstr("unknown option 'memory'"));
  EXPECT_THAT(error_of({"shapes", R"({"x": [1.5]})"}), HasSubstr("shapes: expected a whole"));
  EXPECT_THAT(error_of({"shapes", "x=5"}), HasSubstr("JSON object, found 'x=5'"));
  EXPECT_THAT(error_of({"keep_on_cpu", "Relu,Gelu"}), HasSubstr("'Gelu'"));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace offramp::testing
