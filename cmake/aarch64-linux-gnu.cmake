# Cross-compiles for AArch64 with Debian's toolchain, and runs the tests under qemu-user. Set
# CMAKE_FIND_ROOT_PATH to a folder in which the arm64 packages of fmt, RE2, libzip and GoogleTest
# are unpacked. Libraries that are only headers come from the host.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu -E OFFRAMP_UNDER_QEMU=1)
