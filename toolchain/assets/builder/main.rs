//! `builder PTX_FILE ARCHITECTURE CARGO_ARGUMENT...`: compiles a kernel crate with rustc_codegen_nvvm.

use std::process::ExitCode;

use cuda_builder::{CudaBuilder, NvvmArch};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    // From the root folder cargo finds none of the user's configuration, which is written for a
    // newer cargo and could change the PTX. The arguments name the manifest.
    let result = CudaBuilder::new("/")
        .build_args(&arguments[3..])
        .arch(if arguments[2] == "sm_80" { NvvmArch::Compute80 } else { NvvmArch::Compute70 })
        // `a * b + c` rounds twice, as it does on the CPU.
        .fma_contraction(false)
        .generate_line_info(false)
        .copy_to(&arguments[1])
        .build();
    match result {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cuda_builder: {error}");
            ExitCode::FAILURE
        }
    }
}
