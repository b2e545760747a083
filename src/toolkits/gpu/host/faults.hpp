#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.hpp"

namespace offramp::gpu {

/// What a kernel reports of bad data. The first to claim `kind` fills in the rest.
struct FaultReport {
  /// A `Fault`; zero if there is none.
  std::int32_t kind = 0;
  std::int32_t site = 0;
  std::int64_t found = 0;
  std::int64_t limit = 0;
};

/// Names the nodes of a step that can meet bad data; or all of them, if none is known to.
std::string describe_place(const std::string& step, const ir::Sources& sources);

/// The number under which the kernels of a step report bad data.
int fault_site(const std::string& step, const ir::Sources& sources);

/// Throws an InputError that names the node at fault.
[[noreturn]] void throw_fault(const FaultReport& fault);

}  // namespace offramp::gpu
