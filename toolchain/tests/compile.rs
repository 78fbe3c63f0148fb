//! Real kernel builds. Run `ndstream-toolchain setup`, then these with `--ignored`.
#![cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64"))]

mod common;

use std::fs::{self, File};
use std::process::Command;
use std::time::SystemTime;

use common::{Project, fails_saying, succeeds};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

const KERNELS: &str = include_str!("fixtures/kernels.rs");

/// Uses much that cargo 1.63 cannot read.
const WORKSPACE: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "[workspace]
         members = ['kernels', 'helper']
         resolver = '3'
         [workspace.package]
         edition = '2024'
         [workspace.dependencies]
         cuda_std = '=0.2.2'
         [patch.crates-io]
         helper = { path = 'helper' }",
    ),
    (
        "kernels/Cargo.toml",
        "[package]
         name = 'kernels'
         edition.workspace = true
         [features]
         extra = ['host/fast']
         sm_90 = ['extra']
         [dependencies]
         cuda_std.workspace = true
         helper = '0.1'
         [target.'cfg(not(target_os = \"cuda\"))'.dependencies]
         host = { path = '../host' }",
    ),
    ("kernels/src/lib.rs", KERNELS),
    ("helper/Cargo.toml", "[package]\nname = 'helper'\nversion = '0.1.0'\nedition = '2021'"),
    ("helper/src/lib.rs", include_str!("fixtures/helper.rs")),
    ("host/Cargo.toml", "[package]\nname = 'host'\n[features]\nfast = []"),
    ("host/src/lib.rs", "compile_error!(\"not for the GPU\");"),
];

fn build(project: &Project, flags: &[&str]) -> Command {
    project.command(&[&["build", "kernels"], flags].concat())
}

fn built_ptx(project: &Project, flags: &[&str]) -> String {
    succeeds(&mut build(project, flags));
    project.read("kernels/kernels.ptx")
}

fn entries(ptx: &str) -> Vec<&str> {
    let mut names: Vec<_> =
        ptx.split(".entry ").skip(1).filter_map(|e| e.split('(').next()).collect();
    names.sort();
    names
}

/// Unless barriers are `convergent`, LLVM copies them into divergent branches and the kernel hangs.
#[test]
#[ignore = "needs the kernel toolchain"]
fn barriers_are_not_duplicated() {
    let project = Project::with_files(WORKSPACE);
    let ptx = built_ptx(&project, &[]);
    // The loop is unrolled, and halves 256 eight times.
    assert_eq!(ptx.matches("bar.sync").count(), 8);

    let table = succeeds(&mut project.command(&["assemble", "kernels/kernels.ptx"]));
    assert_eq!(table.matches(" 1024  block_sum").count(), 3, "{table}");
    project.write("cut.ptx", &ptx[..ptx.len() / 2]);
    fails_saying(&mut project.command(&["assemble", "cut.ptx"]), &["ptxas rejected cut.ptx"]);
}

