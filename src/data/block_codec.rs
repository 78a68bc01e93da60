//! Blocks and parsed rows as bytes, column by column. The decoders trust their input.
//!
//! Every round decodes blocks, so they do not use the row-wise encoding of `io::packed_rows`, which
//! takes 13 ns for each entry where a column here takes 1.6 ns.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Block;
use super::sparse::{PREFETCH_DISTANCE, SparseRows, Values};
use crate::io::Rows;

pub fn encode_block(block: &Block) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(block.measure_bytes());
    let (ends, columns, values) = block.sparse.as_parts();
    write_slice(&mut bytes, &[block.dense_width]);
    for floats in [&block.targets, &block.weights, &block.offsets, &block.dense] {
        write_floats(&mut bytes, floats);
    }
    write_integers(&mut bytes, ends);
    write_integers(&mut bytes, columns);
    write_values(&mut bytes, values);
    bytes
}

pub fn decode_block(mut bytes: &[u8]) -> Block {
    let dense_width = read_vec(&mut bytes)[0];
    let [targets, weights, offsets, dense] = [(); 4].map(|()| read_floats(&mut bytes));
    let [ends, columns] = [(); 2].map(|()| read_integers(&mut bytes));
    let sparse = SparseRows::new(&ends, columns, read_values(&mut bytes));
    Block { targets, weights, offsets, dense_width, dense, sparse }
}

/// Without their groups and lines.
pub fn encode_rows(rows: &Rows) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(8 * rows.ids.len());
    for floats in [&rows.labels, &rows.weights, &rows.offsets] {
        write_floats(&mut bytes, floats);
    }
    write_integers(&mut bytes, &rows.ends);
    write_ids(&mut bytes, &rows.ids);
    write_values(&mut bytes, &Values::from_floats(&rows.values));
    bytes
}

/// Appends to `rows`.
pub fn decode_rows(mut bytes: &[u8], rows: &mut Rows) {
    for floats in [&mut rows.labels, &mut rows.weights, &mut rows.offsets] {
        floats.extend(read_floats(&mut bytes));
    }
    let start = rows.ids.len();
    rows.ends.extend(read_integers(&mut bytes).iter().map(|end| start as u32 + end));
    rows.lines.resize(rows.ends.len(), 0);
    read_ids(&mut bytes, &mut rows.ids);
    let values = read_values(&mut bytes);
    rows.values.extend((0..rows.ids.len() - start).map(|entry| values.get(entry)));
}

fn write_values(bytes: &mut Vec<u8>, values: &Values) {
    let (mantissas, floats): (&[i32], &[f64]) = match values {
        Values::Ones => (&[], &[]),
        Values::Decimals { mantissas, divisor } => (mantissas, std::slice::from_ref(divisor)),
        Values::Floats(floats) => (&[], floats),
    };
    write_slice(bytes, mantissas);
    write_slice(bytes, floats);
}

fn read_values(bytes: &mut &[u8]) -> Values {
    match (read_vec(bytes), read_vec(bytes)) {
        (_, floats) if floats.is_empty() => Values::Ones,
        (mantissas, floats) if mantissas.is_empty() => Values::Floats(floats),
        (mantissas, floats) => Values::Decimals { mantissas, divisor: floats[0] },
    }
}

/// The differences of the low halves, which are small where ids ascend, and the high halves if any
/// is not 0.
pub fn write_ids(bytes: &mut Vec<u8>, ids: &[u64]) {
    let differences = ids.array_windows().map(|[a, b]| b.wrapping_sub(*a));
    let low = ids.first().copied().into_iter().chain(differences).map(|x| x as u32);
    write_integers(bytes, &Vec::from_iter(low));
    let has_high = ids.iter().fold(0, |all, id| all | id) >> 32 != 0;
    let high = ids.iter().take_while(|_| has_high).map(|id| (id >> 32) as u32);
    write_integers(bytes, &Vec::from_iter(high));
}

/// Appends to `ids`.
pub fn read_ids(bytes: &mut &[u8], ids: &mut Vec<u64>) {
    let (start, mut low) = (ids.len(), 0u32);
    ids.extend(read_integers(bytes).iter().map(|difference| {
        low = low.wrapping_add(*difference);
        u64::from(low)
    }));
    let halves = ids[start..].iter_mut().zip(read_integers(bytes));
    halves.for_each(|(id, high)| *id |= u64::from(high) << 32);
}

fn write_slice<T: Pod>(bytes: &mut Vec<u8>, items: &[T]) {
    bytes.extend(size_of_val(items).to_ne_bytes());
    bytes.extend_from_slice(cast_slice(items));
}

