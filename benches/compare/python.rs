//! Runs the Python baselines, or says that they are missing.

use crate::measure::{Bench, Outcome};
use std::process::{Command, Stdio};

pub fn run(bench: &mut Bench) -> Outcome {
    script(bench, include_str!("../peers/baselines.py"))
}

/// Keeps the figures that `source` prints.
pub fn script(bench: &mut Bench, source: &str) -> Outcome {
    let has_packages =
        "import importlib.util as u; exit(not (u.find_spec('cupy') and u.find_spec('torch')))";
    if !Command::new("python3")
        .args(["-c", has_packages])
        .status()
        .is_ok_and(|status| status.success())
    {
        println!("no Python rows: python3 with CuPy and PyTorch was not found");
        return Ok(());
    }
    // `torch.compile` reads a function's source from its file.
    let file = tempfile::Builder::new().suffix(".py").tempfile()?;
    std::fs::write(&file, source)?;
    let output = Command::new("python3").arg(file.path()).stderr(Stdio::inherit()).output()?;
    for line in String::from_utf8(output.stdout)?.lines() {
        if let [name, len, milliseconds] = line.split('\t').collect::<Vec<&str>>()[..] {
            bench.note(name, len.parse()?, milliseconds.parse()?);
        }
    }
    if output.status.success() { Ok(()) } else { Err("the Python baselines failed".into()) }
}
