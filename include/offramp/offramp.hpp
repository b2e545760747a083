#pragma once

// The whole public API.

#include "offramp/custom_op.hpp"
#include "offramp/devices.hpp"
#include "offramp/dtype.hpp"
#include "offramp/error.hpp"
#include "offramp/graph.hpp"
#include "offramp/model.hpp"
#include "offramp/options.hpp"
#include "offramp/quantize.hpp"
#include "offramp/report.hpp"
#include "offramp/session.hpp"
#include "offramp/source.hpp"
#include "offramp/tensor.hpp"
#include "offramp/tools.hpp"
#include "offramp/value.hpp"
