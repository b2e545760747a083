# The portable wheel of `./dev wheel`. conda-forge's GCC compiles against glibc 2.28, and everything
# else that Offramp links goes into the wheel's own files. All of it lies in build/wheel.

# Offramp is tested with Debian 12's releases of these.
wheel_headers=(libcli11-dev libflatbuffers-dev libhwy-dev libprotozero-dev libstb-dev libtiff-dev
  libvulkan-dev libwebp-dev libxxhash-dev nlohmann-json3-dev opencl-c-headers)
# Debian 12's shader compiler has no cooperative matrices, so this is Debian 13's.
wheel_shader_compiler=(glslang-dev libshaderc-dev spirv-tools)

debian_mirror() {
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . && return
  echo "dev: the wheel is built from Debian's packages, and apt knows no mirror of Debian" >&2
  return 1
}

# apt-get on package lists of its own, for Debian 12 and 13 on the wheel's architecture.
wheel_apt() {
  apt-get -qq -o APT::Architecture="$debian_arch" -o APT::Architectures="$debian_arch" \
    -o APT::Sandbox::User="$(id -un)" -o Dir::Etc::SourceList="$wheel_root/sources.list" \
    -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists="$wheel_root/apt" \
    -o Dir::State::Status=/dev/null -o Dir::Cache="$wheel_root/apt" "$@"
}

unpack_debian_packages() {
  local mirror
  mirror=$(debian_mirror)
  mkdir -p apt/partial
  printf "%s $mirror %s main\n" deb bookworm deb-src bookworm deb trixie >sources.list
  wheel_apt update
  wheel_apt download "${wheel_headers[@]/%//bookworm}" "${wheel_shader_compiler[@]/%//trixie}"
  for package in *.deb; do dpkg -x "$package" .; done
  # Only their headers and the shader compiler's archives may be used.
  mkdir -p lib licenses
  mv usr/lib/*/lib{shaderc,glslang,SPIRV}*.a lib
  mv usr/include include
  mv include/*-linux-gnu/* include
  mkdir -p share && mv usr/share/cmake share
  for notice in usr/share/doc/*/copyright; do
    cp "$notice" "licenses/$(basename "$(dirname "$notice")")"
  done
  rm -r usr ./*.deb
}

# The archives call the C23 functions of a newer glibc, which differ from the plain ones only by
# reading a "0b" prefix.
adapt_archives_to_old_glibc() {
  for archive in lib/*.a; do
    "$wheel_compiler/bin/$wheel_arch-conda-linux-gnu-objcopy" "$archive" \
      $(printf -- '--redefine-sym __isoc23_%s=%s ' strto{l,ul,ll,ull}{,})
  done
}

# Debian has these only as shared libraries, or as archives that cannot go into one.
unpack_debian_sources() (
  mkdir src
  cd src
  wheel_apt source fmtlib libzip re2 zlib >/dev/null
  for folder in */; do
    mv "$folder" "${folder%%-*}"
  done
  # Debian strips these files from the sources.
  mkdir zlib/win32 && touch zlib/win32/zlib1.rc
  PATH=/usr/bin:$PATH make -s -C re2 REBUILD_TABLES=1 re2/{perl_groups,unicode_casefold,unicode_groups}.cc
)

# build_static_library SOURCE_PACKAGE CMAKE_OPTION...
build_static_library() {
  cp "src/$1/debian/copyright" "licenses/$1"
  cmake -S "src/$1" -B "src/$1/out" -G Ninja --log-level=ERROR -Wno-dev -Wno-deprecated \
    --toolchain "$wheel_toolchain" -DCMAKE_BUILD_TYPE=MinSizeRel -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX="$wheel_root" \
    -DCMAKE_INSTALL_LIBDIR=lib --no-warn-unused-cli "${@:2}" >/dev/null
  cmake --build "src/$1/out" --target install >/dev/null
}

