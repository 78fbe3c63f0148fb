#!/usr/bin/env bash
# Packages the crates, then installs and depends on them as docs/installing.md says, outside the
# checkout. Needs Rust, git and Python 3. `cargo install --git` sees only what is committed.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A new folder each time: cargo assumes that a packaged version never changes.
export CARGO_TARGET_DIR=$scratch/target
# One dev profile for all the builds, so that they share their dependencies.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
unset CUDA_LIBRARY_PATH NDSTREAM_DEVICE NDSTREAM_REBUILD_KERNELS

crates=(ndstream ndstream-kernels ndstream-macros ndstream-toolchain)
version=$(cargo pkgid | sed 's/.*[#@]//')

fail() { echo "error: $*" >&2 && exit 1; }
announce() { echo "-- $* (at $SECONDS s)"; }
without_toolkit() { CUDA_LIBRARY_PATH=/usr "$@"; }

# Where a crate's package is unpacked.
unpacked() { echo "$scratch/packages/$1-$version"; }

check_contents() {
  local folder file key
  folder=$(unpacked "$1")
  for file in LICENSE-APACHE LICENSE-MIT; do
    cmp "$checkout/$file" "$folder/$file" || fail "$1 lacks $file"
  done
  for key in description license readme keywords categories rust-version; do
    grep -q "^$key = " "$folder/Cargo.toml" || fail "$1 has no $key"
  done
}

# The .npy of a float32 array: npy SHAPE VALUE...
npy() {
  python3 - "$@" << 'PYTHON'
import struct, sys
shape, values = sys.argv[1], [float(value) for value in sys.argv[2:]]
header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}".ljust(117) + "\n"
start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()
sys.stdout.buffer.write(start + struct.pack(f"<{len(values)}f", *values))
PYTHON
}

check_command() {
  npy "(2, 3)" 1 2 3 4 5 6 > a.npy
  npy "(3,)" 0.5 1 -2 > b.npy
  rm -f sum.npy
  "$1/bin/ndstream" add a.npy b.npy -o sum.npy --iter 100
  npy "(2, 3)" 51 102 -197 54 105 -194 | cmp - sum.npy || fail "$1/bin/ndstream wrote a wrong sum"
  "$1/bin/ndstream" eval "a.max(axis=0) * b" a=a.npy b=b.npy -o product.npy
  npy "(3,)" 2 5 -12 | cmp - product.npy || fail "$1/bin/ndstream evaluated a wrong product"
  # The README's line gives every format and function.
  "$1/bin/ndstream" eval "linalg.svdvals(diag(b))" b=b.npy -o group.zarr:values
  [[ $("$1/bin/ndstream" eval x x=group.zarr) == "[2.0, 1.0, 0.5]" ]] || fail "$1/bin/ndstream lacks a feature"
  printf 'CDF\1' > empty.nc
  [[ $("$1/bin/ndstream" info empty.nc 2>&1) == *"damaged netCDF"* ]] || fail "$1/bin/ndstream lacks netCDF"
}

# Copies a sample crate here. It then asks for the release, which the packages stand in for.
copy_dependent() {
  mkdir "$1"
  cp -r "$checkout/tests/dependents/$1"/{Cargo.toml,src} "$1"
  sed -i "s|path = \"../../..\"|version = \"$version\"|" "$1/Cargo.toml"
}

depends_on() {
  local tree
  tree=$(cargo tree --prefix none --edges normal "${@:2}") || exit
  grep -q "^$1 " <<< "$tree"
}

announce "cargo package"
# Installing from the packages below builds all of them, so cargo need not do that here.
cargo package --workspace --allow-dirty --no-verify
mkdir "$scratch/packages"
for crate in "${crates[@]}"; do
  tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$scratch/packages"
  check_contents "$crate"
done
for ptx in kernels-gpu/*.ptx; do cmp "$ptx" "$(unpacked ndstream-kernels)/${ptx##*/}"; done

cd "$scratch"
announce "cargo install --git"
# Neither installation is locked, as in the README. So the second finds its dependencies built.
without_toolkit cargo install --debug --features full --root from-git --git "file://$checkout" \
  --rev "$(git -C "$checkout" rev-parse HEAD)" ndstream
check_command from-git

mkdir .cargo
{
  echo "[patch.crates-io]"
  for crate in "${crates[@]}"; do echo "$crate.path = '$(unpacked "$crate")'"; done
} > .cargo/config.toml

announce "cargo install, from the packages"
without_toolkit cargo install --debug --features full --root from-packages --path "$(unpacked ndstream)"
check_command from-packages
cargo install --debug --root from-packages --path "$(unpacked ndstream-toolchain)"
from-packages/bin/ndstream-toolchain new my-kernels
[[ -s my-kernels/src/lib.rs ]] || fail "the installed toolchain wrote no kernel crate"

announce "a program, with default features"
copy_dependent program
cd program
depends_on cust || fail "the default features leave out cust"
without_toolkit cargo run

announce "the manual's snippets, in that program's crate"
{
  for page in "$checkout"/README.md "$checkout"/docs/{batches,engine,files,generic-code,kernels,lazy,streams,troubleshooting}.md; do
    echo "#[doc = include_str!(\"$page\")] pub mod $(basename "$page" .md | tr '[:upper:]-' '[:lower:]_') {}"
  done
} > src/lib.rs
without_toolkit cargo test --doc
rm src/lib.rs

announce "a program, without default features"
sed -i '/^ndstream = /s/ }/, default-features = false }/' Cargo.toml
if depends_on cust; then fail "cust is built without the cuda feature"; fi
cargo run

announce "a library, without its gpu feature"
cd "$scratch"
copy_dependent numerics
cd numerics
if depends_on ndstream; then fail "ndstream is built without the gpu feature"; fi
cargo test

announce "a library, with its gpu feature"
depends_on cust --features gpu || fail "the gpu feature leaves out cust"
without_toolkit cargo test --features gpu

announce "the packages work"
