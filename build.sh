#!/usr/bin/env bash
# Builds gemmd on Debian 12 or Ubuntu 24.04, first installing whatever is missing.
set -euo pipefail
cd "$(dirname "$0")"

readonly USAGE="usage: ./build.sh [demo | test | deb | deps]

  (nothing)  build build/gemmd, build/gemmctl and the Python package in build/python
  demo       build, then tune GPT-2's shapes, query one and run one through shared memory
  test       build, then run the C++ and Python tests
  deb        build, then make the Debian package build/gemmd_*.deb
  deps       only install what building and testing need"

readonly PACKAGES=(
  g++ cmake ninja-build pkg-config python3-dev python3-venv
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libsqlite3-dev libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev libre2-dev
  libcpp-httplib-dev prometheus-cpp-dev
  libhwy-dev libopenblas-dev libgtest-dev libgmock-dev libnghttp2-dev python3-grpcio
)

source .ci/install.sh

build() {
  install_packages "${PACKAGES[@]}"
  if [[ ! -f build/build.ninja ]]; then
    cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  fi
  # Ninja's default of two jobs more than there are cores only adds to the memory needed.
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"
}

install_test_tools() {
  install_packages "${PACKAGES[@]}"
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
    build
    ;;
  1:demo)
    build
    examples/demo.sh build
    ;;
  1:test)
    install_test_tools
    build
    run_tests
    ;;
  1:deb)
    install_packages dpkg-dev file
    build --target gemmd gemmctl gemmd_shared
    cpack --config build/CPackConfig.cmake
    ;;
  1:deps)
    install_test_tools
    ;;
  1:-h | 1:--help)
    echo "$USAGE"
    ;;
  *)
    echo "$USAGE" >&2
    exit 2
    ;;
esac
