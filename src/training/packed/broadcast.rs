//! The model's features and a round's vectors, as one binary file in which each mapper looks up the
//! entries that it uses: the ids in ascending order, their feature indices, and then the vectors.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytemuck::{Pod, cast_slice};
use serde::{Deserialize, Serialize};

use crate::data::FeatureSpace;
use crate::linalg::Vector;

/// A space with its feature indices in ascending order of id.
#[derive(Clone, Copy, Default)]
pub struct FeatureIndex<'a> {
    pub ids: &'a [u64],
    pub sorted_indices: &'a [u32],
}

/// What mappers need to find the parts of a broadcast.
#[derive(Serialize, Deserialize)]
pub struct BroadcastLayout {
    pub width: usize,
    /// For each vector, whether all its entries are exact in single precision.
    is_single: Vec<bool>,
}

/// A broadcast that has been divided into its parts.
pub struct Broadcast<'a> {
    ids: &'a [[u8; 8]],
    indices: &'a [[u8; 4]],
    vectors: Vec<(bool, &'a [u8])>,
}

impl BroadcastLayout {
    pub fn new(space: &FeatureSpace, vectors: &[Vector]) -> Self {
        let is_single = |vector: &Vector| vector.iter().all(|x| f64::from(*x as f32) == *x);
        Self { width: space.get_width(), is_single: vectors.iter().map(is_single).collect() }
    }

    pub fn write_broadcast(
        &self,
        FeatureIndex { ids, sorted_indices }: FeatureIndex,
        vectors: &[Vector],
        writer: &mut dyn Write,
    ) -> io::Result<()> {
        write_mapped(sorted_indices, |index| ids[*index as usize - 1], writer)?;
        writer.write_all(cast_slice(sorted_indices))?;
        vectors.iter().zip(&self.is_single).try_for_each(|(vector, is_single)| match is_single {
            true => write_mapped(vector, |x| *x as f32, writer),
            false => writer.write_all(cast_slice(vector)),
        })
    }

    pub fn split_broadcast<'a>(&self, mut bytes: &'a [u8]) -> Result<Broadcast<'a>> {
        let mut take =
            |length: usize| bytes.split_off(..length).context("the job file is truncated");
        let ids = take(8 * (self.width - 1))?.as_chunks().0;
        let indices = take(4 * (self.width - 1))?.as_chunks().0;
        let take_vector =
            |&is_single| Ok((is_single, take(self.width * if is_single { 4 } else { 8 })?));
        let vectors = self.is_single.iter().map(take_vector).collect::<Result<_>>()?;
        Ok(Broadcast { ids, indices, vectors })
    }
}

fn write_mapped<S, T: Pod>(
    items: &[S],
    convert: impl Fn(&S) -> T,
    writer: &mut dyn Write,
) -> io::Result<()> {
    items.chunks(1 << 14).try_for_each(|chunk| {
        writer.write_all(cast_slice(&Vec::from_iter(chunk.iter().map(&convert))))
    })
}

impl Broadcast<'_> {
    /// The feature index of each of the ascending `ids`. Each search gallops from the last match.
    pub fn find_indices(&self, ids: &[u64]) -> Result<Vec<u32>> {
        let mut position = 0;
        let find_index = |id: &u64| {
            let is_before = |other: &[u8; 8]| u64::from_le_bytes(*other) < *id;
            let mut step = 1;
            while self.ids.get(position + step).is_some_and(is_before) {
                (position, step) = (position + step, 2 * step);
            }
            position +=
                self.ids[position..self.ids.len().min(position + step)].partition_point(is_before);
            let is_found = self.ids.get(position) == Some(&id.to_le_bytes());
            let index = is_found.then(|| u32::from_le_bytes(self.indices[position]));
            index.with_context(|| format!("the shard has the feature {id}, which the model lacks"))
        };
        ids.iter().map(find_index).collect()
    }

    /// The entries of each vector at `indices`.
    pub fn gather_vectors(&self, indices: &[u32]) -> Vec<Vector> {
        let indices = indices.iter().map(|index| *index as usize);
        let gather = |&(is_single, bytes): &(bool, &[u8])| match is_single {
            true => {
                indices.clone().map(|i| f32::from_le_bytes(bytes.as_chunks().0[i]).into()).collect()
            }
            false => indices.clone().map(|i| f64::from_le_bytes(bytes.as_chunks().0[i])).collect(),
        };
        self.vectors.iter().map(gather).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapper_finds_the_exact_entries_of_any_subset_of_the_features() {
        let mut random = fastrand::Rng::with_seed(1);
        let ids = Vec::from_iter((0..500).map(|_| random.u64(..)));
        let space = FeatureSpace { has_intercept: true, ids, centres: Vector::zeros(1) };
        let vectors = [1.0, 0.1].map(|scale| (0..501).map(|i| scale * f64::from(i)).collect());
        let (layout, sorted_indices) =
            (BroadcastLayout::new(&space, &vectors), &space.sort_indices_by_id());
        let (index, mut bytes) = (FeatureIndex { ids: &space.ids, sorted_indices }, Vec::new());
        layout.write_broadcast(index, &vectors, &mut bytes).unwrap();
        assert_eq!(bytes.len(), 500 * 12 + 501 * 12);
        assert!(layout.split_broadcast(&bytes[1..]).is_err());

        let broadcast = layout.split_broadcast(&bytes).unwrap();
        for stride in [1, 2, 7, 100, 1000] {
            let expected = Vec::from_iter(sorted_indices.iter().copied().step_by(stride));
            let ids = Vec::from_iter(expected.iter().map(|index| space.ids[*index as usize - 1]));
            assert_eq!(broadcast.find_indices(&ids).unwrap(), expected);
            for (actual, vector) in broadcast.gather_vectors(&expected).iter().zip(&vectors) {
                assert!(actual.iter().eq(expected.iter().map(|index| &vector[*index as usize])));
            }
        }
        assert!([0, 1 << 63, u64::MAX].iter().all(|id| broadcast.find_indices(&[*id]).is_err()));
    }
}