fn read_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let (length, remainder) = bytes.split_first_chunk().expect("a length was written");
    let prefix;
    (prefix, *bytes) = remainder.split_at(usize::from_ne_bytes(*length));
    prefix
}

fn read_vec<T: Pod>(bytes: &mut &[u8]) -> Vec<T> {
    let prefix = read_bytes(bytes);
    let mut items = vec![T::zeroed(); prefix.len() / size_of::<T>()];
    cast_slice_mut(&mut items).copy_from_slice(prefix);
    items
}

/// Labels and the intercept's column take one byte a row.
fn write_floats(bytes: &mut Vec<u8>, floats: &[f64]) {
    let to_i8 = |x: &f64| Some(*x as i8).filter(|narrowed| f64::from(*narrowed) == *x);
    let narrowed: Option<Vec<i8>> = floats.iter().map(to_i8).collect();
    write_slice(bytes, narrowed.as_deref().unwrap_or_default());
    write_slice(bytes, if narrowed.is_some() { &[] } else { floats });
}

fn read_floats(bytes: &mut &[u8]) -> Vec<f64> {
    let (narrowed, floats) = (read_bytes(bytes), read_vec(bytes));
    if narrowed.is_empty() {
        floats
    } else {
        narrowed.iter().map(|x| f64::from(*x as i8)).collect()
    }
}

/// Frequent features have low indices, so most take one or two bytes. Lengths are stored separately,
/// in two bits each, so decoding has no branch (Stream VByte; Lemire, Kurz and Rupp, 2018).
pub fn write_integers(bytes: &mut Vec<u8>, integers: &[u32]) {
    let (mut lengths, mut data) =
        (vec![0u8; integers.len().div_ceil(4)], vec![0u8; 4 * integers.len() + 16]);
    let mut end = 0;
    for (lengths, quad) in lengths.iter_mut().zip(integers.chunks(4)) {
        for (position, integer) in quad.iter().enumerate() {
            let extra_bytes = (integer | 1).ilog2() as usize / 8;
            data[end..end + 4].copy_from_slice(&integer.to_le_bytes());
            *lengths |= (extra_bytes as u8) << (2 * position);
            end += extra_bytes + 1;
        }
    }
    write_slice(bytes, &[integers.len()]);
    write_slice(bytes, &lengths);
    write_slice(bytes, &data[..end + 16]);
}

pub fn read_integers(bytes: &mut &[u8]) -> Vec<u32> {
    let (count, lengths, mut data): (usize, _, _) =
        (read_vec(bytes)[0], read_bytes(bytes), read_bytes(bytes));
    let mut integers = Vec::with_capacity(4 * lengths.len() + PREFETCH_DISTANCE);
    integers.resize(4 * lengths.len(), 0);
    for (quad, lengths) in integers.as_chunks_mut::<4>().0.iter_mut().zip(lengths) {
        let (window, mut end) = (data.first_chunk::<16>().expect("the digits are padded"), 0);
        for (position, integer) in quad.iter_mut().enumerate() {
            let extra_bytes = usize::from(lengths >> (2 * position) & 3);
            let word = u32::from_le_bytes(*window[end..].first_chunk().expect("it is within 12"));
            *integer = word & [0xff, 0xffff, 0xff_ffff, u32::MAX][extra_bytes];
            end += extra_bytes + 1;
        }
        data = &data[end..];
    }
    integers.truncate(count);
    integers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_length_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..40 {
            let integers: Vec<u32> =
                (0..count).map(|_| random.u32(..) >> random.u8(..32)).collect();
            let mut bytes = Vec::new();
            write_integers(&mut bytes, &integers);
            assert_eq!(read_integers(&mut &bytes[..]), integers);
        }
    }

    #[test]
    fn rows_with_any_ids_and_values_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut expected, mut actual) = (Rows::default(), Rows::default());
        for (id_shift, divisor) in [(50, 0.0), (0, 100.0), (31, 3.0), (64, 1.0)] {
            let mut rows = Rows::default();
            for row in 0..20 {
                for _ in 0..random.usize(..5) * usize::from(id_shift < 64) {
                    let value =
                        if divisor == 0.0 { 1.0 } else { f64::from(random.i8(..)) / divisor };
                    rows.push_feature(random.u64(..) >> id_shift, value);
                }
                let (label, weight) = (f64::from(random.i8(..)), 1.0 + divisor * random.f64());
                rows.end_row(crate::io::rows::RowMetadata {
                    label,
                    weight,
                    offset: -divisor,
                    line: 0,
                });
                expected.copy_row(&rows, row);
            }
            decode_rows(&encode_rows(&rows), &mut actual);
            assert_eq!(actual, expected);
        }
    }
}
