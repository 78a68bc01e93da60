//! Long arrays of numbers as base64 of their little-endian bytes: exact, and quick to read.
//! Use it on a field as `#[serde(with = "packed")]`.

use std::borrow::{Borrow, Cow};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer};

const _: () = assert!(cfg!(target_endian = "little"), "packed arrays are little-endian");

pub fn encode<T: Pod>(numbers: &[T]) -> String {
    BASE64_STANDARD.encode(bytemuck::cast_slice(numbers))
}

pub fn decode<T: Pod>(text: &[u8]) -> Result<Vec<T>> {
    let mut numbers = vec![T::zeroed(); (text.len() / 4 * 3 + 3).div_ceil(size_of::<T>())];
    let byte_count = BASE64_STANDARD.decode_slice(text, bytemuck::cast_slice_mut(&mut numbers))?;
    ensure!(byte_count % size_of::<T>() == 0, "a packed array ends in the middle of a number");
    numbers.truncate(byte_count / size_of::<T>());
    Ok(numbers)
}

pub fn serialize<T: Pod, S: Serializer>(
    numbers: &impl Borrow<Vec<T>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&encode(numbers.borrow()))
}

pub fn deserialize<'de, T, V, D>(deserializer: D) -> Result<V, D::Error>
where
    T: Pod,
    V: From<Vec<T>> + Borrow<Vec<T>>,
    D: Deserializer<'de>,
{
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
    let Text(text) = Text::deserialize(deserializer)?;
    decode(text.as_bytes()).map(V::from).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_base64_of_little_endian_bytes() {
        // From Python's `b64encode(struct.pack("<2d", 1, -2.5))`, and the same with `<2I`.
        assert_eq!(encode(&[1.0, -2.5f64]), "AAAAAAAA8D8AAAAAAAAEwA==");
        assert_eq!(encode(&[1, 258u32]), "AQAAAAIBAAA=");
    }

    #[test]
    fn arrays_of_every_padding_length_round_trip() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 0..20 {
            let words: Vec<u64> = (0..length).map(|_| rng.u64(..)).collect();
            assert_eq!(decode::<u64>(encode(&words).as_bytes()).unwrap(), words);
            let bytes: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            assert_eq!(decode::<u8>(encode(&bytes).as_bytes()).unwrap(), bytes);
        }
    }

    #[test]
    fn corrupt_arrays_are_rejected() {
        let error = decode::<f64>(encode(&[0u8; 12]).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("in the middle of a number"));
        for text in ["A", "AAA", "AA!A", "AAAA\n"] {
            assert!(decode::<u8>(text.as_bytes()).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_packed_field_preserves_values_that_json_lacks() {
        #[derive(serde::Serialize, Deserialize)]
        struct Weights(#[serde(with = "super")] Vec<f64>);
        let values = [f64::NAN, f64::NEG_INFINITY, -0.0, f64::from_bits(u64::MAX)];
        // Other JSON writers escape a slash, and then the string cannot be borrowed.
        let json = serde_json::to_string(&Weights(values.into())).unwrap().replace('/', r"\/");
        let Weights(actual) = serde_json::from_str(&json).unwrap();
        assert!(actual.into_iter().map(f64::to_bits).eq(values.map(f64::to_bits)));
    }
}
