#!/usr/bin/env bash
# Runs the tests, lessons and benchmarks on a GPU host, which needs no Rust.
#
#   scripts/gpu.sh bundle [PART...]   where Rust is: builds bundle/PART.tar.xz, of
#                                     tests compositions conformance docs examples bench
#   scripts/gpu.sh run [STEP...]      where the GPU is, with scripts/ and bundle/ copied there:
#                                     the same, sanitize, or bench=SECTION,SECTION
#
# Logs, figures and pictures go to $RESULTS (default: bundle/results). Every program has a time limit.
set -euo pipefail
cd "$(dirname "$0")/.."

# Copies the programs that a cargo command builds into $stage, stripped and without their hashes.
build() {
  local prefix=$1 path name
  shift
  cargo "$1" --message-format json-render-diagnostics "${@:2}" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
    while read -r path; do
      name=$(basename "$path" | sed -E 's/-[0-9a-f]{16}$//')
      # Tests and benchmarks bring the command along, outside deps/.
      [[ $prefix && $path != */deps/* ]] || strip -o "$stage/$prefix$name" "$path"
    done
}

bundle() {
  mkdir -p bundle
  for part in "$@"; do
    stage=$(mktemp -d)
    case $part in
      tests)
        build test- test --no-run --all-features --test pipeline --test lazy --test runtime --test timeline --test command --test compositions
        build "" build --all-features
        build "" build --manifest-path tests/dependents/interop/Cargo.toml
        ;;
      compositions)
        cargo build --release --features full
        strip -o "$stage/ndstream-release" "${CARGO_TARGET_DIR:-target}/release/ndstream"
        ;;
      conformance)
        for architecture in sm_70 sm_80; do
          cargo run --quiet -p ndstream-toolchain -- build tests/conformance/kernels \
            --architecture "$architecture" --out "$stage/conformance-$architecture.ptx"
        done
        build suite- test --no-run --release --test conformance
        ;;
      docs)
        # rustdoc deletes its programs after running them, so this runner copies them and does not run them.
        cargo test --quiet --doc --all-features \
          --config "target.'cfg(all())'.runner = ['sh', '-c', 'strip -o $stage/docs-\$\$ \$0']" > /dev/null
        ;;
      examples)
        build "" build --release --examples
        build "" build --release --manifest-path examples/custom-kernels/Cargo.toml
        ;;
      bench)
        # The CPU device picks AVX2 at run time, so its rivals get that too.
        build bench- rustc --release --features full --bench compare -- -C target-feature=+avx2,+fma
        cargo build --release --features full
        strip -o "$stage/ndstream-release" "${CARGO_TARGET_DIR:-target}/release/ndstream"
        ;;
      *) echo "there is no part '$part'" >&2 && exit 2 ;;
    esac
    # The programs share most of their code, which only a large dictionary finds.
    tar -c -C "$stage" . | xz --lzma2=preset=1,dict=128MiB > "bundle/$part.tar.xz"
    rm -r "$stage"
  done
  du -h bundle/*.tar.xz
}

# attempt SECONDS LINES COMMAND...: logs all output, and shows its last LINES, or more on failure.
attempt() {
  local limit=$1 lines=$2 began=$SECONDS status=0
  shift 2
  timeout -k 5 "$limit" "$@" > "$stage/output" 2>&1 || status=$?
  { echo "== ${*//$stage\//}: exit $status after $((SECONDS - began)) s"; } | tee -a "$RESULTS/log.txt"
  cat "$stage/output" >> "$RESULTS/log.txt"
  if ((status)); then failed=1 lines=$((lines + 25)); fi
  grep -v '^$' "$stage/output" | tail -n "$lines" || true
}

# spread SUITE [FILTER...]: runs the tests in a process for each core, since most of their time is the driver's compiling.
# If $WRAPPER is set, that command runs each process.
# A shell stands between, because xargs would start no further test once a signal had killed one.
spread() {
  "$@" --list --include-ignored | sed -n 's/: test$//p' | shuf --random-source="$1" |
    xargs -P "$(nproc)" -n 3 sh -c \
      '$WRAPPER "$0" --include-ignored --test-threads=1 --exact "$@" || { echo "FAILED with status $?: $*"; exit 1; }' "$1"
}

run() {
  RESULTS=${RESULTS:-$PWD/bundle/results} stage=$(mktemp -d) failed=0
  mkdir -p "$RESULTS" "$stage/timelines"
  for archive in bundle/*.tar.*; do tar -xf "$archive" -C "$stage"; done
  export NDSTREAM_DEVICE=${NDSTREAM_DEVICE:-cuda} NDSTREAM_BIN=$stage/ndstream
  timeout 20 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader | tee -a "$RESULTS/log.txt"
  local options=(--include-ignored --test-threads=1)

  for step in "$@"; do
    case $step in
      tests)
        for suite in "$stage"/test-*; do
          case $suite in
            # These two time the GPU and fill its memory, so they must have it to themselves.
            *-runtime | *-timeline) attempt 900 1 "$suite" "${options[@]}" ;;
            *) attempt 900 0 "$0" spread "$suite" ;;
          esac
        done
        attempt 30 1 "$stage/interop"
        ;;
      compositions) attempt 900 3 "$stage/ndstream-release" check --all ;;
      conformance)
        for ptx in "$stage"/conformance-*.ptx; do
          NDSTREAM_CONFORMANCE_PTX=$ptx attempt 300 3 "$stage/suite-conformance" --ignored --nocapture --test-threads=1
        done
        ;;
      sanitize)
        # Left out: tests that provoke driver errors, depend on times, or only repeat others, and
        # two that hold one stream up while they use another, which stalls under the sanitizer.
        local skip=(--skip failing --skip cluster:: --skip timing:: --skip stress
          --skip long_loop --skip operations:: --skip least_used --skip past_2_to --skip larger_than_any_memory
          --skip only_the_latest_waker --skip do_not_wait_for_each_other --skip while_another_library_captures)
        local sanitizer=(compute-sanitizer --error-exitcode 1 --target-processes all)
        for suite in pipeline lazy; do
          PROPTEST_CASES=25 WRAPPER=${sanitizer[*]} attempt 900 0 "$0" spread "$stage/test-$suite" "${skip[@]}"
        done
        attempt 400 2 "${sanitizer[@]}" "$stage/test-runtime" "${options[@]}" "${skip[@]}"
        attempt 60 2 "${sanitizer[@]}" --tool racecheck "$stage/test-pipeline" "${options[@]}" barriers stated_limits
        for tool in racecheck synccheck; do
          attempt 100 2 "${sanitizer[@]}" --tool "$tool" "$stage/test-runtime" "${options[@]}" cooperative:: kernels::cuda_std
        done
        ;;
      docs)
        # With this variable, the program that holds most examples runs each in a process of its own.
        for program in "$stage"/docs-*; do RUSTDOC_DOCTEST_BIN_PATH=$program attempt 300 1 "$program"; done
        ;;
      examples)
        for example in "$stage"/[01]?_* "$stage"/{k_means,logistic_regression,image_filter,nearest_neighbours,robust_scaling,climatology,conjugate_gradients,pca,gaussian_mixture,spectrogram,mandelbrot,heat,black_scholes,block_sum,histogram,transpose,lazy_kernels}; do
          NDSTREAM_TIMELINES=$stage/timelines attempt 60 0 "$example"
        done
        tar -czf "$RESULTS/timelines.tar.gz" -C "$stage/timelines" .
        ;;
      bench | bench=*)
        IFS=, read -ra sections <<< "${step#bench=}"
        [[ $step != bench ]] || sections=()
        attempt 60 4 "$stage/ndstream-release" --timeline "$RESULTS/overlap.svg"
        NDSTREAM_BENCH_OUT=$RESULTS attempt 900 130 "$stage/bench-compare" "${sections[@]}"
        ;;
      *) echo "there is no step '$step'" >&2 && exit 2 ;;
    esac
  done
  rm -r "$stage"
  exit "$failed"
}

case ${1:-} in
  bundle) shift && if (($#)); then bundle "$@"; else bundle tests compositions conformance docs examples bench; fi ;;
  run) shift && if (($#)); then run "$@"; else run tests compositions conformance docs sanitize examples bench; fi ;;
  spread) spread "${@:2}" ;;
  *) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
