//! The Hadoop properties that express a [`JobSpec`], on a cluster and under the emulator.

use crate::engine::JobSpec;
use crate::mapreduce::{OutputFormat, Partitioner, Shuffle};

pub fn list_job_properties(job: &JobSpec) -> Vec<(String, String)> {
    let mut properties = Vec::new();
    let mut set = |name: &str, value: &str| properties.push((name.to_owned(), value.to_owned()));
    let key_field_count = match job.config.shuffle {
        Shuffle::Sort { partitioner: Partitioner::KeyPrefix, .. } => Some(1),
        Shuffle::Sort { partitioner: Partitioner::KeyFields(count), .. } => Some(count),
        _ => None,
    };
    if let Some(count) = key_field_count {
        set("mapred.partitioner.class", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner");
        set("mapreduce.map.output.key.field.separator", ",");
        set("mapreduce.partition.keypartitioner.options", &format!("-k1,{count}"));
    }
    if job.config.output_format == OutputFormat::Text {
        // Otherwise Hadoop adds a tab to a line that has none.
        set("stream.reduce.output", "keyonlytext");
    }
    if !job.is_splittable && !job.skips_map {
        set("mapreduce.input.fileinputformat.split.minsize", &i64::MAX.to_string());
    }
    properties
}