/// The second cache is as if a user had deleted Rust from it, and then set up by the other route.
#[test]
#[ignore = "needs the kernel toolchain and rustup"]
fn the_rustup_route_and_other_folders_give_the_same_ptx() {
    let (first, second) = (Project::with_files(WORKSPACE), Project::with_files(WORKSPACE));
    let ptx = built_ptx(&first, &[]);
    assert!(ptx.contains("_ZN6helper") && ptx.contains("_ZN4core"), "no mangled names to compare");

    fs::create_dir(second.path("cache")).unwrap();
    let mut compilers = Vec::new();
    for entry in fs::read_dir(ndstream_toolchain::setup().unwrap()).unwrap().flatten() {
        match entry.file_name().to_str().unwrap().split_once('-') {
            Some(("rust", hash)) if !hash.contains('.') => compilers.push(entry.path()),
            Some(("cuda" | "llvm" | "backend", _)) => {
                succeeds(Command::new("cp").arg("-aH").args([entry.path(), second.path("cache")]));
            }
            _ => {}
        }
    }
    // The cache may also have the folders of older pins.
    let rust = compilers.iter().max_by_key(|rust| rust.metadata().unwrap().modified().unwrap());
    let script = format!("{}/tests/fixtures/rustup-server.sh", env!("CARGO_MANIFEST_DIR"));
    succeeds(Command::new("bash").arg(script).arg(rust.unwrap()).arg(second.path("server")));

    let setup = (second.command(&["setup"]))
        .env("NDSTREAM_TOOLCHAIN_DIR", second.path("cache"))
        .env("NDSTREAM_TOOLCHAIN_ROUTE", "rustup")
        .env("RUSTUP_DIST_SERVER", format!("file://{}", second.path("server").display()))
        .output()
        .unwrap();
    let said = String::from_utf8(setup.stderr).unwrap();
    assert!(setup.status.success(), "{said}");
    assert!(said.contains("[2/2] Setting up rustc_codegen_nvvm"), "{said}");

    let mut elsewhere = build(&second, &[]);
    elsewhere.env("NDSTREAM_TOOLCHAIN_DIR", second.path("cache"));
    succeeds(elsewhere.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1"));
    assert!(second.read("kernels/kernels.ptx") == ptx, "the PTX differs");
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn crates_share_their_dependencies_and_keep_their_own_ptx() {
    let (first, second) = (Project::with_files(WORKSPACE), Project::with_files(WORKSPACE));
    let manifest = second.read("kernels/Cargo.toml").replace("'kernels'", "'other'");
    second.write("kernels/Cargo.toml", &format!("{manifest}\n[lib]\nname = 'kernels'"));
    second.write("kernels/src/lib.rs", &KERNELS.replace("fn paths", "fn renamed"));
    let ptx = built_ptx(&first, &[]);

    let output = build(&second, &[]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && said.contains("Compiling other"), "{said}");
    assert!(!said.contains("Compiling core") && !said.contains("Compiling cuda_std"), "{said}");
    assert_eq!(entries(&second.read("kernels/kernels.ptx")), ["block_sum", "renamed"]);
    assert!(built_ptx(&first, &[]) == ptx, "the first crate got another's PTX");
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn a_newer_generation_gets_a_module_of_its_own() {
    let project = Project::with_files(WORKSPACE);
    assert_eq!(entries(&built_ptx(&project, &["--also-for", "sm_90"])), ["block_sum", "paths"]);
    let newer = project.read("kernels/kernels.sm_90.ptx");
    assert_eq!(entries(&newer), ["block_sum", "extra", "paths"]);
    assert!(newer.contains("\n.target sm_90\n"));
    fails_saying(&mut build(&project, &["--also-for", "sm_80"]), &["sm_80"]);
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn edits_are_rebuilt_and_errors_point_to_the_users_line() {
    let project = Project::with_files(WORKSPACE);
    assert_eq!(entries(&built_ptx(&project, &["-F", "extra"])), ["block_sum", "extra", "paths"]);
    fails_saying(&mut build(&project, &["--check"]), &["kernels.ptx is out of date"]);
    assert_eq!(entries(&built_ptx(&project, &[])), ["block_sum", "paths"]);
    succeeds(&mut build(&project, &["--check"]));
    assert!(ndstream_toolchain::is_fresh(&project.path("kernels")).unwrap());

    // An old time stamp, as a restored backup has.
    let source = project.path("kernels/src/lib.rs");
    project.write("kernels/src/lib.rs", &KERNELS.replace("fn paths", "fn renamed"));
    File::open(&source).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let ptx = built_ptx(&project, &[]);
    assert_eq!(entries(&ptx), ["block_sum", "renamed"]);

    project.write("kernels/src/lib.rs", &format!("{KERNELS}const WRONG: u8 = 1.5;\n"));
    let place = format!("--> {}:{}:19", source.display(), KERNELS.lines().count() + 1);
    fails_saying(&mut build(&project, &[]), &["mismatched types", &place]);
    assert!(project.read("kernels/kernels.ptx") == ptx, "a failed build changed the PTX");
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn what_cannot_work_fails_the_build_and_what_may_not_is_warned_of() {
    let project = Project::with_files(WORKSPACE);
    project
        .write("kernels/src/lib.rs", &format!("{KERNELS}{}", include_str!("fixtures/special.rs")));
    let output = build(&project, &[]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    for warning in ["`recursive` recurses", "reserve_stack", "shared memory starts undefined"] {
        assert!(said.contains(warning), "no `{warning}` in:\n{said}");
    }
    let ptx = project.read("kernels/kernels.ptx");
    for name in ["loop", "while", "recursion"] {
        let kernel = ptx.split(&format!(".entry endless_{name}")).nth(1).unwrap();
        let kernel = kernel.split("\n}").next().unwrap();
        assert!(kernel.contains("setp") || kernel.contains("call"), "the guard is gone: {kernel}");
    }

    let refused = [
        (
            "#[cuda_std::address_space(shared)] static ONE: u32 = 1; *out = ONE;",
            "error: shared memory starts undefined",
        ),
        (
            "use core::sync::atomic::*;
             #[cuda_std::address_space(constant)] static COUNT: AtomicU32 = AtomicU32::new(0);
             COUNT.store(1, Ordering::Relaxed);",
            "cannot write constant memory",
        ),
        ("extern \"C\" { fn absent(); } absent();", "Unresolved extern function 'absent'"),
        ("core::arch::asm!(\"leap.u32;\");", "'leap'"),
        (
            "let large = shared_array![u32; 20_000];
             *large.add(*out as usize) = 1;
             thread::sync_threads();
             *out = *large;",
            "too much shared data",
        ),
        ("*out = core::hint::black_box(*out);", "the intrinsic `black_box` is not supported"),
        (
            "struct Ring(&'static Ring); static A: Ring = Ring(&B); static B: Ring = Ring(&A);
             *out = A.0 as *const Ring as u32;",
            "Circular dependency found in global variable",
        ),
    ];
    for (body, cause) in refused {
        let features = "#![feature(asm_experimental_arch, bench_black_box)]";
        let kernel = format!("#[kernel] pub unsafe fn refused(out: *mut u32) {{ {body} }}");
        project.write("kernels/src/lib.rs", &format!("{features}\n{KERNELS}{kernel}"));
        fails_saying(&mut build(&project, &[]), &[cause]);
        assert!(project.read("kernels/kernels.ptx") == ptx, "a failed build changed the PTX");
    }
    fails_saying(
        &mut build(&project, &["--architecture", "sm_61"]),
        &["`sm_70`, `sm_80` or `sm_90`"],
    );
}

#[test]
#[ignore = "needs the kernel toolchain"]
fn the_template_builds_by_command_and_by_build_script() {
    let project = Project::with_files(&[]);
    succeeds(&mut project.command(&["new", "kernels", "--ndstream", CHECKOUT]));
    let ptx = built_ptx(&project, &[]);
    let entries = entries(&ptx);
    assert!(
        !entries.is_empty() && entries.iter().all(|name| name.starts_with("saxpy")),
        "{entries:?}"
    );

    // Grow it as a user might: a build script, a derive and complex numbers.
    let dependencies = format!(
        "bytemuck = {{ version = '1', features = ['derive'] }}
         num-complex = {{ version = '0.4', default-features = false, features = ['bytemuck'] }}
         [build-dependencies.ndstream-toolchain]
         path = '{CHECKOUT}/toolchain'
         default-features = false
         features = ['build']"
    );
    project.write("kernels/Cargo.toml", &(project.read("kernels/Cargo.toml") + &dependencies));
    project.write(
        "kernels/build.rs",
        "fn main() { ndstream_toolchain::build_script(\".\").unwrap(); }",
    );
    let library = project.read("kernels/src/lib.rs") + include_str!("fixtures/complex.rs");
    let from_out_dir = r#"concat!(env!("OUT_DIR"), "/kernels.ptx")"#;
    project.write("kernels/src/lib.rs", &library.replace("\"../kernels.ptx\"", from_out_dir));

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--lib", "--target-dir", "target"]).current_dir(project.path("kernels"));
    assert!(succeeds(&mut cargo).contains("1 passed"));
}
