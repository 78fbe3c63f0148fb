//! The command line. The doc comments are the text of `--help`.

use crate::decimal::Decimal;
use crate::expression;
use crate::size;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use ndstream::{DeviceChoice, SaveOptions};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  ndstream
  ndstream add a.npy b.npy -o sum.npy --iter 100
  ndstream eval \"(x - mean(x, axis=0)) / std(x, axis=0)\" x=samples.npy -o z.npy
  ndstream process x.npy -o y.npy --scale 0.5 --offset -1 --timeline run.svg";

const FILES: &str = "\
Inputs are .npy, .npz, Zarr, HDF5 or netCDF, and may be larger than memory. Outputs are .npy, .npz or .zarr.
scan.h5:entry/frames names one array of several, and -o ds.zarr:anomaly adds one to a group.
'day*.nc:t2m' joins the files that match.
A SIZE is written like 1MiB, 512k, 4MB, 1.5GiB or 4096.";

/// Computes on array files with upload, compute and download overlapped.
///
/// With no command, it adds two arrays of 32 Mi f32 100 times over, first serially and then on
/// 8 streams, checks the results, and shows the times and what overlapped.
#[derive(Parser)]
#[command(name = "ndstream", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
#[command(verbatim_doc_comment)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Option<Action>,
    #[command(flatten)]
    pub common: DeviceOptions,
}

#[derive(Subcommand)]
pub enum Action {
    /// Add B to A, once or many times
    #[command(after_help = FILES)]
    Add(AddArguments),
    /// Compute IN * scale + offset
    #[command(after_help = FILES)]
    Process(ProcessArguments),
    /// Compute a NumPy expression on files
    #[command(after_help = format!("{FILES}\n\n{}", function_list()))]
    Eval(EvalArguments),
    /// Check that the GPU and its driver compute what the CPU does
    Check(CheckArguments),
    /// List the arrays in files; with no file, list the devices, or say why there is no GPU
    Info {
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

#[derive(Args)]
pub struct AddArguments {
    /// The array to add to; the result has its shape and dtype
    #[arg(value_name = "A.npy")]
    pub a: PathBuf,
    /// The array to add, of the same dtype; it broadcasts to A's shape
    #[arg(value_name = "B.npy")]
    pub b: PathBuf,
    /// How many times to add B, one addition after another
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    pub iter: u32,
    #[command(flatten)]
    pub job: OutputOptions,
}

#[derive(Args)]
pub struct ProcessArguments {
    /// The array; the result has its shape and dtype
    #[arg(value_name = "IN.npy")]
    pub input: PathBuf,
    /// The factor, read in the file's dtype [default: 2]
    #[arg(long, value_name = "S", allow_hyphen_values = true)]
    pub scale: Option<Decimal>,
    /// What to add after scaling, read in the file's dtype [default: 1]
    #[arg(long, value_name = "O", allow_hyphen_values = true)]
    pub offset: Option<Decimal>,
    #[command(flatten)]
    pub job: OutputOptions,
}

#[derive(Args)]
pub struct EvalArguments {
    /// NumPy's syntax without "np.", in quotes, such as "x - mean(x, axis=0)"
    #[arg(allow_hyphen_values = true)]
    pub expression: String,
    /// The arrays that it uses, such as x=samples.npy
    #[arg(value_name = "NAME=FILE", value_parser = Binding::parse)]
    pub inputs: Vec<Binding>,
    /// Where to put the result, which may be an input; without it, a small result is printed
    #[arg(short, long, value_name = "OUT.npy")]
    pub output: Option<PathBuf>,
    /// Print the plan, and do not compute the result
    #[arg(long, conflicts_with = "timeline")]
    pub explain: bool,
    /// Share the work among the ranks that mpirun has started
    #[arg(long)]
    pub mpi: bool,
    #[command(flatten)]
    pub options: JobOptions,
}

#[derive(Args)]
pub struct CheckArguments {
    /// cuda, cuda:N or cpu [default: $NDSTREAM_DEVICE, or else cuda]
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// How long the sample of the suite may take
    #[arg(long, value_name = "N", default_value_t = 30, allow_negative_numbers = true)]
    pub seconds: u64,
    /// Run the whole suite, however long it takes
    #[arg(long, conflicts_with = "seconds")]
    pub all: bool,
    /// Choose another sample, other random programs and other data
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub seed: u64,
    /// How many processes share the work [default: one for each core, as far as the GPU's memory allows]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub processes: Option<std::num::NonZeroU8>,
    /// The command gives this to each process that it starts: its number, and how many there are
    #[arg(long, num_args = 2, hide = true)]
    pub part: Option<Vec<usize>>,
}

// What `add` and `process` share.
#[derive(Args)]
pub struct OutputOptions {
    /// Where to put the result; it appears whole or not at all, and may be an input
    #[arg(short, long, value_name = "OUT.npy")]
    pub output: PathBuf,
    #[command(flatten)]
    pub options: JobOptions,
}

// What every job on files takes.
#[derive(Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub common: DeviceOptions,
    /// Read packed or masked arrays as they are stored, with no scale, offset or NaN for fill values
    #[arg(long)]
    pub raw: bool,
    /// Join the files of a pattern, or of a NAME that is given several times, along this axis [default for a pattern: 0]
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true)]
    pub join: Option<isize>,
    /// Join them along a new axis in this place
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true, conflicts_with = "join")]
    pub stack: Option<isize>,
    /// The chunks of a Zarr output, such as -1,32,32, where -1 is a whole axis
    #[arg(long, value_name = "LENGTHS", value_delimiter = ',', allow_hyphen_values = true, value_parser = chunk_length, requires = "output")]
    pub chunks: Option<Vec<usize>>,
    /// The dimension names of a Zarr output, such as time,lat,lon [default: those of the inputs]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "output")]
    pub dims: Option<Vec<String>>,
    /// An attribute of a Zarr output, such as units=K
    #[arg(long, value_name = "NAME=TEXT", value_parser = attribute, requires = "output")]
    pub attr: Vec<(String, String)>,
    /// Chunks in flight; with 1, nothing overlaps
    #[arg(long, value_name = "N", help_heading = TUNING, allow_negative_numbers = true)]
    pub streams: Option<usize>,
    /// The most bytes of one array in a chunk
    #[arg(long, value_name = "SIZE", help_heading = TUNING, value_parser = size::parse)]
    pub chunk_size: Option<usize>,
    /// The most device memory, and the most pinned memory, to hold
    #[arg(long, value_name = "SIZE", help_heading = TUNING, value_parser = size::parse)]
    pub budget: Option<usize>,
}

