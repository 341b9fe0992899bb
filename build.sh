#!/usr/bin/env bash
# Builds gemmd on Debian 12 or Ubuntu 24.04, first installing whatever is missing.
set -euo pipefail
cd "$(dirname "$0")"

readonly USAGE="usage: ./build.sh [demo | all | test | deb | deps | asan | tsan | fuzz [SECONDS]]

  (nothing)  build build/gemmd, build/gemmctl, libgemmd and the Python package in build/python
  demo       build the programs, then tune GPT-2's shapes, query one and run one
  all        build the tests, benchmarks and examples too
  test       build all, then run the C++ and Python tests
  deb        build the programs and libgemmd, then make the Debian package build/gemmd_*.deb
  deps       only install what building and testing need
  asan       run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
  tsan       run the tests of the concurrent code under ThreadSanitizer
  fuzz       run each libFuzzer target for SECONDS (600)"

readonly PACKAGES=(
  g++ cmake ninja-build pkg-config
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libsqlite3-dev libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev libre2-dev
  libcpp-httplib-dev prometheus-cpp-dev libhwy-dev libopenblas-dev libnghttp2-dev rapidjson-dev
)
readonly PYTHON_PACKAGES=(python3-dev python3-venv)
readonly TEST_PACKAGES=("${PYTHON_PACKAGES[@]}" libgtest-dev libgmock-dev python3-grpcio)

source .ci/install.sh

readonly FUZZ_TARGETS=(import plan readers request)
# ThreadSanitizer cannot see the locks inside the distribution's gRPC, so these do not link it.
readonly TSAN_TARGETS=(cpu_test job_queue_test tuner_test)

# configure FOLDER OPTION...: keeps the options of a folder that is already configured.
configure() {
  if [[ -f $1/build.ninja ]]; then
    # It finds the packages that were installed since.
    cmake -S . -B "$1" --log-level=WARNING
  else
    cmake -S . -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -B "$@"
  fi
}

# compile FOLDER OPTION...
compile() {
  # Ninja's default of two jobs more than there are cores only adds to the memory needed.
  cmake --build "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# build TARGET...
build() {
  configure build -DCMAKE_BUILD_TYPE=Release
  compile build --target "$@"
}

# configure_sanitized FOLDER SANITIZERS OPTION...
configure_sanitized() {
  install_packages "${PACKAGES[@]}" "${TEST_PACKAGES[@]}" clang libclang-rt-dev llvm
  CC=clang CXX=clang++ configure "$1" -DCMAKE_BUILD_TYPE=None -DGEMMD_SANITIZE="$2" "${@:3}"
}

install_test_tools() {
  install_packages "${PACKAGES[@]}" "${TEST_PACKAGES[@]}"
  install_python_packages tests/python/requirements.txt
}

run_tests() {
  local status=0
  # The tests' Python is on the path for those that run the example client.
  export PATH="$PWD/build/venv/bin:$PATH"
  ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" || status=1
  PYTHONPATH="$PWD/build/python" python -m pytest || status=1
  return "$status"
}

case "$#:${1:-}" in
  0:)
    install_packages "${PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"
    build server/all client/all
    ;;
  1:demo)
    install_packages "${PACKAGES[@]}"
    build gemmd gemmctl gemmd_example_served
    examples/demo.sh build
    ;;
  1:all)
    install_packages "${PACKAGES[@]}" "${TEST_PACKAGES[@]}"
    build all
    ;;
  1:test)
    install_test_tools
    build all
    run_tests
    ;;
  1:deb)
    install_packages "${PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" dpkg-dev file
    build gemmd gemmctl gemmd_shared gemmd_python
    cpack --config build/CPackConfig.cmake
    ;;
  1:deps)
    install_test_tools
    ;;
  1:asan)
    configure_sanitized build/asan address,undefined
    mapfile -t tests < <(ninja -C build/asan -t targets all |
      sed -nE 's/^(\w+_(test|fuzz)): CXX_EXECUTABLE.*/\1/p')
    compile build/asan --target "${tests[@]}"
    # The examples link libgemmd.so into programs that have no sanitizer. Clang 14's allocator may
    # stay locked in the child of a fork that meets another thread inside it.
    ctest --test-dir build/asan --output-on-failure --no-tests=error --parallel "$(nproc)" \
      --label-exclude gpu --exclude-regex '^Examples|BothSidesOfAFork|MemoryLevelsOff'
    # Freed memory that the sanitizer holds back would count as growth.
    ASAN_OPTIONS=quarantine_size_mb=0 \
      ctest --test-dir build/asan --output-on-failure --tests-regex MemoryLevelsOff
    ;;
  1:tsan)
    configure_sanitized build/tsan thread -DGEMMD_CUDA=OFF
    compile build/tsan --target "${TSAN_TARGETS[@]}"
    export TSAN_OPTIONS=die_after_fork=0 # Two tests start threads in a forked child.
    for target in "${TSAN_TARGETS[@]}"; do
      "build/tsan/$target" --gtest_brief=1 --gtest_filter='-*Gpu*'
    done
    ;;
  [12]:fuzz)
    configure_sanitized build/fuzz address,undefined,fuzzer-no-link
    compile build/fuzz --target "${FUZZ_TARGETS[@]/%/_fuzz}"
    tests/fuzz/run build/fuzz "${2:-600}" "${FUZZ_TARGETS[@]}"
    ;;
  1:-h | 1:--help)
    echo "$USAGE"
    ;;
  *)
    echo "$USAGE" >&2
    exit 2
    ;;
esac
