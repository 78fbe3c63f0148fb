//! `ndstream info`.

use crate::failure::{CommandError, Result};
use ndstream::{ArrayFile, Device, DeviceChoice, Dtype, Error, format_shape};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Of a file with more arrays, only so many are described.
const MOST_ARRAYS: usize = 1000;

/// A line for each array in the files.
pub fn print_files(names: &[PathBuf], out: &mut impl Write) -> Result<()> {
    for name in names {
        let (paths, member): (Vec<PathBuf>, Option<&str>) = ArrayFile::locate(name)?;
        paths.iter().try_for_each(|path: &PathBuf| print_file(path, member, out))?;
    }
    Ok(())
}

fn print_file(path: &Path, member: Option<&str>, out: &mut impl Write) -> Result<()> {
    let line = |name: &str, array: &ArrayFile| {
        let colon: &str = if name.is_empty() { "" } else { ":" };
        format!("{}{colon}{name}  {}", path.display(), summary(array))
    };
    if let Some(member) = member {
        return Ok(writeln!(out, "{}", line(member, &ArrayFile::open_member(path, member)?))?);
    }
    let arrays = ArrayFile::open_all(path)?;
    let count: usize = arrays.len();
    if count == 0 {
        return Err(CommandError::file(path, "it holds no array; name another file"));
    }
    for (name, array) in arrays.take(MOST_ARRAYS) {
        match array {
            Ok(array) => writeln!(out, "{}", line(&name, &array))?,
            // One member that cannot be used should not hide the others.
            Err(error) if !name.is_empty() => writeln!(out, "{error}")?,
            Err(error) => return Err(error.into()),
        }
    }
    if count > MOST_ARRAYS {
        writeln!(out, "and {} more", count - MOST_ARRAYS)?;
    }
    Ok(())
}

fn summary(array: &ArrayFile) -> String {
    let (dtype, shape) = (array.dtype(), array.shape());
    let bytes = indicatif::BinaryBytes((shape.iter().product::<usize>() * dtype.size()) as u64);
    let names = array.dimensions().iter().map(|name| name.as_deref().unwrap_or("_"));
    let list = |items: Vec<&str>| Some(items.join(", ")).filter(|list: &String| !list.is_empty());
    let raw: Dtype = array.raw().dtype();
    let details: [Option<String>; 6] = [
        array.order().is_column_major().then(|| "Fortran order".into()),
        (raw != dtype).then(|| format!("stored as {raw}")),
        list(names.collect()).map(|names: String| format!("dimensions ({names})")),
        array.chunks().map(|chunks: &[usize]| format!("chunks {}", format_shape(chunks))),
        list(array.codecs().iter().map(String::as_str).collect())
            .map(|codecs| format!("codecs {codecs}")),
        array.units().map(|units: &str| format!("units {units}")),
    ];
    // Names and units come from the file, and must not steer the terminal.
    let details: String =
        details.into_iter().flatten().map(|detail| format!("  {detail}")).collect();
    format!("{dtype}  {}  {bytes}{}", format_shape(shape), details.replace(char::is_control, " "))
}

/// Having no GPU is something to report here, and no failure.
pub fn print(out: &mut impl Write) -> Result<()> {
    writeln!(out, "ndstream {}", env!("CARGO_PKG_VERSION"))?;
    match Device::gpu_count() {
        Ok(count) => {
            for ordinal in 0..count {
                match Device::cuda(ordinal) {
                    Ok(gpu) => describe(out, &gpu)?,
                    Err(error) => writeln!(out, "\ncuda:{ordinal} cannot be used: {error}")?,
                }
            }
        }
        Err(error @ Error::NoGpu { .. }) => writeln!(out, "\n{error}")?,
        Err(error) => writeln!(out, "\nno usable GPU: {error}")?,
    }
    describe(out, &Device::cpu())?;

    match DeviceChoice::from_env().and_then(|choice| Ok((choice, Device::open(choice)?))) {
        Ok((DeviceChoice::Auto, device)) => writeln!(out, "\ndefault: {device}")?,
        Ok((_, device)) => writeln!(out, "\ndefault: {device}, set by NDSTREAM_DEVICE")?,
        Err(error) => writeln!(out, "\ndefault: none; {error}")?,
    }
    Ok(())
}

pub fn describe(out: &mut impl Write, device: &Device) -> io::Result<()> {
    let info = device.info();
    writeln!(out, "\n{device}")?;
    let mut row = |name: &str, value: &dyn Display| writeln!(out, "  {name:20}{value}");
    if let Some((major, minor)) = info.driver_version() {
        row("driver", &format_args!("CUDA {major}.{minor}"))?;
    }
    if let Some((major, minor)) = info.compute_capability() {
        row("compute capability", &format_args!("{major}.{minor}"))?;
    }
    if let Some(bytes) = info.memory() {
        row("memory", &indicatif::BinaryBytes(bytes as u64))?;
    }
    row(if info.is_gpu() { "multiprocessors" } else { "cores" }, &info.processors())?;
    row("copy engines", &info.copy_engines())?;
    let (urgent, usual) = info.priorities().into_inner();
    row("stream priorities", &format_args!("{urgent} (most urgent) to {usual}"))
}
