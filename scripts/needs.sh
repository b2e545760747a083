# What the verbs of ./dev install. Each function says so, and does nothing the second time.

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

need_system() {
  local missing=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# The arguments are pip's.
need_python() {
  [[ -x $python ]] || python3 -m venv .venv
  for package in "$@"; do
    if ! grep -qxFe "$package" .venv/installed 2>/dev/null; then
      echo "dev: installing in .venv: $*"
      $python -m pip install -q --no-compile "$@"
      printf '%s\n' "$@" >>.venv/installed
    fi
  done
}

need_tools() {
  need_system g++ cmake ninja-build ccache python3-dev python3-venv libcli11-dev \
    libflatbuffers-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libprotozero-dev \
    libre2-dev libstb-dev libxxhash-dev libzip-dev libtiff-dev libwebp-dev nlohmann-json3-dev \
    libvulkan-dev libshaderc-dev ocl-icd-opencl-dev
  # Only some distributions have this release of Halide.
  if apt-cache show libhalide14-0-dev >/dev/null 2>&1; then
    need_system libhalide14-0-dev llvm-14-dev
  fi
  need_python scikit-build-core nanobind numpy ml_dtypes onnx==1.22.0 onnxruntime openvino \
    pytest pytest-xdist hypothesis pillow huggingface_hub safetensors 'tokenizers==1.*' \
    starlette uvicorn prometheus_client jinja2
}

need_test_tools() {
  need_system graphviz valgrind
  need_python httpx 'tritonclient[http]' magika ai-edge-litert
  need_python --no-deps scikit-image # For its photos.
  need_mediapipe
}

# Only its published TFLite models are used, so any one platform's package will do.
need_mediapipe() {
  [[ ! -d build/mediapipe/mediapipe ]] || return 0
  echo "dev: unpacking in build/mediapipe: mediapipe 0.10.14, for its models"
  $python -m pip install -q --no-deps --no-compile --only-binary :all: --python-version 3.11 \
    --platform manylinux2014_x86_64 --target build/mediapipe mediapipe==0.10.14
}

# TensorFlow only converts the benchmark's MobileNets, so it stays apart from .venv.
need_tflite_zoo() {
  need_python ai-edge-litert
  need_mediapipe
  if [[ ! -f build/zoo/tflite/mobilenetv2_int8.tflite && ! -d build/tensorflow ]]; then
    echo "dev: installing in build/tensorflow: tensorflow-cpu"
    $python -m pip install -q --no-compile --target build/tensorflow tensorflow-cpu
  fi
  PYTHONPATH=build/tensorflow $python bench/tflite_zoo.py build/mediapipe build/zoo/tflite >/dev/null
}

# Apart from the pinned release, whose suite has recorded data that later ones leave out.
need_newest_onnx() {
  [[ -d build/newest-onnx/onnx ]] && return
  echo "dev: installing in build/newest-onnx: onnx 1.24"
  $python -m pip install -q --no-deps --target build/newest-onnx 'onnx==1.24.*'
}

# Drivers that run on the CPU, and VeriSilicon's simulator. The tests then insist on them.
need_drivers() {
  need_system mesa-vulkan-drivers vulkan-validationlayers pocl-opencl-icd oclgrind
  export OFFRAMP_VULKAN_VALIDATE=1 OFFRAMP_REQUIRE_DEVICES=vulkan,opencl,halide,openvino
  need_timvx
}

# Runs a command on conda-forge's lavapipe if that can be had, as Debian 12's has no cooperative
# matrices. Compiling is nearly all that small tests cost, so the drivers are told not to optimise,
# and PoCL not to compile each kernel again for its launch.
on_software_drivers() {
  local prefix=$PWD/build/lavapipe
  if [[ ! -d $prefix/share/vulkan ]] && command -v micromamba >/dev/null; then
    echo "dev: installing in build/lavapipe: mesa-lavapipe shaderc vulkan-validation-layers"
    micromamba create -qy -p "$prefix" -c conda-forge mesa-lavapipe shaderc vulkan-validation-layers
  fi
  (
    export GALLIVM_PERF=nopt POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable POCL_WORK_GROUP_SPECIALIZATION=0
    if [[ -d $prefix/share/vulkan ]]; then
      export VK_ICD_FILENAMES=$prefix/share/vulkan/icd.d/lvp_icd.$(uname -m).json \
        VK_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d LD_LIBRARY_PATH=$prefix/lib
    fi
    "$@"
  )
}

# The vendor's Python package carries the SDK, for x86-64 only. Its later releases pair the same
# library with a driver that it crashes on.
need_timvx() {
  [[ $(uname -m) == x86_64 ]] || return 0
  local sdk=$PWD/build/timvx
  timvx_root=$sdk/vsi_sdk/build/install
  [[ ! -d $timvx_root ]] || return 0
  echo "dev: unpacking in build/timvx: TIM-VX and its simulator, from acuitylite"
  $python -m pip download -q --no-deps --only-binary :all: --python-version 3.10 \
    --platform manylinux2010_x86_64 -d "$sdk" acuitylite==6.27.0
  $python -m zipfile -e "$sdk"/*.whl "$sdk/wheel"
  tar -xzf "$sdk/wheel/acuitylib/vsi_sdk.tar.gz" -C "$sdk"
  rm -r "$sdk"/*.whl "$sdk/wheel"
}

# need_conda NAME PACKAGE...: conda-forge's packages, in a prefix build/NAME of their own.
need_conda() {
  [[ ! -d build/$1/conda-meta ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "dev: this needs micromamba on the PATH, to install conda-forge's ${*:2}" >&2
    exit 1
  fi
  echo "dev: installing in build/$1: ${*:2}"
  micromamba create -qy -p "$PWD/build/$1" -c conda-forge "${@:2}"
}

# pywebnn is built for Python 3.12 alone.
need_script_tools() {
  need_conda scripts python=3.12 pip typescript=5.9 biome=2.4
  # That package's own launcher works only in an activated environment.
  tsc=$PWD/build/scripts/lib/node_modules/typescript/bin/tsc
  PATH=$PATH:$PWD/build/scripts/bin
}

# Debian 12's is too old for C++20's library.
need_emscripten() {
  need_conda emscripten emscripten=4.0.9
  # The Binaryen that comes with it is too old for it.
  need_conda binaryen binaryen=121
  export EM_BINARYEN_ROOT=$PWD/build/binaryen
  PATH=$PATH:$PWD/build/emscripten/bin
}

need_pywebnn() {
  export OFFRAMP_WEBNN_PYTHON=$PWD/build/scripts/bin/python
  "$OFFRAMP_WEBNN_PYTHON" -c 'import webnn' 2>/dev/null && return
  echo "dev: installing in build/scripts: pywebnn"
  "$OFFRAMP_WEBNN_PYTHON" -m pip install -q --root-user-action=ignore --only-binary :all: pywebnn==0.5.12
}

# PyTorch only exports models, so it has an environment of its own. conda-forge's is the smaller.
need_torch() {
  export OFFRAMP_TORCH_PYTHON=${OFFRAMP_TORCH_PYTHON:-$PWD/build/torch/bin/python}
  "$OFFRAMP_TORCH_PYTHON" -c 'import onnxscript, skimage, timm, transformers' 2>/dev/null && return
  local packages=(torchvision transformers timm onnx onnxscript scikit-image)
  echo "dev: installing in build/torch: PyTorch ${packages[*]}"
  if command -v micromamba >/dev/null; then
    micromamba create -qy -p "$PWD/build/torch" -c conda-forge python=3.12 pytorch-cpu "${packages[@]}"
  else
    python3 -m venv build/torch
    build/torch/bin/pip install -q torch "${packages[@]}"
  fi
}

# Packages that are built on ONNX Runtime, in an environment that borrows PyTorch. ONNX Runtime
# itself lies apart, so that they can be run with it and without it.
need_packages() {
  need_torch
  [[ ! -d build/packages/oracle ]] || return 0
  need_system libgl1 libglib2.0-0 # For OpenCV.
  local packages=(ddddocr fastembed faster-whisper insightface kokoro-onnx magika onnx-asr optimum-onnx
    piper-tts rapidocr ultralytics)
  local site='import sysconfig; print(sysconfig.get_path("purelib"))' pip=build/packages/bin/pip
  echo "dev: installing in build/packages: ${packages[*]}"
  "$OFFRAMP_TORCH_PYTHON" -m venv build/packages
  "$OFFRAMP_TORCH_PYTHON" -c "$site" >"$(build/packages/bin/python -c "$site")/torch.pth"
  $pip list --format=freeze | grep '^torch' >build/packages/constraints.txt
  $pip install -q --no-compile -c build/packages/constraints.txt scikit-build-core nanobind "${packages[@]}"
  $pip uninstall -qy onnxruntime
  $pip install -q --no-deps --target build/packages/oracle onnxruntime
}

# The newest release of an LLVM tool that the distribution has; the sources follow 22.
need_llvm() {
  for version in 22 21 20 19; do
    llvm=$version
    command -v "clang-tidy-$llvm" >/dev/null && break
    ((version != 22)) || as_root apt-get update -qq
    apt-cache show "clang-tidy-$llvm" >/dev/null 2>&1 && break
  done
  need_system "clang-format-$llvm" "clang-tidy-$llvm"
}

# A cross compiler, an emulator, and Debian's Arm libraries unpacked in build/arm/root.
need_arm() {
  need_system g++-aarch64-linux-gnu qemu-user
  arm_root=$PWD/build/arm/root
  [[ ! -d $arm_root/usr ]] || return 0
  mkdir -p "$arm_root/lists/partial"
  local apt=(apt-get -qq -o APT::Architectures=arm64 -o Dir::State::Lists="$arm_root/lists"
    -o Dir::Cache="$arm_root/lists")
  "${apt[@]}" update
  (
    cd "$arm_root"
    "${apt[@]}" download {libfmt9,libfmt-dev,libgtest-dev,libgmock-dev,libre2-9,libre2-dev,libtiff-dev,libzip4,libzip-dev}:arm64
    for package in *.deb; do dpkg -x "$package" .; done
  )
}

# The peers of the table `decode`, and its model. llama.cpp is built here, for this processor.
need_decoders() {
  need_python gguf onnxruntime-genai llama-cpp-python
  [[ -f build/zoo/smollm2/model.onnx ]] && return
  echo "dev: writing build/zoo/smollm2 with onnxruntime-genai's builder"
  "$OFFRAMP_TORCH_PYTHON" -m pip install -q --no-deps --target build/genai onnxruntime-genai \
    onnxruntime onnx_ir sympy mpmath
  PYTHONPATH=build/genai LD_LIBRARY_PATH=$(dirname "$OFFRAMP_TORCH_PYTHON")/../lib \
    "$OFFRAMP_TORCH_PYTHON" -m onnxruntime_genai.models.builder -p int4 -e cpu \
    -m HuggingFaceTB/SmolLM2-135M-Instruct -o build/zoo/smollm2 -c build/genai/cache >/dev/null
}