fn chunk_length(text: &str) -> Result<usize, &'static str> {
    if text.trim() == "-1" {
        Ok(usize::MAX)
    } else {
        text.trim().parse().map_err(|_| "give a length, or -1 for a whole axis")
    }
}

fn attribute(argument: &str) -> Result<(String, String), &'static str> {
    argument
        .split_once('=')
        .map(|(name, text)| (name.into(), text.into()))
        .ok_or("write it as in units=K")
}

impl JobOptions {
    pub fn save_options(&self) -> SaveOptions {
        let options: SaveOptions =
            self.chunks.iter().cloned().fold(SaveOptions::new(), SaveOptions::chunks);
        let options: SaveOptions =
            self.attr.iter().fold(options, |options, (name, text)| options.attribute(name, text));
        self.dims.iter().fold(options, |options, names| {
            options.dimensions(names.iter().map(|name| name.trim()))
        })
    }
}

const TUNING: &str = "Tuning (chosen for each job if left out)";

// What every run takes.
#[derive(Args, Default)]
pub struct DeviceOptions {
    /// auto, cpu, cuda or cuda:N [default: $NDSTREAM_DEVICE, or else auto]
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// Save what ran when, as a picture (FILE.svg) or as a trace for Perfetto (FILE.json)
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(timeline_path))]
    pub timeline: Option<PathBuf>,
}

fn timeline_path(path: PathBuf) -> Result<PathBuf, &'static str> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg" | "json") => Ok(path),
        _ => Err("end the name in .svg for a picture, or in .json for Perfetto"),
    }
}

impl DeviceOptions {
    pub fn device_choice(&self) -> ndstream::Result<DeviceChoice> {
        self.device.map_or_else(DeviceChoice::from_env, Ok)
    }
}

/// A `NAME=FILE` of the command line.
#[derive(Clone)]
pub struct Binding {
    pub name: String,
    pub file: PathBuf,
}

impl Binding {
    fn parse(argument: &str) -> Result<Self, &'static str> {
        match argument.split_once('=') {
            None => Err("name each file, as in x=samples.npy, and put the expression in quotes"),
            Some((name, _)) if !expression::is_name(name) => {
                Err("put a name such as x or band_2 before the =, and the expression in quotes")
            }
            Some((_, "")) => Err("put the file right after the =, with no space"),
            Some((name, file)) => Ok(Self { name: name.into(), file: file.into() }),
        }
    }
}

/// The part of `--help` that lists the functions.
fn function_list() -> String {
    let mut names: Vec<&str> = Vec::from_iter(expression::callable());
    names.sort_unstable();
    let lines = names.chunks(9).map(|line: &[&str]| format!("\n  {}", line.join(" ")));
    format!("Functions:{}", String::from_iter(lines))
}
