//! Runs the Python baselines, or says that they are missing.

use crate::measure::{Bench, Outcome};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub fn run(bench: &mut Bench) -> Outcome {
    script(
        bench,
        concat!(include_str!("../peers/overlap.py"), include_str!("../peers/baselines.py")),
    )
}

/// Keeps the figures that `source` prints.
pub fn script(bench: &mut Bench, source: &str) -> Outcome {
    script_with(bench, source, &["cupy", "torch"], &[])
}

pub fn script_with(bench: &mut Bench, source: &str, packages: &[&str], paths: &[&Path]) -> Outcome {
    let has_packages =
        &format!("import importlib.util as u; exit(not all(map(u.find_spec, {packages:?})))");
    if !Command::new("python3")
        .args(["-c", has_packages])
        .status()
        .is_ok_and(|status| status.success())
    {
        println!("no Python rows: python3 with {} was not found", packages.join(" and "));
        return Ok(());
    }
    // `torch.compile` reads a function's source from its file.
    let file = tempfile::Builder::new().suffix(".py").tempfile()?;
    std::fs::write(&file, source)?;
    let mut python: Child =
        Command::new("python3").arg(file.path()).args(paths).stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(python.stdout.take().ok_or("Python has no output")?).lines() {
        if let [name, len, milliseconds] = line?.split('\t').collect::<Vec<&str>>()[..] {
            bench.note(name, len.parse()?, milliseconds.parse()?);
        }
    }
    if python.wait()?.success() { Ok(()) } else { Err("the Python baselines failed".into()) }
}
