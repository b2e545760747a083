#include "backends/halide/codegen/compile.hpp"

#include <mutex>

#include "backends/halide/codegen/algorithm.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "toolkits/gpu/loop_ir/dialect.hpp"

namespace offramp::halide {
namespace {

using Halide::TailStrategy;
using Halide::Target;
using Halide::VarOrRVar;

Target host_target() {
  Target host = Halide::get_host_target();
#ifdef __x86_64__
  // Halide 14 overlooks AVX-512 on some processors.
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd")) {
    host.set_features({Target::AVX512, Target::AVX512_Skylake});
  }
  // It takes any processor with VNNI and BF16, such as Zen 4 and 5, for a Sapphire Rapids, and then
  // emits instructions that only those have. Float32 gains nothing from them.
  host.set_feature(Target::AVX512_SapphireRapids, false);
#endif
  return host;
}

Target target_of(const Machine& machine) {
  static const Target host = host_target();
  return machine.is_gpu ? host.with_feature(Target::OpenCL) : host;
}

/// Applies a Schedule to the stage that stores.
class Scheduler {
 public:
  Scheduler(const Algorithm& algorithm, const Schedule& schedule, const Machine& machine)
      : algorithm_(&algorithm),
        schedule_(schedule),
        machine_(machine),
        scatters_(!algorithm.positions.empty()),
        output_(algorithm.output),
        stage_(scatters_ ? output_.update().allow_race_conditions() : Halide::Stage(output_)),
        steps_(algorithm.extents.begin(), algorithm.extents.end()) {
    scatters_ ? loops_.assign(algorithm.positions.begin(), algorithm.positions.end())
              : loops_.assign(algorithm.vars.begin(), algorithm.vars.end());
    schedule_.lanes = std::min(schedule.lanes, algorithm.extents[0]);
    schedule_.tile = algorithm.stores_row ? 1 : std::min(schedule.tile, algorithm.extents[1]);
  }

  void apply() {
    if (scatters_) {
      // No two positions store to one element, which Halide cannot prove.
      for (Halide::Internal::Dim& loop : output_.function().update(0).schedule().dims()) {
        loop.dim_type = loop.is_rvar() ? Halide::Internal::DimType::PureRVar : loop.dim_type;
      }
    }
    const VarOrRVar lanes = split(0, schedule_.lanes);
    const VarOrRVar tile = split(1, schedule_.tile);
    stage_.reorder(lanes, tile, loops_[0], loops_[1]).unroll(tile);
    vectorize(stage_, lanes);
    // A row is one thread's, which computes its reductions first.
    const std::size_t first = algorithm_->stores_row ? 1 : 0;
    const VarOrRVar body = machine_.is_gpu ? spread_over_gpu(first) : spread_over_cpu(first);
    for (const Algorithm::Reduction& reduction : algorithm_->reductions) {
      place(reduction, Halide::LoopLevel(output_, body));
    }
  }

 private:
  VarOrRVar new_loop() {
    const std::string name = "loop" + std::to_string(loop_count_++);
    return {name, scatters_};
  }

  /// Returns the inner part. A pure stage may compute some results twice.
  VarOrRVar split(std::size_t loop, int factor) {
    const VarOrRVar outer = new_loop();
    VarOrRVar inner = new_loop();
    stage_.split(loops_[loop], outer, inner, factor,
                 scatters_ ? TailStrategy::GuardWithIf : TailStrategy::ShiftInwards);
    loops_[loop] = outer;
    steps_[loop] = divide_up(steps_[loop], factor);
    return inner;
  }

  /// Makes loop `first` the product of itself and all outside it.
  void fuse_from(std::size_t first) {
    for (; loops_.size() > first + 1; loops_.pop_back(), steps_.pop_back()) {
      const std::size_t inner = loops_.size() - 2;
      const VarOrRVar fused = new_loop();
      stage_.fuse(loops_[inner], loops_.back(), fused);
      loops_[inner] = fused;
      steps_[inner] *= steps_.back();
    }
  }

  /// Returns the loop that the reductions go in.
  VarOrRVar spread_over_cpu(std::size_t first) {
    if (schedule_.parallel == 1) {
      return loops_[first];
    }
    // Fused loops cost a division each turn, so only as many are fused as the tasks need.
    std::size_t outer = loops_.size() - 1;
    for (std::int64_t steps = steps_[outer]; outer > first && steps < 2 * schedule_.parallel;) {
      steps *= steps_[--outer];
    }
    fuse_from(outer);
    const VarOrRVar tasks = new_loop();
    const VarOrRVar turns = new_loop();
    stage_
        .split(loops_[outer], tasks, turns,
               static_cast<int>(divide_up(steps_[outer], schedule_.parallel)),
               TailStrategy::GuardWithIf)
        .parallel(tasks);
    return outer == first ? turns : loops_[first];
  }

  VarOrRVar spread_over_gpu(std::size_t first) {
    fuse_from(first);
    VarOrRVar thread = split(first, schedule_.parallel);
    stage_.gpu_blocks(loops_[first]).gpu_threads(thread);
    return thread;
  }

  /// Makes vectors of a loop over the lanes, and unrolls what is left of it.
  void vectorize(Halide::Stage stage, const VarOrRVar& loop) const {
    if (machine_.is_gpu || schedule_.lanes == 1) {
      stage.unroll(loop);
    } else {
      stage.vectorize(loop);
    }
  }

