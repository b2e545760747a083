#include "support/parse_number.hpp"

#include <cerrno>
#include <cstdlib>
#include <string>

namespace offramp {

bool parse_whole(std::string_view text, double& value) {
#ifdef __EMSCRIPTEN__
  // Its `strtod` knows no locales, but takes hexadecimal, signs and spaces, and reports denormals.
  const std::string copy(text);
  char* end = nullptr;
  errno = 0;
  value = std::strtod(copy.c_str(), &end);
  return !text.empty() && text.front() != '+' && text.find_first_of(" \t\n\v\f\rxX") == text.npos &&
         end == copy.c_str() + copy.size() &&
         (errno == 0 || std::fpclassify(value) == FP_SUBNORMAL);
#else
  return parse_whole<double>(text, value);
#endif
}

}  // namespace offramp
