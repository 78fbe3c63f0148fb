//! A transpose through tiles of shared memory, in a two-dimensional grid.

use example_kernels::cooperative::{TILE, TRANSPOSE};
use ndarray::Array2;
use ndstream::{Device, DeviceArray, LaunchOptions};

/// Neither is a multiple of the tile's side.
const ROWS: usize = 300;
const COLUMNS: usize = 517;

fn main() -> ndstream::Result<()> {
    let device = Device::best()?;
    let matrix = Array2::from_shape_simple_fn((ROWS, COLUMNS), fastrand::f32);
    let input = DeviceArray::from_array(&device, &matrix)?;
    let mut output =
        DeviceArray::from_array(&device, &Array2::from_elem((COLUMNS, ROWS), f32::NAN))?;

    let tiles = |len: usize| len.div_ceil(TILE) as u32;
    let grid = LaunchOptions::new().grid_3d([tiles(COLUMNS), tiles(ROWS), 1]);
    let arguments = (&input, ROWS as u32, COLUMNS as u32, &mut output);
    device.stream()?.launch_with(TRANSPOSE, grid, arguments)?;

    assert_eq!(output.to_array()?, matrix.t());
    println!("a {ROWS} x {COLUMNS} matrix was transposed on {device}");
    Ok(())
}
