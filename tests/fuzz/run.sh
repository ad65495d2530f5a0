#!/usr/bin/env bash
# Builds the fuzz targets with stable Rust, and runs one: run.sh [TARGET [LIBFUZZER_OPTION...]]
set -euo pipefail
cd "$(dirname "$0")"
out=$(cd ../.. && pwd)/target/fuzz
host=$(rustc --print host-tuple)

# The product's versions of the dependencies are the ones to fuzz.
[[ Cargo.lock -nt ../../Cargo.lock ]] || cp ../../Cargo.lock .

coverage=(level=4 inline-8bit-counters pc-table trace-compares)
# Naming the host keeps these flags away from build scripts and macros.
RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
    cargo build --target "$host" --target-dir "$out"

(($#)) || exit 0
mkdir -p "$out/corpus/$1"
exec "$out/$host/debug/$1" -dict=words.dict -max_len=2048 -max_total_time=600 -print_final_stats=1 \
    -artifact_prefix="$out/$1-" "${@:2}" "$out/corpus/$1"
