#include "ir/ops/failure.hpp"

#include "ir/fields.hpp"
#include "offramp/error.hpp"

namespace offramp::ir {

void Failure::fields(Fields& fields) const {
  fields("message", message);
}

void Failure::evaluate(Evaluation& /*evaluation*/) const {
  throw InputError(message);
}

}  // namespace offramp::ir
