#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "api/environment.hpp"
#include "gpu_toolkit/suite/suite.hpp"
#include "harness/compare.hpp"
#include "harness/layers.hpp"
#include "ir/ops/softmax.hpp"

namespace {
/// While this is true, the driver takes no program that asks for float64.
bool lacks_float64 = false;
int programs_seen = 0;

// Halide's runtime takes the process's own OpenCL functions, if it has any.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
void* const opencl = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_GLOBAL);
}  // namespace

/// This stands in front of the loader's.
extern "C" [[gnu::visibility("default")]] void* clCreateProgramWithSource(
    void* context, std::uint32_t count, const char** texts, const std::size_t* lengths,
    std::int32_t* status) {
  ++programs_seen;
  const std::string_view text = texts[0];
  if (lacks_float64 &&
      (text.find("cl_khr_fp64") != text.npos || text.find("double") != text.npos)) {
    constexpr std::int32_t invalid_value = -30;
    *status = invalid_value;
    return nullptr;
  }
  return reinterpret_cast<decltype(&clCreateProgramWithSource)>(
      dlsym(opencl, "clCreateProgramWithSource"))(context, count, texts, lengths, status);
}

namespace offramp::testing {
namespace {

/// An OpenCL driver builds each pipeline as a program of its own, which takes PoCL seconds.
Cases gpu_cases() {
  Cases cases = all_cases();
  std::erase_if(cases, [](const Case& it) {
    return std::getenv("OFFRAMP_SLOW_TESTS") == nullptr && it.name != "residual_block" &&
           it.name != "norm_whose_residual_is_read_again";
  });
  return cases;
}

OFFRAMP_DIFFERENTIAL_SUITE(Halide, targets_of("halide", {Precision::Fp32}), all_cases());
OFFRAMP_DIFFERENTIAL_SUITE(HalideEdges, targets_of("halide", {Precision::Fp32}),
                           scalar_edge_cases());
OFFRAMP_DIFFERENTIAL_SUITE(HalideExtremes, targets_of("halide", {Precision::Fp32}),
                           extreme_value_cases());
OFFRAMP_DIFFERENTIAL_SUITE(HalideGpu, targets_of("halide:opencl", {Precision::Fp32}), gpu_cases());
INSTANTIATE_TEST_SUITE_P(Halide, GeneratedKernels, ::testing::Values("halide", "halide:opencl"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ShaderKernels);

TEST(HalideGpuWithoutFloat64, RunsAllButFloat64) {
  const Options options{.devices = {"halide:opencl"}, .fallback = Fallback::Forbid};
  need_device(options);
  if (IsSkipped() || HasFailure()) {
    return;
  }
  // No other test has these sizes, so their programs are built here.
  const auto graph_of = [](DType dtype) {
    TestGraph g;
    const ir::ValueId x = g.input({3, 59}, dtype);
    g.output(
        g.add(ir::Binary{ir::BinaryKind::Mul}, {g.add(ir::Softmax{1}, {x}), g.scalar(0.1, dtype)}));
    return g;
  };
  lacks_float64 = true;
  programs_seen = 0;
  EXPECT_NO_THROW(expect_device_matches_reference(graph_of(DType::Float32), options));
  EXPECT_GT(programs_seen, 0);
  EXPECT_THROW(expect_device_matches_reference(graph_of(DType::Float64), options), Error);
  lacks_float64 = false;
}

class HalideSchedules : public ::testing::Test {
 protected:
  void TearDown() override { std::remove(path_.c_str()); }

  Options with_file(const std::string& text) const {
    std::ofstream(path_) << text;
    return with("halide.schedule", path_);
  }

  static Options with(const std::string& key, const std::string& value) {
    return {.devices = {"halide"},
            .fallback = Fallback::Forbid,
            .threads = 2,
            .options = {{key, value}}};
  }

  /// Checks a convolution, the node "n0", and returns the name of its pipeline.
  static std::string run_convolution(const Options& options) {
    TestGraph g;
    g.output(conv(g, g.input({1, 16, 20, 21}), 32, square(3)));
    const auto device = make_environment(options)->devices.front();
    const auto executable = device->compile(g.graph());
    const auto kernel = executable->specialise({});
    expect_matches_reference(*load_on(g, device), g, tolerance_of(Precision::Fp32));
    return kernel->steps().front().kernel;
  }

  std::string path_ = ::testing::TempDir() + "offramp-schedule-" + std::to_string(getpid());
};

TEST_F(HalideSchedules, ComeFromAFile) {
  EXPECT_EQ(run_convolution(with_file("# mine\n\nother: tile=2\nn0: lanes=12 tile=5 parallel=3\n")),
            "conv 3x3 (lanes=12 tile=5 unroll=0 parallel=3)");
}

TEST_F(HalideSchedules, AreReadAsEditorsSaveThem) {
  for (const char* text : {"\xEF\xBB\xBFn0: lanes=12 tile=5 parallel=3\r\nother: tile=2\r\n",
                           "\xEF\xBB\xBF# mine\rn0: lanes=12 tile=5 parallel=3\rother: tile=2\r",
                           "n0: lanes=12 tile=5 parallel=3  # was: tile=2\nnode #2: tile=2#\n",
                           "\tn0 :\tlanes=12 tile=5 parallel=3 "}) {
    EXPECT_EQ(run_convolution(with_file(text)), "conv 3x3 (lanes=12 tile=5 unroll=0 parallel=3)");
  }
}

TEST_F(HalideSchedules, ComeFromAnAutoscheduler) {
  EXPECT_EQ(run_convolution(with("halide.autoscheduler", "Mullapudi2016")),
            "conv 3x3 (autoscheduler=Mullapudi2016)");
  if (std::getenv("OFFRAMP_SLOW_TESTS") != nullptr) {
    EXPECT_EQ(run_convolution(with("halide.autoscheduler", "Adams2019")),
              "conv 3x3 (autoscheduler=Adams2019)");
  }
  EXPECT_EQ(run_convolution(with_file("n0: autoscheduler=Li2018")),
            "conv 3x3 (autoscheduler=Li2018)");
}

TEST_F(HalideSchedules, ThatMakeNoSenseAreNamed) {
  const auto error_of = [](const Options& options) {
    return message_of<InputError>([&] { make_environment(options); });
  };
  EXPECT_EQ(error_of(with_file("\nn0: tile=0")),
            path_ + ", line 2: expected tile from 1 to 32, found '0'");
  EXPECT_EQ(error_of(with_file("\r\n\r\nn0: tile=0\r\n")),
            path_ + ", line 3: expected tile from 1 to 32, found '0'");
  const std::string utf16 = {'\xFF', '\xFE', 'n', 0, '0', 0, ':', 0};
  EXPECT_TRUE(error_of(with_file(utf16)).ends_with("save the file as UTF-8"));
  EXPECT_TRUE(error_of(with_file("n0: speed=9")).ends_with("or autoscheduler, found 'speed'"));
  EXPECT_TRUE(error_of(with_file("n0")).ends_with("expected 'NODE: KEY=VALUE ...', found 'n0'"));
  EXPECT_EQ(error_of(with("halide.schedule", path_ + ".none")),
            "the option halide.schedule: cannot read " + path_ + ".none");
  EXPECT_TRUE(error_of(with("halide.autoscheduler", "Best")).ends_with("found 'Best'"));
}

}  // namespace
}  // namespace offramp::testing
