//! What every job of the command starts and ends with: its inputs, its engine and its timeline.

use crate::arguments::JobOptions;
use crate::failure::{CommandError, Result};
use crate::progress::ProgressDisplay;
use ndstream::ndarray::Axis;
use ndstream::{ArrayFile, Device, DeviceChoice, Engine, TimelineFile};
use std::path::{Path, PathBuf};

/// An array that the command line names.
pub struct InputFile {
    /// The name as the user wrote it.
    pub name: PathBuf,
    /// The files that it stands for.
    pub paths: Vec<PathBuf>,
    pub array: ArrayFile,
}

/// Raises this process's limit on open files as far as it may. Each file of a pattern stays open, and the usual
/// limit of 1,024 is under three years of days.
fn allow_many_open_files() {
    #[cfg(unix)]
    {
        let mut limit: libc::rlimit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the two calls only write and read `limit`. If either fails, the old limit stays.
        unsafe {
            if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
                libc::setrlimit(
                    libc::RLIMIT_NOFILE,
                    &libc::rlimit { rlim_cur: limit.rlim_max, ..limit },
                );
            }
        }
    }
}

/// Opens the array that one or more names stand for.
pub fn open_input(names: &[&Path], options: &JobOptions) -> Result<InputFile> {
    let (mut paths, mut parts): (Vec<PathBuf>, Vec<ArrayFile>) = (Vec::new(), Vec::new());
    allow_many_open_files();
    for name in names {
        paths.extend(ArrayFile::locate(name)?.0);
        parts.extend(ArrayFile::glob(name)?);
    }
    let name: &Path = names[0];
    // A pattern that happens to match one file must still give the shape that it gives for many.
    let is_one_file: bool = paths.len() == 1
        && name.as_os_str().as_encoded_bytes().starts_with(paths[0].as_os_str().as_encoded_bytes());
    let rank: usize = parts[0].shape().len() + usize::from(options.stack.is_some());
    let axis = |number: isize| {
        Axis(if number < 0 {
            rank.checked_add_signed(number).unwrap_or(rank)
        } else {
            number as usize
        })
    };
    let array: ArrayFile = match options.stack {
        _ if is_one_file => parts.remove(0),
        Some(number) => ArrayFile::stack(axis(number), &parts)?,
        None => ArrayFile::concatenate(axis(options.join.unwrap_or(0)), &parts)?,
    };
    if let extra @ 1.. = array.ignored_bytes() {
        let name = name.display();
        crate::printing::tell(format_args!(
            "warning: {name}: ignoring {extra} bytes after the array"
        ));
    }
    let array: ArrayFile = if options.raw { array.raw() } else { array };
    Ok(InputFile { name: name.to_owned(), paths, array })
}

/// The engine of one job, with the progress bar and the timeline that report on it.
pub struct JobContext {
    pub engine: Engine,
    pub progress: ProgressDisplay,
    timeline_file: Option<TimelineFile>,
}

impl JobContext {
    /// Checks the paths before any work, and makes the engine. Of several ranks, only the one
    /// that `is_first` records a timeline.
    pub fn prepare<'a>(
        options: &JobOptions,
        device: &Device,
        is_first: bool,
        inputs: impl IntoIterator<Item = &'a InputFile>,
        output: Option<&Path>,
    ) -> Result<Self> {
        let timeline = options.common.timeline.as_deref().filter(|_| is_first);
        check_paths(&Vec::from_iter(inputs), output, timeline)?;
        let is_packed = |path: &&Path| {
            output_file(path).is_dir() && ArrayFile::open(path).is_ok_and(|old| old.is_packed())
        };
        if let Some(output) = output.filter(|_| options.raw).filter(is_packed) {
            let problem: &str = "it is packed or masked, and raw values would lose that meaning; give -o another name";
            return Err(CommandError::file(output, problem));
        }
        crate::interrupt::discard_drafts_on_signals(is_first);
        let timeline_file = timeline.map(TimelineFile::create).transpose()?;

        if options.common.device_choice()? == DeviceChoice::Auto {
            crate::printing::tell(format_args!("using {device}: {}", device.why()));
        }

        let progress = ProgressDisplay::new();
        let mut builder =
            Engine::builder(device).record(timeline.is_some()).on_progress(progress.follower());
        if let Some(streams) = options.streams {
            builder = builder.streams(streams);
        }
        if let Some(bytes) = options.chunk_size {
            builder = builder.chunk_size(bytes);
        }
        if let Some(bytes) = options.budget {
            builder = builder.budget(bytes);
        }
        Ok(Self { engine: builder.build()?, progress, timeline_file })
    }

    /// Saves the timeline of the engine's last job, if one was asked for. Call it before the output
    /// is committed, so that no failure can follow a change to that.
    pub fn save_timeline(&mut self, title: &str) -> Result<()> {
        self.progress.wait("saving");
        match self.timeline_file.take().zip(self.engine.timeline()) {
            Some((file, timeline)) => Ok(file.save(&timeline, title)?),
            None => Ok(()),
        }
    }
}

/// Refuses an output or a timeline that would destroy something, or be lost.
fn check_paths(
    inputs: &[&InputFile],
    output: Option<&Path>,
    timeline: Option<&Path>,
) -> Result<()> {
    if output == Some(Path::new("-")) {
        return Err(CommandError::Other(
            "an array cannot go to stdout; give -o a file, or ./- for one of that name".into(),
        ));
    }
    let output: Option<PathBuf> = output.map(output_file);
    let mut used = inputs.iter().flat_map(|input| &input.paths).chain(&output);
    match timeline.filter(|path| used.any(|file: &PathBuf| is_within(path, file))) {
        Some(path) => Err(CommandError::file(
            path,
            "it is an input or the output; give --timeline another name",
        )),
        None => Ok(()),
    }
}

/// Returns an output's path without its member, if its archive or group exists.
fn output_file(output: &Path) -> PathBuf {
    ArrayFile::locate(output).map_or_else(|_| output.to_owned(), |(mut paths, _)| paths.remove(0))
}

/// Whether `path` is `other`, or lies in that directory, once links are followed.
fn is_within(path: &Path, other: &Path) -> bool {
    /// Linux follows no more than this many links.
    const MOST_LINKS: usize = 40;
    // A file that does not exist yet has no canonical path, but its directory has.
    let real = |path: &Path| {
        let next = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
        let last =
            std::iter::successors(std::path::absolute(path).ok(), next).take(MOST_LINKS).last()?;
        Some(last.parent()?.canonicalize().ok()?.join(last.file_name()?))
    };
    real(path).zip(real(other)).is_some_and(|(path, other)| path.starts_with(other))
}
