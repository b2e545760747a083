# Everything comes from the system. A missing dependency names the package that has it.

function(offramp_missing what debian_package)
  message(FATAL_ERROR "Offramp needs ${what}. On Debian or Ubuntu: apt install ${debian_package}")
endfunction()

macro(offramp_find_package name debian_package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    offramp_missing(${name} ${debian_package})
  endif()
endmacro()

# Defines offramp_NAME for a header-only library that ships no CMake package.
function(offramp_find_header name header debian_package)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_INCLUDE_DIR)
    offramp_missing(${header} ${debian_package})
  endif()
  add_library(offramp_${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(offramp_${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

find_package(Threads REQUIRED)
offramp_find_package(fmt libfmt-dev)
offramp_find_header(protozero protozero/pbf_reader.hpp libprotozero-dev)
offramp_find_header(xxhash xxhash.h libxxhash-dev)
