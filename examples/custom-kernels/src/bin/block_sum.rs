//! A sum in two launches: many blocks each add up a share, then one block adds up their totals.

use approx::assert_relative_eq;
use example_kernels::cooperative::BLOCK_SUM;
use ndarray::Array1;
use ndstream::{Device, DeviceArray, LaunchOptions};

const BLOCKS: u32 = 64;

fn main() -> ndstream::Result<()> {
    let device = Device::best()?;
    let values = Array1::from_shape_simple_fn(1_000_003, fastrand::f32);
    let on_device = DeviceArray::from_array(&device, &values)?;
    let mut totals = DeviceArray::zeros(&device, BLOCKS as usize)?;
    let mut sum = DeviceArray::zeros(&device, 1)?;

    // Blocks cannot wait for each other, but the second launch waits for all of the first.
    let grid = |blocks: u32| LaunchOptions::new().grid(blocks);
    let stream = device.stream()?;
    stream.launch_with(BLOCK_SUM, grid(BLOCKS), (&on_device, &mut totals))?;
    stream.launch_with(BLOCK_SUM, grid(1), (&totals, &mut sum))?;

    let sum = sum.to_array()?[0];
    assert_relative_eq!(f64::from(sum), values.mapv(f64::from).sum(), max_relative = 1e-6);
    println!("{} values add up to {sum} on {device}", values.len());
    Ok(())
}
