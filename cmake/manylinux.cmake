# The toolchain of `./dev wheel`, which fills OFFRAMP_WHEEL_FOLDER (build/wheel/ARCHITECTURE) with a
# compiler for glibc 2.28 and a root of static libraries. Nothing is taken from the host.

set(wheel_folder $ENV{OFFRAMP_WHEEL_FOLDER})
set(CMAKE_SYSTEM_NAME Linux)
cmake_path(GET wheel_folder FILENAME CMAKE_SYSTEM_PROCESSOR)
set(CMAKE_C_COMPILER ${wheel_folder}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${wheel_folder}/compiler/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
list(APPEND CMAKE_PREFIX_PATH ${wheel_folder}/root)
set(CMAKE_FIND_ROOT_PATH ${wheel_folder}/root)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# Old systems have no library for C++20. Each file gets a hidden copy, which cannot mix with the one
# that PyTorch or a driver loads. The unwinder stays the system's, as exceptions cross files.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections")
endforeach()
