//! Jobs on the threads of this process. What exceeds the budget spills to disk.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;

use crate::io::Input;
use crate::mapreduce::totals::Totals;
use crate::mapreduce::{
    Emit, Job, MapOutput, MapTask, Output, RecordBuffer, Records, Shuffle, ShuffleSorter,
    TaskContext,
};
use crate::os::console::Progress;
use crate::os::memory::Budget;
use crate::os::ordered::OrderedSink;

// Fractions of the budget. The sorter that feeds a job is alive while the next job's is filled.
const SORT_FRACTION: f64 = 0.35;
const MAP_FRACTION: f64 = 0.65;
const REDUCE_FRACTION: f64 = 0.3;
const OUTPUT_BUFFER_FRACTION: f64 = 0.2;

pub enum JobInput<'a> {
    Files(Input),
    Shuffled(&'a ShuffleSorter),
}

pub enum JobOutput<'a> {
    Stream(Output<'a>),
    Shuffled(&'a ShuffleSorter),
}

impl JobOutput<'_> {
    fn write_records(&mut self, produce: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        match self {
            Self::Stream(output) => output.write_records(produce),
            Self::Shuffled(sorter) => sorter.write_records(produce),
        }
    }
}

pub fn create_sorter(shuffle: Shuffle, budget: &Budget) -> ShuffleSorter {
    let Shuffle::Sort { partitioner, .. } = shuffle else { panic!("the job has no reducers") };
    ShuffleSorter::new(partitioner, &budget.scale(SORT_FRACTION))
}

pub fn run_job<J: Job>(
    job: &J,
    input: JobInput,
    output: JobOutput,
    budget: &Budget,
) -> Result<Totals> {
    let input = match input {
        JobInput::Files(input) => input,
        JobInput::Shuffled(sorter) => return reduce_partitions(job, sorter, output, budget),
    };
    let (input, input_format, mut broadcast) = (&input, job.get_input_format(), Vec::new());
    job.write_broadcast(&mut broadcast)?;
    let map = |context: &TaskContext, output: MapOutput| {
        job.map(&MapTask { context, input, input_format, broadcast: &broadcast, output })
    };
    let shuffle = job.configure(rayon::current_num_threads()).shuffle;
    if let Shuffle::None | Shuffle::InputOrder = shuffle {
        let JobOutput::Stream(output) = output else { panic!("only reducers feed a shuffle") };
        let (context, output) = (TaskContext::new(budget.clone(), 1), Mutex::new(output));
        let is_ordered = shuffle == Shuffle::InputOrder;
        map(
            &context,
            if is_ordered { MapOutput::Ordered(output) } else { MapOutput::Unordered(output) },
        )?;
        return Ok(context.into_totals());
    }
    let sorter = create_sorter(shuffle, budget);
    let context = TaskContext::new(budget.scale(MAP_FRACTION), sorter.partition_count);
    let (output, is_reduced) = (Mutex::new(output), AtomicBool::new(false));
    let reduce_unsorted = |records: Records| {
        is_reduced.store(true, Relaxed);
        output.lock().unwrap().write_records(|emit| job.reduce(&context, records, emit))
    };
    map(&context, MapOutput::Shuffled(&sorter, &reduce_unsorted))?;
    let mut totals = context.into_totals();
    if !is_reduced.into_inner() {
        totals.merge(reduce_partitions(job, &sorter, output.into_inner().unwrap(), budget)?);
    }
    Ok(totals)
}

fn reduce_partitions<J: Job>(
    job: &J,
    sorter: &ShuffleSorter,
    output: JobOutput,
    budget: &Budget,
) -> Result<Totals> {
    let partition_count = sorter.partition_count;
    let concurrency = rayon::current_num_threads().min(partition_count);
    let context =
        TaskContext::new(budget.scale(REDUCE_FRACTION / concurrency as f64), partition_count);
    let (progress, next_partition) = (Progress::new(J::NAME), AtomicUsize::new(0));
    let take_partitions = || {
        std::iter::repeat_with(|| next_partition.fetch_add(1, Relaxed))
            .take_while(|partition| *partition < partition_count)
    };
    let reduce = |partition: usize, emit: Emit| {
        let fraction = partition as f64 / partition_count as f64;
        progress.update(fraction, format_args!("partition {} of {partition_count}", partition + 1));
        job.reduce(&context, Records::new(|visit| sorter.read_partition(partition, visit)), emit)
    };
    let results = match output {
        JobOutput::Shuffled(next) => rayon::broadcast(|_| {
            next.write_records(|emit| {
                take_partitions().try_for_each(|partition| reduce(partition, emit))
            })
        }),
        JobOutput::Stream(mut output) => {
            let (encode, buffer_bytes) =
                (output.get_encoder(), budget.scale(OUTPUT_BUFFER_FRACTION).bytes);
            let sink = OrderedSink::new(|bytes: &[u8]| output.write_encoded(bytes), buffer_bytes);
            rayon::broadcast(|_| {
                let mut buffer = RecordBuffer::new(encode);
                take_partitions().try_for_each(|partition| {
                    sink.write_part(partition, |write| {
                        buffer.write_records(|emit| reduce(partition, emit), write)
                    })
                })
            })
        }
    };
    results.into_iter().collect::<Result<()>>().map(|()| context.into_totals())
}