  void place(Algorithm::Reduction reduction, const Halide::LoopLevel& level) const {
    Halide::Func& func = reduction.func;
    func.compute_at(level);
    if (reduction.partial.defined()) {
      const Halide::Var lane = reduction.partial.args().front();
      reduction.partial.compute_at(level).vectorize(lane).update().vectorize(lane);
      return;
    }
    const std::vector<Halide::Var> vars = func.args();
    if (algorithm_->stores_row || vars.empty()) {
      return;
    }
    std::vector<VarOrRVar> order(vars.begin(),
                                 vars.begin() + std::min<std::size_t>(vars.size(), 2));
    order.insert(order.end(), reduction.steps.begin(), reduction.steps.end());
    func.update().reorder(order);
    for (Halide::Stage stage : {Halide::Stage(func), func.update()}) {
      if (!scatters_ || algorithm_->extents[0] % schedule_.lanes == 0) {
        vectorize(stage, vars[0]);
      }
      if (vars.size() > 1 && (!scatters_ || algorithm_->extents[1] % schedule_.tile == 0)) {
        stage.unroll(vars[1]);
      }
    }
    for (const Halide::RVar& tap :
         schedule_.unroll != 0 ? reduction.taps : std::vector<Halide::RVar>()) {
      func.update().unroll(tap);
    }
  }

  const Algorithm* algorithm_;
  Schedule schedule_;
  Machine machine_;
  bool scatters_;
  Halide::Func output_;
  Halide::Stage stage_;
  /// Innermost first, with the turns of each.
  std::vector<VarOrRVar> loops_;
  std::vector<std::int64_t> steps_;
  int loop_count_ = 0;
};

/// The plugins keep state of their own, so they take turns.
void autoschedule(Halide::Pipeline& pipeline, const std::string& name, const Machine& machine) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Halide::load_plugin(
      fmt::format("{}/libautoschedule_{}.so", OFFRAMP_HALIDE_PLUGINS, gpu::lower_case(name)));
  Halide::MachineParams parameters = Halide::MachineParams::generic();
  parameters.parallelism = machine.threads;
  pipeline.auto_schedule(name, target_of(machine), parameters);
}

/// Halide writes objects only to files.
template <class Write>
std::string object_from(const Write& write) {
  try {
    const Halide::Internal::TemporaryFile file("offramp", ".o");
    write(file.pathname());
    const std::vector<char> bytes = Halide::Internal::read_entire_file(file.pathname());
    return {bytes.begin(), bytes.end()};
  } catch (const Halide::Error& error) {
    fail<device::CompileError>("Halide: {}", error.what());
  }
}

}  // namespace

Machine host_machine() {
  const Target host = target_of({});
  const int vector = host.natural_vector_size<float>();
  return {.vector = vector, .registers = host.arch == Target::X86 && vector < 16 ? 16 : 32};
}

std::string compiler_signature(const Machine& machine) {
  return fmt::format("Halide 14 for {}", target_of(machine).to_string());
}

std::string describe(const gpu::Kernel& kernel) {
  std::string key;
  const auto append = [&](const auto&... values) { (append_bytes(key, values), ...); };
  for (const gpu::Expr& it : kernel.exprs()) {
    append(it.kind, it.dtype, it.operands, it.real, it.integer, it.access, it.role, it.unary,
           it.binary, it.reduce, it.fault);
    key += bracketed(it.axes);
  }
  for (const gpu::Access& it : kernel.accesses()) {
    append(it.dtype, it.is_store, it.first, it.end, it.terms.size());
    for (const gpu::Term& term : it.terms) {
      append(term.index, term.stride, term.extent);
    }
  }
  append(kernel.stores().front().value);
  return key;
}

std::string compile_pipeline(const gpu::Kernel& kernel, const Schedule& schedule,
                             const Machine& machine, const std::string& name) {
  return object_from([&](const std::string& path) {
    Algorithm algorithm(kernel, schedule, machine);
    std::vector<Halide::Func> outputs = {algorithm.output};
    if (kernel.checks_data()) {
      outputs.push_back(algorithm.faults);
      for (int i = 0; i < algorithm.faults.num_update_definitions() && machine.is_gpu; ++i) {
        algorithm.faults.update(i).gpu_single_thread();
      }
    }
    // The first stage of each does nothing, but Halide would want host memory for it.
    for (std::size_t i = 0; i < outputs.size() && machine.is_gpu; ++i) {
      outputs[i].gpu_single_thread();
    }
    Halide::Pipeline pipeline(outputs);
    // Autoschedulers cannot see through a scatter.
    if (schedule.autoscheduler.empty() || !algorithm.positions.empty() || kernel.checks_data()) {
      Scheduler(algorithm, schedule, machine).apply();
    } else {
      autoschedule(pipeline, schedule.autoscheduler, machine);
    }
    Target target = target_of(machine);
    target.set_features({Target::NoRuntime, Target::NoBoundsQuery});
    // Asking for it would fail the build on a GPU without float64.
    const auto is_double = [](const gpu::Expr& it) { return it.dtype == DType::Float64; };
    target.set_feature(Target::CLDoubles,
                       machine.is_gpu && std::ranges::any_of(kernel.exprs(), is_double));
    // On a GPU it is the assertions that stop a pipeline when the driver fails.
    target.set_feature(Target::NoAsserts, !machine.is_gpu);
    pipeline.compile_to_module(algorithm.arguments, name, target)
        .compile({{Halide::OutputFileType::object, path}});
  });
}

std::string compile_runtime() {
  return object_from([](const std::string& path) {
    Halide::Module("runtime", target_of({.is_gpu = true}))
        .compile({{Halide::OutputFileType::bitcode, path}});
  });
}

}  // namespace offramp::halide
