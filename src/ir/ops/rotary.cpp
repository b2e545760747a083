#include "ir/ops/rotary.hpp"

#include "ir/ops/support.hpp"
#include "ir/wire.hpp"

namespace offramp::ir {

Types Rotary::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_float(x, "the input");
  require_rank(x, 4, "the input");
  for (const int i : {1, 2}) {
    const Type& angles = inference.input(i);
    require_float(angles, "the cosines and sines");
    require_rank(angles, 3, "the cosines and sines");
    inference.require_broadcasts_to(angles.shape,
                                    {x.shape[0], x.shape[2], inference.input(1).shape[2]},
                                    "the cosines and sines");
  }
  inference.require_at_least(x.shape[3], 2 * inference.input(1).shape[2], "the size of a head");
  return {x};
}

ValueIds Rotary::expand(Builder& builder, const ValueIds& inputs) const {
  const Wire x(builder, inputs[0]);
  const Dim pairs = builder.shape(inputs[1])[2];
  const Wire turning = x.narrow(3, 0, 2 * pairs).widened();
  const Wire cos = Wire(builder, inputs[1]).cast(turning.dtype()).unsqueeze(1);
  const Wire sin = Wire(builder, inputs[2]).cast(turning.dtype()).unsqueeze(1);
  const Wire a = turning.stride(3, 0, interleaved ? 2 : 1, pairs);
  const Wire b = turning.stride(3, interleaved ? 1 : pairs, interleaved ? 2 : 1, pairs);
  const Wire first = (a * cos) - (b * sin);
  const Wire second = (a * sin) + (b * cos);
  const Wire turned = interleaved ? concat({first.unsqueeze(4), second.unsqueeze(4)}, 4)
                                  : concat({first, second}, 3);
  const Wire whole = turned.reshape(turning.shape()).cast(x.dtype());
  const Dim rest = x.size(3) - (2 * pairs);
  return {(rest == 0 ? whole : concat({whole, x.narrow(3, 2 * pairs, rest)}, 3)).id()};
}

}  // namespace offramp::ir
