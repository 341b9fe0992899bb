#!/usr/bin/env bash
# usage: examples_test.sh installed|stock SOURCE_FOLDER BUILD_FOLDER
set -euo pipefail
source_folder=$2
build_folder=$3

scratch=$(mktemp -d /tmp/gemmd-test-XXXXXX)
export GEMMD_ADDRESS="unix:$scratch/socket" GEMMD_CACHE="$scratch/cache.db"
clean_up() {
  if [[ -S $scratch/socket ]]; then
    kill "$(<"$scratch/socket.lock")"
    flock "$scratch/socket.lock" true
  fi
  rm -rf "$scratch"
}
trap clean_up EXIT

# Builds the examples outside the tree. They must find and start the installed daemon themselves.
installed() {
  cmake --install "$build_folder" --prefix "$scratch/prefix"
  cp -r "$source_folder/examples" "$scratch"
  cmake -G Ninja -S "$scratch/examples" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$scratch/prefix"
  cmake --build "$scratch/build"
  diff <("$scratch/build/gemmd_example_local") <(printf '58 64\n139 154\n')
  "$scratch/build/gemmd_example_served"
  [[ $(readlink "/proc/$(<"$scratch/socket.lock")/exe") == "$scratch/prefix/bin/gemmd" ]]
}

stock() {
  local python
  for python in python3 /usr/bin/python3 none; do
    if [[ $python == none ]]; then
      echo "No Python here has grpcio and protobuf."
      exit 77
    elif "$python" -c 'import grpc, google.protobuf' 2>/dev/null; then
      break
    fi
  done
  "$build_folder/gemmd" --device cpu --detach
  cd "$source_folder"
  protoc -Iproto --include_imports -o "$scratch/gemmd.pb" proto/gemmd/v1/gemmd.proto
  "$python" examples/stock_client.py "$scratch/gemmd.pb" "$GEMMD_ADDRESS" |
    grep -F '(58.0, 64.0, 139.0, 154.0)'
}

"$1"
