#include "ir/ops/failure.hpp"

#include "offramp/error.hpp"

namespace offramp::ir {

void Failure::evaluate(Evaluation& /*evaluation*/) const {
  throw InputError(message);
}

}  // namespace offramp::ir
