#include "backends/cuda/execution/device.hpp"

OFFRAMP_BACKEND_MODULE(offramp::cuda::backend)
