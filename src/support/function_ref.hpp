#pragma once

namespace offramp {

template <class Signature>
class FunctionRef;

/// A borrowed callable. Unlike `std::function`, making one never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : object_(&function), call_([](const void* object, Args... arguments) -> Result {
          return (*static_cast<const Function*>(object))(arguments...);
        }) {}

  Result operator()(Args... arguments) const { return call_(object_, arguments...); }

 private:
  const void* object_;
  Result (*call_)(const void*, Args...);
};

}  // namespace offramp
