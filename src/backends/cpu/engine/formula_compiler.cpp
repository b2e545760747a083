#include <algorithm>

#include "backends/cpu/engine/formula.hpp"
#include "backends/cpu/engine/library_maps.hpp"
#include "backends/cpu/engine/wide_scalars.hpp"
#include "ir/ops/activation.hpp"

namespace offramp::cpu {
namespace {

using Ref = ir::ScalarExpr::Ref;
using ExprStep = ir::ScalarExpr::Step;
using Kind = ExprStep::Kind;

/// Whether the tree under `at` is the tree under `wanted`, with step `argument` for its input.
/// Sets `argument` if it is negative.
bool matches(const ir::ScalarExpr& pattern, Ref wanted, const ir::ScalarExpr& expr, Ref at,
             Ref& argument) {
  const ExprStep& a = pattern.steps()[wanted];
  const ExprStep& b = expr.steps()[at];
  if (a.kind == Kind::Input) {
    argument = argument < 0 ? at : argument;
    return argument == at;
  }
  if (a.kind != b.kind || a.dtype != b.dtype || a.unary != b.unary || a.binary != b.binary ||
      static_cast<float>(a.constant) != static_cast<float>(b.constant)) {
    return false;
  }
  const auto operands_match = [&](const std::array<Ref, 3>& operands) {
    Ref found = argument;
    for (int i = 0; i < 3 && a.operands[i] >= 0; ++i) {
      if (!matches(pattern, a.operands[i], expr, operands[i], found)) {
        return false;
      }
    }
    argument = found;
    return true;
  };
  return operands_match(b.operands) || (a.kind == Kind::Binary && ir::is_commutative(a.binary) &&
                                        operands_match({b.operands[1], b.operands[0], -1}));
}

struct Pattern {
  ir::ScalarExpr expr;
  MapKind kernel;
};

const std::vector<Pattern>& activation_patterns() {
  const auto of = [](ir::ActivationKind kind) { return ir::Activation{kind}.expr(DType::Float32); };
  static const std::vector<Pattern> patterns{
      {of(ir::ActivationKind::Silu), MapKind::Silu},
      {of(ir::ActivationKind::Gelu), MapKind::Gelu},
      {of(ir::ActivationKind::GeluTanh), MapKind::GeluTanh},
      {of(ir::ActivationKind::HardSwish), MapKind::HardSwish},
      {of(ir::ActivationKind::Mish), MapKind::Mish},
  };
  return patterns;
}

std::optional<MapKind> kernel_for(ir::UnaryKind kind) {
  using enum ir::UnaryKind;
  switch (kind) {
    case Abs: return MapKind::Abs;
    case Neg: return MapKind::Neg;
    case Sign: return MapKind::Sign;
    case Floor: return MapKind::Floor;
    case Ceil: return MapKind::Ceil;
    case Round: return MapKind::Round;
    case Sqrt: return MapKind::Sqrt;
    case Reciprocal: return MapKind::Reciprocal;
    case Exp: return MapKind::Exp;
    case Log: return MapKind::Log;
    case Softplus: return MapKind::Softplus;
    case Sin: return MapKind::Sin;
    case Cos: return MapKind::Cos;
    case Erf: return MapKind::Erf;
    case Sigmoid: return MapKind::Sigmoid;
    case Tanh: return MapKind::Tanh;
    case Not: return MapKind::IsZero;
    case IsNan: return MapKind::IsNan;
    default: return std::nullopt;
  }
}

std::optional<MapKind> kernel_for(ir::BinaryKind kind) {
  using enum ir::BinaryKind;
  switch (kind) {
    case Add: return MapKind::Add;
    case Sub: return MapKind::Sub;
    case Mul:
    case And: return MapKind::Mul;
    case Div: return MapKind::Div;
    case Min: return MapKind::Min;
    case Max:
    case Or: return MapKind::Max;
    case PRelu: return MapKind::PRelu;
    case Equal: return MapKind::Equal;
    case Less: return MapKind::Less;
    case LessEqual: return MapKind::LessEqual;
    default: return std::nullopt;
  }
}

/// Whether a last-place change in the step's operand can change its result by much.
bool is_discontinuous(const ExprStep& step) {
  using enum ir::UnaryKind;
  const bool rounds = step.unary == Floor || step.unary == Ceil || step.unary == Round;
  return step.dtype == DType::Bool || (step.kind == Kind::Unary && rounds);
}

}  // namespace

/// Chooses kernels from the result backwards, then assigns slots forwards.
class FormulaCompiler {
 public:
  FormulaCompiler(const ir::ScalarExpr& expr, const Kernels& kernels, Ref first_input)
      : expr_(expr),
        kernels_(kernels),
        first_input_(first_input),
        choices_(expr.steps().size()),
        may_contract_(std::ranges::none_of(expr.steps(), is_discontinuous)) {}

  std::optional<Formula> compile() {
    formula_.conversions_ = &kernels_.conversions;
    formula_.gives_float16_ = rounds_to_float16(step(expr_.result()));
    if ((expr_.dtype() != DType::Float32 && !formula_.gives_float16_) || !choose_all()) {
      return std::nullopt;
    }
    for (Ref at = 0; at <= expr_.result(); ++at) {
      if (choices_[at].function != nullptr) {
        emit(at);
      }
    }
    if (const Choice& result = choices_.back(); result.function == nullptr) {
      formula_.instructions_.push_back({kernels_.map(MapKind::Copy), {result.value}, 0});
      formula_.only_converts_ =
          result.value.kind == Operand::Kind::Input && result.value.index == 0;
    }
    if (formula_.slot_count_ * max_lanes > Formula::stack_floats) {
      return std::nullopt;
    }
    return std::move(formula_);
  }

