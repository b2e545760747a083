#pragma once

#include <nanobind/nanobind.h>

#include "offramp/source.hpp"

namespace offramp::python {

/// From a Graph, from bytes, or from a path as a tuple of its bytes. `object` must outlive it.
ModelSource to_source(nanobind::handle object);

/// Graphs, the tools, and their reports.
void define_tools(nanobind::module_& module);
void define_quantize(nanobind::module_& module);
void define_compat(nanobind::module_& module);

}  // namespace offramp::python
