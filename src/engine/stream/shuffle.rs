//! The partitioner and the sort order of keys.

use anyhow::{Result, bail};

use super::key_fields::{KeyFields, encode_text};
use super::{FaultInjector, Properties};
use crate::mapreduce::hash_like_java;

pub enum Partitioner {
    Hash,
    JavaString,
    Fields(KeyFields),
}

impl Partitioner {
    pub fn new(properties: &Properties) -> Result<Self> {
        match properties.get_class("mapred.partitioner.class") {
            None | Some("HashPartitioner") => return Ok(Self::Hash),
            Some("KeyFieldBasedPartitioner") => {}
            Some(other) => bail!("-partitioner {other} is not supported"),
        }
        let options = match properties.get_integer::<usize>("num.key.fields.for.partition")? {
            Some(0) => String::new(),
            Some(fields) => format!("-k1,{fields}"),
            None => {
                properties.get("mapreduce.partition.keypartitioner.options").unwrap_or("").into()
            }
        };
        Ok(KeyFields::parse(&options, properties)?.map_or(Self::JavaString, Self::Fields))
    }

    #[inline]
    pub fn get_partition(&self, key: &[u8], reducers: usize) -> usize {
        if reducers == 1 {
            return 0;
        }
        let add = |hash: i32, unit: i32| hash.wrapping_mul(31).wrapping_add(unit);
        let hash = match self {
            Self::Hash => hash_like_java(1, key),
            Self::JavaString => {
                String::from_utf8_lossy(key).encode_utf16().map(i32::from).fold(0, add)
            }
            Self::Fields(fields) => {
                fields.iter_parts(String::from_utf8_lossy(key).as_bytes()).fold(0, hash_like_java)
            }
        };
        ((hash & i32::MAX) as u32 % reducers as u32) as usize
    }
}

/// The sort compares only bytes. For any other order a record is wrapped: it becomes the value of a
/// sort key whose byte order is the requested order.
pub struct SortOrder {
    fields: Option<KeyFields>,
    injector: Option<FaultInjector>,
}

/// The buffer for a wrapped record.
#[derive(Default)]
pub struct WrapBuffer {
    bytes: Vec<u8>,
    count: u64,
}

impl SortOrder {
    pub fn new(properties: &Properties, injector: Option<FaultInjector>) -> Result<Self> {
        let options = match properties.get_class("mapreduce.job.output.key.comparator.class") {
            None | Some("Text$Comparator") => None,
            Some("KeyFieldBasedComparator") => {
                properties.get("mapreduce.partition.keycomparator.options")
            }
            Some(other) => bail!("the comparator {other} is not supported"),
        };
        Ok(Self { fields: KeyFields::parse(options.unwrap_or(""), properties)?, injector })
    }

    fn is_byte_order(&self) -> bool {
        self.fields.is_none() && self.injector.is_none()
    }

    #[inline]
    pub fn wrap_record<'a>(
        &self,
        (key, value): (&'a [u8], &'a [u8]),
        WrapBuffer { bytes, count }: &'a mut WrapBuffer,
    ) -> (&'a [u8], &'a [u8]) {
        if self.is_byte_order() {
            return (key, value);
        }
        bytes.clear();
        match &self.fields {
            Some(fields) => fields.encode_key(key, bytes),
            None => encode_text(key, bytes),
        }
        if let Some(injector) = self.injector {
            *count += 1;
            bytes.extend(injector.get_tie_breaker(*count, value));
        }
        let sort_key_length = bytes.len();
        bytes.extend((key.len() as u32).to_le_bytes());
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value);
        bytes.split_at(sort_key_length)
    }

    #[inline]
    pub fn unwrap_record<'a>(&self, record: (&'a [u8], &'a [u8])) -> (&'a [u8], &'a [u8]) {
        if self.is_byte_order() {
            return record;
        }
        let (key_length, rest) = record.1.split_first_chunk().expect("the record was wrapped");
        rest.split_at(u32::from_le_bytes(*key_length) as usize)
    }
}
