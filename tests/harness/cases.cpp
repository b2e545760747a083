#include "harness/cases.hpp"

namespace offramp::testing {

Cases all_cases() {
  Cases all;
  for (const auto family :
       {elementwise_cases, movement_cases, reduction_cases, convolution_cases, matrix_cases}) {
    for (Case& one : family()) {
      all.push_back(std::move(one));
    }
  }
  return all;
}

}  // namespace offramp::testing
