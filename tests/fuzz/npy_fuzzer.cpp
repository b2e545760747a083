// Reads arbitrary bytes as a .npy file. Whatever is accepted must survive being written and read.

#include <cstdlib>

#include "offramp/error.hpp"
#include "tools/io/npy.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace offramp;
  Tensor tensor;
  try {
    tensor = io::parse_npy({reinterpret_cast<const char*>(data), size});
  } catch (const InputError&) {
    return 0;
  }
  const Tensor again = io::parse_npy(io::format_npy(tensor));
  if (again.dtype() != tensor.dtype() || again.shape() != tensor.shape()) {
    std::abort();
  }
  return 0;
}
