//! `ndstream check`.
//!
//! Compiling takes most of the time, and older drivers compile only one kernel at a time in a process. So the command
//! starts a copy of itself for each core, which checks one part of the suite. Each copy prints lines of JSON: first numbers,
//! which tell its progress, and last its findings.

use crate::arguments::CheckArguments;
use crate::failure::{CommandError, Result};
use crate::progress::ProgressDisplay;
use ndstream::check::{Check, CheckReport};
use ndstream::{Device, DeviceChoice};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

/// One fault usually shows in many programs, and a report needs only the shortest few.
const MOST_SHOWN: usize = 20;

/// The progress bar counts in these steps.
const STEPS: usize = 1000;

/// The driver takes up to about half of this much of a GPU's memory for each process.
const BYTES_FOR_PROCESS: usize = 1 << 30;

/// The fields of a [`CheckReport`]: the number of results, the share of the suite, and the differences.
type Findings = (usize, f64, Vec<String>);

pub fn run(arguments: &CheckArguments, out: &mut impl Write) -> Result<()> {
    // A check of the CPU device says nothing of a GPU, so it must be asked for by name.
    let device: Device = match arguments.device.map_or_else(DeviceChoice::from_env, Ok)? {
        DeviceChoice::Auto => Device::cuda(0)?,
        choice => Device::open(choice)?,
    };
    if let Some(part) = &arguments.part {
        return check_part(arguments, &device, part[0], part[1], out);
    }
    let (system, processor): (&str, &str) = (env::consts::OS, env::consts::ARCH);
    writeln!(out, "ndstream {} on {system}, {processor}", env!("CARGO_PKG_VERSION"))?;
    crate::info::describe(out, &device)?;

    let cores: usize = thread::available_parallelism().map_or(1, usize::from);
    let that_fit: usize =
        device.info().memory().map_or(cores, |bytes: usize| (bytes / BYTES_FOR_PROCESS).max(1));
    let parts: usize = arguments.processes.map_or(cores.min(that_fit), |count| count.get().into());
    let progress: ProgressDisplay = ProgressDisplay::new();
    progress.begin("checking");
    let findings: Vec<Findings> = thread::scope(|scope| {
        let start = |part: usize| {
            let follow = progress.follower();
            scope.spawn(move || check_in_process(part, parts, follow))
        };
        let threads = Vec::from_iter((0..parts).map(start));
        threads
            .into_iter()
            .map(|thread| thread.join().expect("it only reads lines"))
            .collect::<Result<_>>()
    })?;
    drop(progress);
    print(findings, arguments.seed, out)
}

/// Checks one part of the suite in this process, for the process that started it.
fn check_part(
    arguments: &CheckArguments,
    device: &Device,
    part: usize,
    parts: usize,
    out: &mut impl Write,
) -> Result<()> {
    let time: Duration = Duration::from_secs(arguments.seconds);
    let check: Check = if arguments.all { Check::all() } else { Check::sample(time) };
    let tell = |share: f64| {
        // If nobody reads the lines any more, nobody wants the findings either.
        if writeln!(out, "{share}").and_then(|()| out.flush()).is_err() {
            std::process::exit(1);
        }
    };
    let CheckReport { results, share, differences, .. } =
        check.seed(arguments.seed).part(part, parts).run(device, tell)?;
    Ok(writeln!(out, "{}", serde_json::json!([results, share, differences]))?)
}

/// Has a copy of this process check one part of the suite, and tells `follow` how far that has come.
fn check_in_process(part: usize, parts: usize, follow: impl Fn(usize, usize)) -> Result<Findings> {
    let cannot_start = |error: io::Error| {
        CommandError::Other(format!(
            "the check cannot start its processes: {error}; lower `--processes`"
        ))
    };
    let mut child: Child = Command::new(env::current_exe().map_err(cannot_start)?)
        .args(env::args_os().skip(1))
        .args(["--part", &part.to_string(), &parts.to_string()])
        // The driver's cache on disk would drop the user's own kernels to make room for thousands of these.
        .env("CUDA_CACHE_DISABLE", "1")
        .stdout(Stdio::piped())
        .spawn()
        .map_err(cannot_start)?;
    let mut findings: Option<Findings> = None;
    for line in BufReader::new(child.stdout.take().expect("the output is piped")).lines() {
        let line: String = line?;
        match line.parse::<f64>() {
            Ok(share) => follow((share * STEPS as f64) as usize, STEPS),
            Err(_) => findings = serde_json::from_str(&line).ok(),
        }
    }
    let status = child.wait()?;
    Ok(findings.unwrap_or_else(|| {
        let difference: String = format!(
            "the process for part {part} of {parts} ended early ({status}); if the GPU is short of \
             memory, lower `--processes`"
        );
        (0, 0.0, vec![difference])
    }))
}

fn print(findings: Vec<Findings>, seed: u64, out: &mut impl Write) -> Result<()> {
    let results: usize = findings.iter().map(|part: &Findings| part.0).sum();
    let share: f64 = findings.iter().map(|part: &Findings| part.1).sum();
    let mut differences: Vec<String> =
        findings.into_iter().flat_map(|part: Findings| part.2).collect();
    writeln!(
        out,
        "\ncompared {results} results with the CPU's: {:.1}% of the suite, with seed {seed}",
        100.0 * share
    )?;
    if differences.is_empty() {
        return Ok(writeln!(out, "no differences")?);
    }
    differences.sort_by_key(String::len);
    for difference in differences.iter().take(MOST_SHOWN) {
        writeln!(out, "\n{difference}")?;
    }
    Err(CommandError::Other(format!(
        "found {} differences, so this device may give wrong results; report all of this output with that \
         of `nvidia-smi`, and until it is mended use another driver or the CPU device",
        differences.len()
    )))
}
