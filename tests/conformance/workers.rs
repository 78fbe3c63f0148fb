//! Runs the cases in other processes, since a trap costs a process its device.
//!
//! A worker is the calling test, started again with the number of its first case. It prints a line
//! for each case, and ends when its device is lost. The next worker goes on from there.

use crate::trial::Trial;
use conformance_kernels::Group;
use ndstream::Device;
use std::process::Command;

const FIRST_CASE: &str = "NDSTREAM_CONFORMANCE_FIRST_CASE";
const AGREES: &str = "agrees: ";
const DIFFERS: &str = "DIFFERS: ";

/// Enough for the cases that recurse, or call through pointers.
const STACK_BYTES: usize = 16 << 10;

pub struct Verdicts {
    pub agreeing: Vec<String>,
    pub differing: Vec<String>,
}

/// Tries every case. In a worker, this does not return.
pub fn try_all(groups: &[Group], device: fn() -> Device) -> Verdicts {
    let cases: Vec<(&Group, usize)> =
        groups.iter().flat_map(|group| (0..group.cases.len()).map(move |k| (group, k))).collect();
    if let Ok(first) = std::env::var(FIRST_CASE) {
        work(&device(), &cases[first.parse().unwrap()..]);
    }

    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut lines: Vec<String> = Vec::new();
    while let Some(&next) = cases.get(lines.len()) {
        let output = Command::new(std::env::current_exe().unwrap())
            .args([&test, "--exact", "--include-ignored", "--nocapture"])
            .env(FIRST_CASE, lines.len().to_string())
            .output()
            .unwrap();
        let before = lines.len();
        let printed = String::from_utf8_lossy(&output.stdout);
        let is_verdict = |line: &&str| line.starts_with(AGREES) || line.starts_with(DIFFERS);
        lines.extend(printed.lines().filter(is_verdict).map(String::from));
        if lines.len() == before {
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code().is_none(), "a worker could not start: {printed}{said}");
            lines.push(format!("{DIFFERS}{}: it ended its process: {said}", name(next)));
        }
    }
    let (agreeing, differing) = lines.into_iter().partition(|line| line.starts_with(AGREES));
    Verdicts { agreeing, differing }
}

fn work(device: &Device, cases: &[(&Group, usize)]) -> ! {
    // Many operands panic on the host, as a zero divisor does, and are then left out.
    std::panic::set_hook(Box::new(|_| {}));
    device.reserve_stack(STACK_BYTES).unwrap();
    println!();
    for &(group, number) in cases {
        match (Trial { device, group, number }).run() {
            Ok(detail) => println!("{AGREES}{}: {detail}", name((group, number))),
            Err(detail) => println!("{DIFFERS}{}: {}", name((group, number)), one_line(&detail)),
        }
        if device.synchronize().is_err() {
            break;
        }
    }
    std::process::exit(0)
}

fn name((group, number): (&Group, usize)) -> String {
    let kernel = group.kernel.name().trim_end_matches("_kernel");
    format!("{kernel} {number} `{}`", one_line(group.cases[number].source))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
