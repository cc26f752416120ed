//! The buffers and arguments that every kernel takes.

use std::sync::LazyLock;

use cloison_ir::interpret::Arg;

use crate::generate::{CELLS_PER_ITEM, COUNTERS, Case, INPUT_LENGTH};

/// The size of the argument `shared`, with a `ulong` for each work-item of the largest group.
const LOCAL_BYTES: u64 = 160 * 8;

/// The position of `shared` and `n` among the buffers.
const SCALARS_AT: usize = 6;

/// `bits`, `floats` and `doubles`
static INPUTS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut word = |_| if rng.u8(..4) == 0 { rng.u32(..9) } else { rng.u32(..) }.to_le_bytes();
    let bits = (0..2 * INPUT_LENGTH).flat_map(&mut word).collect();
    let mut number = |_| match rng.usize(..100) {
        special @ 0..5 => [0.0, -0.0, f64::INFINITY, f64::NAN, 3e9][special],
        5..30 => f64::from(rng.i8(..)) / 2.0,
        _ => (rng.f64() - 0.5) * 200.0,
    };
    let numbers: Vec<f64> = (0..INPUT_LENGTH).map(&mut number).collect();
    let floats = numbers.iter().flat_map(|&number| (number as f32).to_le_bytes()).collect();
    [bits, floats, numbers.iter().flat_map(|number| number.to_le_bytes()).collect()]
});

/// The contents of the buffers, in the order of the kernel's parameters.
pub type Buffers = Vec<Vec<u8>>;

pub fn buffers(case: &Case) -> Buffers {
    let items = case.range.global_size.iter().product::<u64>() as usize;
    let mut buffers = vec![vec![0; 4 * items], vec![0; 4 * COUNTERS]];
    buffers.extend(INPUTS.iter().cloned());
    buffers.push(INPUTS[0][..4 * case.n as usize].to_vec());
    // Every byte is below 64, so no float is a NaN.
    let area = |size| (0..size * items * CELLS_PER_ITEM).map(|i| (i % 61) as u8).collect();
    buffers.extend(case.areas.iter().map(|ty| area(ty.size())));
    buffers
}

pub fn arguments(case: &Case, addresses: &[u64]) -> Vec<Arg> {
    let mut args: Vec<_> = addresses.iter().copied().map(Arg::address).collect();
    let scalars = [Arg::Local(LOCAL_BYTES), Arg::Bytes(case.n.to_le_bytes().into())];
    args.splice(SCALARS_AT..SCALARS_AT, scalars);
    args
}

/// Describes the first difference.
pub fn compare(case: &Case, expected: &Buffers, found: &Buffers) -> Result<(), String> {
    for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
        if expected == found {
            continue;
        }
        let area = index.checked_sub(SCALARS_AT);
        let ty = area.map_or(crate::tree::Ty::UINT, |area| case.areas[area]);
        // The fourth lane of three holds anything.
        let used = ty.elem.bytes * ty.lanes;
        let cells = expected.chunks(ty.size()).zip(found.chunks(ty.size()));
        let mut wrong =
            cells.enumerate().filter(|(_, (a, b))| a.iter().take(used).ne(b.iter().take(used)));
        if let Some((cell, (expected, found))) = wrong.next() {
            let names = ["out", "counters", "bits", "floats", "doubles", "edge"];
            let name = area.map_or_else(|| names[index].into(), |area| format!("a{area}"));
            let more = wrong.count();
            return Err(format!(
                "{name}[{cell}] is {found:02x?}, not {expected:02x?} ({more} more)"
            ));
        }
    }
    Ok(())
}
