#include "ir/op.hpp"

#include "ir/graph.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "tensor/storage.hpp"

namespace offramp::ir {
namespace {

class Printer final : public Fields {
 public:
  std::string result;

  void integer(std::string_view name, std::int64_t value) override { add(name, value); }
  void real(std::string_view name, double value) override { add(name, value); }
  void text(std::string_view name, std::string_view value) override { add(name, value); }
  void dim(std::string_view name, const Dim& value) override { add(name, value); }
  void tensor(std::string_view name, const Tensor& value) override { add(name, Type::of(value)); }
  void graph(std::string_view name, const Graph& value) override {
    add(name, "{\n" + to_string(value) + "}");
  }
  void begin_list(std::string_view name) override { add(name, "["); }
  void end_list() override { result += ']'; }

 private:
  template <class T>
  void add(std::string_view name, const T& value) {
    const bool first = result.empty() || result.back() == '[';
    result += fmt::format("{}{}{}{}", first ? "" : ", ", name, name.empty() ? "" : "=", value);
  }
};

/// Tensors and graphs count by address: comparing their contents would cost more than it finds.
class IdentityWriter final : public Fields {
 public:
  std::string key;

  void integer(std::string_view /*name*/, std::int64_t value) override { add('i', value); }
  void real(std::string_view /*name*/, double value) override { add('r', value); }
  void text(std::string_view /*name*/, std::string_view value) override {
    add('t', value.size());
    key += value;
  }
  void dim(std::string_view /*name*/, const Dim& value) override { add('d', value.hash()); }
  void tensor(std::string_view /*name*/, const Tensor& value) override {
    add('T', Storage::buffer(value).get());
    (*this)("", Storage::offset(value))("", value.dtype())("", value.shape())("", value.strides());
  }
  void graph(std::string_view /*name*/, const Graph& value) override { add('G', &value); }
  void begin_list(std::string_view /*name*/) override { key += '['; }
  void end_list() override { key += ']'; }

 private:
  template <class T>
  void add(char tag, const T& value) {
    key += tag;
    append_bytes(key, value);
  }
};

class SymbolCollector final : public Fields {
 public:
  DimSet symbols;

  void dim(std::string_view /*name*/, const Dim& value) override { symbols.insert_symbols(value); }
  void graph(std::string_view /*name*/, const Graph& value) override {
    for (const Dim& symbol : value.captured_symbols()) {
      symbols.insert(symbol);
    }
  }
};

/// Only for an op that is not const, and that nobody else holds yet.
class Binder final : public Fields {
 public:
  explicit Binder(const Bindings& bindings) : bindings_(&bindings) {}

  void dim(std::string_view /*name*/, const Dim& value) override {
    const_cast<Dim&>(value) = (*bindings_)(value);
  }

 private:
  const Bindings* bindings_;
};

}  // namespace

void Op::fields(Fields& fields) const {
  if (table_->fields != nullptr) {
    table_->fields(op_.get(), fields);
  }
}

void Op::evaluate(Evaluation& evaluation) const {
  if (!can_evaluate()) {
    fail<Error>("internal error: {} has no evaluator", name());
  }
  table_->evaluate(op_.get(), evaluation);
}

ValueIds Op::expand(Builder& builder, const ValueIds& inputs) const {
  if (!can_expand()) {
    fail<Error>("internal error: {} has no expansion", name());
  }
  return table_->expand(op_.get(), builder, inputs);
}

double Op::flops(const Types& inputs, const Types& outputs) const {
  if (table_->flops != nullptr) {
    return table_->flops(op_.get(), inputs, outputs);
  }
  double elements = 0;
  for (const Type& output : outputs) {
    elements += static_cast<double>(product(output.shape).constant().value_or(0));
  }
  return elements;
}

void Op::collect_symbols(Dims& symbols) const {
  SymbolCollector collector;
  for (const Dim& symbol : symbols) {
    collector.symbols.insert(symbol);
  }
  fields(collector);
  symbols = std::move(collector.symbols).take();
}

Op Op::bound(const Bindings& bindings) const {
  Op copy = *this;
  copy.op_ = {table_->copy(op_.get()), table_->destroy};
  Binder binder(bindings);
  copy.fields(binder);
  return copy;
}

std::string Op::identity() const {
  IdentityWriter writer;
  writer.text("", name());
  fields(writer);
  return std::move(writer.key);
}

std::string to_string(const Op& op) {
  Printer printer;
  op.fields(printer);
  return fmt::format("{}({})", op.name(), printer.result);
}

}  // namespace offramp::ir
