//! Every download that no lock file covers. `docs/kernel-rust.md` gives the reasons for the versions.

pub(super) struct Pin {
    /// The package, as its client names it.
    pub name: &'static str,
    pub sha256: &'static str,
}

pub(super) const HOST: &str = "x86_64-unknown-linux-gnu";

pub(super) const RUST_VERSION: &str = "1.63.0";
pub(super) const RUST_COMMIT: &str = "4b91a6ea7258a947e59c6522cd5898e7c0a6a88f";
pub(super) const RUST_DATE: &str = "2022-08-08";

/// From conda-forge, as `name=version=build`.
pub(super) const RUST: [Pin; 2] = [
    Pin {
        name: "rust=1.63.0=h30be4a0_0",
        sha256: "19ead38e3c5f59808b1fd81cd4e5d894cbb52788f3fb93c96197b4851fb93680",
    },
    Pin {
        name: "rust-std-x86_64-unknown-linux-gnu=1.63.0=hc1431ca_0",
        sha256: "3e7dbd659c12a4e41d3a3a56dba61aeab391e38c0a88a5f91c7d4b832b0945c3",
    },
];

/// From conda-forge.
pub(super) const LLVM: Pin = Pin {
    name: "llvmdev=7.0.1=h6bb024c_1002",
    sha256: "0a45a50a3928bca89c2f6a1b4a3c7c39198457c479afcc2b79fe5f1676c6e64f",
};

/// NVIDIA's wheel, with libNVVM, libdevice and ptxas.
pub(super) const NVCC: Pin = Pin {
    name: "nvidia-cuda-nvcc-cu11==11.8.89",
    sha256: "f8e1e995166c884f2f5bf94975d7abb89175363b8712f7f81cd38d0df1b2cd85",
};

/// The Debian source package of the compiler, and its two archives.
pub(super) const DEBIAN_RELEASE: &str = "bookworm";
pub(super) const RUSTC_SOURCE: &str = "rustc=1.63.0+dfsg1-2";
pub(super) const RUSTC_UPSTREAM: Pin = Pin {
    name: "rustc_1.63.0+dfsg1.orig.tar.xz",
    sha256: "ad79e62b57ab06516595da2513369b0285b6e2bde1331c00a4197f492f7fad3d",
};
pub(super) const RUSTC_DEBIAN: Pin = Pin {
    name: "rustc_1.63.0+dfsg1-2.debian.tar.xz",
    sha256: "523aaadf48741ad0d47bfba0dc677d9f50d114f5913794dafd00ae01ea74acff",
};