need_wheel_libraries() (
  [[ ! -f $wheel_root/complete ]] || exit 0
  echo "dev: preparing in $wheel_root: Debian's headers, shaderc, fmt, RE2, zlib and libzip"
  rm -rf "$wheel_root"
  mkdir -p "$wheel_root"
  cd "$wheel_root"
  unpack_debian_packages
  adapt_archives_to_old_glibc
  unpack_debian_sources
  build_static_library fmtlib -DFMT_DOC=OFF -DFMT_TEST=OFF
  build_static_library re2 -DRE2_BUILD_TESTING=OFF
  build_static_library zlib
  rm lib/libz.so*
  build_static_library libzip -DENABLE_{BZIP2,COMMONCRYPTO,GNUTLS,LZMA,MBEDTLS,OPENSSL}=OFF \
    -DBUILD_{DOC,EXAMPLES,REGRESS,TOOLS}=OFF
  rm -r apt src sources.list
  touch complete
)

need_wheel_tools() {
  need_system cmake ninja-build ccache dpkg-dev python3-six unicode-data
  need_conda wheel/python python=3.12 pip
  [[ -x build/wheel/python/bin/auditwheel ]] || build/wheel/python/bin/python -m pip install -q \
    --root-user-action=ignore scikit-build-core nanobind patchelf auditwheel wheel
  # The headers serve both architectures, and their libraries are not needed.
  need_conda wheel/cuda --no-deps --platform linux-64 'cuda-cudart-dev_linux-64=13' \
    'cuda-crt-dev_linux-64=13' 'cuda-nvrtc-dev=13' 'libcublas-dev=13' 'libcudnn-dev=9'
  local platform=${wheel_arch/x86_64/64}
  need_conda "wheel/$wheel_arch/compiler" "gxx_impl_linux-$platform" "sysroot_linux-$platform=2.28"
}

build_wheel() {
  local wheel_arch=$1 debian_arch=amd64 folder=$PWD/build/wheel/$1
  [[ $wheel_arch == x86_64 ]] || debian_arch=arm64
  local wheel_root=$folder/root wheel_compiler=$folder/compiler
  local wheel_toolchain=$PWD/cmake/manylinux.cmake tools=$PWD/build/wheel/python/bin
  export OFFRAMP_WHEEL_FOLDER=$folder
  need_wheel_tools
  need_wheel_libraries
  echo "dev: building in $folder/build (some minutes the first time)"
  rm -rf "$folder"/{unchecked,audited}
  _PYTHON_HOST_PLATFORM=linux-$wheel_arch "$tools/python" -m pip wheel -q --no-build-isolation \
    --no-deps -w "$folder/unchecked" -C build-dir="$folder/build" \
    -C cmake.define.CMAKE_TOOLCHAIN_FILE="$wheel_toolchain" \
    -C cmake.define.CUDAToolkit_ROOT="$PWD/build/wheel/cuda/targets/x86_64-linux" \
    -C cmake.define.CUDNN_ROOT="$PWD/build/wheel/cuda" -C cmake.define.OFFRAMP_HALIDE=OFF \
    -C cmake.define.OFFRAMP_BUNDLED_LICENSES="$wheel_root/licenses" .
  "$tools/python" scripts/check_wheel.py "$folder"/unchecked/*.whl
  # auditwheel takes no --plat of another architecture. It names the oldest glibc that will do.
  PATH=$tools:$PATH auditwheel repair -w "$folder/audited" "$folder"/unchecked/*.whl
  local audited=("$folder"/audited/*.whl)
  if [[ $audited != *manylinux_2_@(1?|2[0-8])_$wheel_arch.whl ]]; then
    echo "dev: ${audited##*/} needs a newer system than manylinux_2_28" >&2
    exit 1
  fi
  "$tools/wheel" tags --remove --platform-tag "manylinux_2_28_$wheel_arch" "$audited" >/dev/null
  mkdir -p dist
  mv -v "$folder"/audited/*.whl dist
}

# What `./dev test wheel` runs the wheels on: bare roots of Debian 11 and 13, and a Python for Arm.
need_wheel_systems() {
  need_system debootstrap qemu-user
  for release in bullseye trixie; do
    [[ ! -d build/wheel/$release ]] || continue
    echo "dev: installing in build/wheel/$release: a bare Debian"
    debootstrap --variant=minbase $release build/wheel/bootstrap "$(debian_mirror)" >/dev/null
    mv build/wheel/bootstrap build/wheel/$release
  done
  need_conda wheel/aarch64/python --platform linux-aarch64 --no-pyc python=3.14
}
