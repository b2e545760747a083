// The tuner that all GPU back ends share, on a compiler whose routes say how they behave.

#include "toolkits/gpu/host/tuner.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace offramp::testing {
namespace {

/// The code of a route.
struct Behaviour {
  /// What each of its algorithms takes. A negative number fails to run.
  std::vector<double> seconds;
  bool compiles = true;
};

using Effort = gpu::Tuner::Effort;

struct TimedStep final : gpu::CompiledStep {
  double seconds = 0;
};

class PretendQueue final : public gpu::Queue {
 public:
  explicit PretendQueue(int& races) : races_(&races) {}

  void upload(const std::byte* from, device::Region to, std::size_t bytes) override {
    host_.upload(from, to, bytes);
  }
  void download(device::Region from, std::byte* to, std::size_t bytes) override {
    host_.download(from, to, bytes);
  }
  void copy(device::Region from, device::Region to, std::size_t bytes) override {
    host_.copy(from, to, bytes);
  }
  Event record() override { return 0; }
  void wait(Event /*event*/) override {}
  void launch(const gpu::Batch& /*batch*/, std::unique_ptr<gpu::Recording>& /*kept*/) override {}
  std::uint64_t identify(const Buffer& /*buffer*/) const override { return 0; }

  std::vector<double> time(const gpu::Batch& batch) override {
    const device::Region input = batch.arguments->inputs.front();
    EXPECT_EQ(std::count(input.address(), input.address() + input.buffer->size(), std::byte{0x2b}),
              input.buffer->size());
    ++*races_;
    std::vector<double> seconds(batch.steps.size());
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      seconds[i] = batch.step<TimedStep>(i).seconds;
      if (seconds[i] < 0) {
        throw DeviceError("it failed to run");
      }
    }
    return seconds;
  }

 private:
  device::BlockingStream host_;
  int* races_;
};

class Tuning : public ::testing::Test, public gpu::StepCompiler {
 protected:
  void SetUp() override {
    std::filesystem::remove_all(folder_);
    setenv("OFFRAMP_CACHE_DIR", folder_.c_str(), 1);
  }
  void TearDown() override {
    setenv("OFFRAMP_CACHE_DIR", "", 1);
    std::filesystem::remove_all(folder_);
  }

  std::vector<gpu::CompiledSteps> build(std::span<Request> requests) const override {
    std::vector<gpu::CompiledSteps> built;
    for (const Request& request : requests) {
      const auto [seconds, compiles] = std::any_cast<Behaviour>(request.code);
      if (!compiles && request.is_hurried) {
        built.emplace_back();
        continue;
      }
      if (!compiles) {
        throw device::CompileError("it failed to compile");
      }
      built.emplace_back();
      for (std::size_t i = 0; i < std::min(seconds.size(), request.algorithms); ++i) {
        const auto step = std::make_shared<TimedStep>();
        step->seconds = seconds[i];
        built.back().push_back(step);
      }
    }
    return built;
  }
  std::string signature(const gpu::Route& /*route*/) const override { return "same"; }
  std::unique_ptr<gpu::Queue> create_queue() const override {
    return std::make_unique<PretendQueue>(races_);
  }

  /// What each of two equal steps takes as a new tuner compiles them.
  double choose(const std::vector<Behaviour>& routes, Effort effort = Effort::Timed) {
    gpu::Plan plan;
    plan.places.input_bytes = {(std::size_t{1} << 20) + 64};
    gpu::Step& step = plan.steps.emplace_back(gpu::Step{"step", {}, {}});
    for (const Behaviour& behaviour : routes) {
      step.routes.push_back({"route", [=] { return behaviour; }});
    }
    plan.steps.emplace_back(step);
    ThreadPool pool(2);
    const auto chosen = gpu::Tuner(*this, host_memory(), pool, machine_).choose(plan, effort);
    EXPECT_EQ(chosen.at(0)->info.kernel, "step (route)");
    return static_cast<const TimedStep&>(*chosen.at(1)).seconds;
  }

  std::string folder_ =
      ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name();
  std::string machine_ = "one";
  mutable int races_ = 0;
};

TEST_F(Tuning, TakesTheFastestAlgorithmAndRecallsIt) {
  const std::vector<Behaviour> routes = {{{5}}, {{4, 2, 3}}};
  EXPECT_EQ(choose(routes, Effort::Estimated), 5);
  EXPECT_EQ(races_, 0);
  EXPECT_EQ(choose(routes), 2);
  EXPECT_EQ(std::exchange(races_, 0), 2) << "one round to warm up, and one for both steps";
  EXPECT_EQ(choose(routes), 2);
  EXPECT_EQ(races_, 0);
  machine_ = "another";
  EXPECT_EQ(choose(routes, Effort::Estimated), 5);
}

TEST_F(Tuning, PassesOverCandidatesThatFailToCompileOrToRun) {
  EXPECT_EQ(choose({{{1}, false}, {{-1}}, {{7}}, {{6}}}), 6);
}

TEST_F(Tuning, TakesTheNextRouteIfALibraryOffersNothing) {
  EXPECT_EQ(choose({{{}}, {{3}}}, Effort::Estimated), 3);
  EXPECT_THROW(choose({{{}}, {{}}}, Effort::Estimated), device::CompileError);
}

TEST_F(Tuning, TakesTheFirstRouteThatIsReadyWhenHurried) {
  EXPECT_EQ(choose({{{1}, false}, {{7}}, {{2}}}, Effort::Hurried), 7);
  EXPECT_EQ(races_, 0);
}

TEST_F(Tuning, RemembersNothingIfEveryCandidateFails) {
  EXPECT_THROW(choose({{{-1}}, {{-1}}}), DeviceError);
  EXPECT_EQ(choose({{{2}}, {{1}}}), 1);
}

}  // namespace
}  // namespace offramp::testing