 private:
  using Operand = Formula::Operand;

  /// How one step is computed: by a function of other steps, or as a `value` that is just there.
  struct Choice {
    MapFunction function = nullptr;
    std::array<Ref, 3> operands = {-1, -1, -1};
    Operand value = {};
    Ref last_use = -1;
  };

  const ExprStep& step(Ref at) const { return expr_.steps()[at]; }

  bool rounds_to_float16(const ExprStep& here) const {
    return here.kind == Kind::Cast && here.dtype == DType::Float16 &&
           step(here.operands[0]).dtype == DType::Float32 &&
           kernels_.conversions.round_to_float16 != nullptr;
  }

  bool choose_all() {
    for (Ref at = expr_.result(); at >= 0; --at) {
      const Ref last_use = choices_[at].last_use;
      if (last_use < 0 && at != expr_.result()) {
        continue;
      }
      Choice& choice = choices_[at] = choose(at);
      choice.last_use = last_use;
      if (choice.function == nullptr && choice.value.kind == Operand::Kind::None) {
        return false;
      }
      for (const Ref operand : choice.operands) {
        if (operand >= 0) {
          choices_[operand].last_use = std::max(choices_[operand].last_use, at);
        }
      }
    }
    return true;
  }

  Choice choose(Ref at) {
    const ExprStep& here = step(at);
    if (rounds_to_float16(here)) {
      return {kernels_.conversions.round_to_float16, here.operands};
    }
    if (here.dtype != DType::Float32 && here.dtype != DType::Bool) {
      return {};
    }
    if (at == first_input_ || here.kind == Kind::Input) {
      return {.value = {Operand::Kind::Input, at == first_input_ ? 0 : here.input}};
    }
    for (const Pattern& pattern : activation_patterns()) {
      Ref argument = -1;
      if (matches(pattern.expr, pattern.expr.result(), expr_, at, argument) &&
          argument >= first_input_) {
        return {kernels_.map(pattern.kernel), {argument, -1, -1}};
      }
    }
    switch (here.kind) {
      case Kind::Constant: return constant(here.constant);
      case Kind::Cast: return cast(here);
      case Kind::Select: return {kernels_.map(MapKind::Select), here.operands};
      case Kind::Unary: return {function_for(here.unary), here.operands};
      default: return binary(here);
    }
  }

  template <class OpKind>
  MapFunction function_for(OpKind kind) const {
    const std::optional<MapKind> kernel = kernel_for(kind);
    return kernel ? kernels_.map(*kernel) : library_map(kind);
  }

  Choice constant(double value) {
    formula_.constants_.emplace_back().fill(static_cast<float>(value));
    return {.value = {Operand::Kind::Constant, static_cast<int>(formula_.constants_.size()) - 1}};
  }

  Choice cast(const ExprStep& here) const {
    const ExprStep& from = step(here.operands[0]);
    if (here.dtype == DType::Bool) {
      return {kernels_.map(MapKind::IsNonZero), here.operands};
    }
    if (from.kind == Kind::Input && can_widen(from.dtype)) {
      return {.value = {Operand::Kind::Input, from.input}};
    }
    return {kernels_.map(MapKind::Copy), here.operands};
  }

  Choice binary(const ExprStep& here) const {
    const auto [a, b, unused] = here.operands;
    if (here.binary == ir::BinaryKind::Pow && step(b).kind == Kind::Constant &&
        step(b).constant == 2) {
      return {kernels_.map(MapKind::Mul), {a, a, -1}};
    }
    if (here.binary == ir::BinaryKind::Add && may_contract_) {
      for (const auto& [product, addend] : {std::pair(a, b), std::pair(b, a)}) {
        if (is_plain_product(product)) {
          const auto& factors = step(product).operands;
          return {kernels_.map(MapKind::MulAdd), {factors[0], factors[1], addend}};
        }
      }
    }
    return {function_for(here.binary), here.operands};
  }

  /// Whether `at` is a multiplication that does not end one of the activations.
  bool is_plain_product(Ref at) const {
    const auto ends = [&](const Pattern& pattern) {
      Ref argument = -1;
      return matches(pattern.expr, pattern.expr.result(), expr_, at, argument);
    };
    return step(at).kind == Kind::Binary && step(at).binary == ir::BinaryKind::Mul &&
           std::ranges::none_of(activation_patterns(), ends);
  }

  void emit(Ref at) {
    Choice& choice = choices_[at];
    Formula::Instruction instruction{choice.function, {}, 0};
    for (int i = 0; i < 3 && choice.operands[i] >= 0; ++i) {
      Choice& operand = choices_[choice.operands[i]];
      instruction.operands[i] = operand.value;
      if (operand.value.kind == Operand::Kind::Slot && operand.last_use == at) {
        operand.last_use = -1;
        free_slots_.push_back(operand.value.index);
      }
    }
    if (free_slots_.empty()) {
      free_slots_.push_back(formula_.slot_count_++);
    }
    instruction.slot = free_slots_.back();
    free_slots_.pop_back();
    choice.value = {Operand::Kind::Slot, instruction.slot};
    formula_.instructions_.push_back(instruction);
  }

  const ir::ScalarExpr& expr_;
  const Kernels& kernels_;
  Ref first_input_;
  std::vector<Choice> choices_;
  bool may_contract_;
  std::vector<int> free_slots_;
  Formula formula_;
};

std::optional<Formula> Formula::compile(const ir::ScalarExpr& expr, const Kernels& kernels,
                                        ir::ScalarExpr::Ref first_input) {
  return FormulaCompiler(expr, kernels, first_input).compile();
}

}  // namespace offramp::cpu
