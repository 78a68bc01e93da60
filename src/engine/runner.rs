//! Running a job on whichever engine the user chose.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};
use hashbrown::HashMap;
use itertools::Itertools;

use super::dataset::PART_FILE;
use super::input_plan::{InputPlan, plan_input};
use super::threads::{self, JobInput, JobOutput};
use super::work_dir::generate_unique_name;
use super::{Cluster, ClusterOutput, Dataset, InputFile, JobSpec, WorkDir};
use crate::io::bad_rows::{self, BadRows};
use crate::io::stream;
use crate::io::{Input, InputFormat, Source};
use crate::mapreduce::totals::{self, Totals};
use crate::mapreduce::uri::to_local_path;
use crate::mapreduce::{
    self, Aggregate, AggregateJob, BinaryRecords, JOB_FILE, Job, JobConfig, JobFile, OutputFormat,
    RecordFormat, Shuffle, Transfer, accumulate, merge_part_files,
};
use crate::os::memory::Budget;
use crate::os::output::Output;

pub struct Engine {
    /// The driver's own.
    pub budget: Budget,
    pub bad_rows: Arc<BadRows>,
    /// Absent on `threads`.
    cluster: Option<Box<dyn Cluster>>,
    /// Holds the datasets that `threads` stores.
    scratch: OnceLock<WorkDir>,
    /// The directory of each set of manifests, which all rounds over one dataset share.
    manifest_uris: Mutex<HashMap<Vec<Vec<u8>>, String>>,
}

#[derive(Default)]
pub struct JobReport {
    /// Empty unless the job's config has `has_totals`.
    pub totals: Totals,
    /// What a cluster's reducers received, after combining. It is 0 if Hadoop printed no counters.
    pub shuffled_bytes: u64,
}

impl Engine {
    pub fn new(cluster: Option<Box<dyn Cluster>>, budget: Budget, bad_rows: Arc<BadRows>) -> Self {
        Self {
            budget,
            bad_rows,
            cluster,
            scratch: OnceLock::new(),
            manifest_uris: Mutex::default(),
        }
    }

    pub(super) fn get_cluster(&self) -> Option<&dyn Cluster> {
        self.cluster.as_deref()
    }

    /// The number of map tasks to aim for.
    pub fn get_shard_count(&self) -> usize {
        self.get_cluster().map_or_else(rayon::current_num_threads, Cluster::get_shard_count)
    }

    /// The files behind users' paths. A stream can be read once, unless [`Self::cache_streams`] has run.
    pub fn open_dataset(&self, paths: &[String]) -> Result<Dataset> {
        if let Some(cluster) = self.get_cluster() {
            return Ok(Dataset::from_iter(cluster.list_files(paths)?));
        }
        Ok(Input::resolve(paths)?.sources.into_iter().map(InputFile::from).collect())
    }

    /// Lets every later job read the streams among `dataset`, of which a cluster already has copies.
    pub fn cache_streams(&self, dataset: &Dataset) -> Result<()> {
        dataset.files.iter().flat_map(|file| &file.source).try_for_each(stream::cache_stream)
    }

    /// The dataset for code that reads it in this process, which only `threads` allows. This is the
    /// one way to learn the engine: see "Exceptions" in `docs/architecture.md`.
    pub fn get_local_input(&self, dataset: &Dataset) -> Option<Input> {
        let sources = || dataset.files.iter().map(InputFile::to_source).collect();
        self.cluster.is_none().then(|| Input::new(sources(), self.bad_rows.clone()))
    }

    /// Absent if only the cluster's own commands can read the file.
    pub(super) fn find_local_source(&self, file: &InputFile) -> Option<Source> {
        let Some(cluster) = self.get_cluster() else { return Some(file.to_source()) };
        let path = to_local_path(&file.uri).filter(|_| !cluster.must_stream(&file.uri));
        path.map(|path| Source::File(path.into()))
    }

    /// Reads one file, or one job's output, in the driver.
    pub fn open_file(&self, file: &InputFile) -> Result<Box<dyn BufRead + Send>> {
        if let Some(cluster) = self.get_cluster() {
            return cluster.open_file(&file.uri);
        }
        let source = file.to_source();
        stream::cache_stream(&source).map(|()| stream::open_concatenated(vec![source]))
    }

    /// Makes a local file a dataset. The file must stay as it is.
    pub fn upload_file(&self, path: &Path) -> Result<Dataset> {
        match self.get_cluster() {
            Some(cluster) => cluster.upload_file(path).map(Dataset::from_output),
            None => Ok(Dataset::from_iter([Source::File(path.into()).into()])),
        }
    }

    /// A local directory that is removed when the run ends.
    pub fn get_scratch_directory(&self) -> Result<&Path> {
        if let Some(work_dir) = self.get_cluster().map(Cluster::get_work_dir).or(self.scratch.get())
        {
            return Ok(work_dir.get_path());
        }
        let work_dir = WorkDir::create_temporary(&self.budget.spill_directory)?;
        Ok(self.scratch.get_or_init(|| work_dir).get_path())
    }

    pub fn aggregate<A: Aggregate>(&self, job: &A, input: &Dataset) -> Result<A::Accumulator> {
        let check_size = |total: &mut A::Accumulator| job.check_size(total, self.budget.bytes);
        if let Some(input) = self.get_local_input(input) {
            return accumulate(job, &input, self.budget.bytes, check_size);
        }
        let config = AggregateJob::<A>::create_config(self.get_shard_count());
        let file = JobFile { job, reducer_job: None, write_broadcast: |_, _| Ok(()) };
        let (output, _) = self.submit(A::NAME, file, config, job.get_input_format(), input)?;
        let mut total = job.create_accumulator();
        self.read_dataset::<BinaryRecords>(&output, |key, value| {
            total.merge_record(key, value).and_then(|()| check_size(&mut total))
        })?;
        self.remove_dataset(output).map(|()| total)
    }

    /// Passes the job's output to `visit`, partition by partition.
    pub fn run_job<J: Job>(
        &self,
        job: &J,
        input: &Dataset,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()> + Send,
    ) -> Result<JobReport> {
        let Some(cluster) = self.get_cluster() else {
            let output = mapreduce::Output::Records(&mut visit);
            return self.run_locally(job, input, JobOutput::Stream(output));
        };
        assert!(job.configure(1).output_format == OutputFormat::Records, "text has no keys");
        let (output, report) = self.store_job(job, input)?;
        let mut bytes = 0;
        self.read_dataset::<J::Format>(&output, |key, value| {
            bytes += (key.len() + value.len()) as u64;
            visit(key, value)
        })?;
        cluster.record_output_size(&output.files[0].uri, bytes);
        self.remove_dataset(output).map(|()| report)
    }

    /// Fails now, before the work is done, if [`Self::write_job`] would refuse `destination`.
    pub fn check_destination(&self, destination: Option<&str>) -> Result<()> {
        match self.get_cluster() {
            Some(cluster) => cluster.check_destination(destination),
            None => destination
                .filter(|path| *path != "-")
                .map(Path::new)
                .map_or(Ok(()), Output::check_writable),
        }
    }

    /// Gives the job's output to the user: at `destination`, or else on standard output.
    pub fn write_job<J: Job>(
        &self,
        job: &J,
        input: &Dataset,
        destination: Option<&str>,
    ) -> Result<JobReport> {
        let Some(cluster) = self.get_cluster() else {
            let mut file = Output::create_or_stdout(destination.map(Path::new))?;
            let report = self.write_locally(job, input, &mut file)?;
            return file.commit().map(|()| report);
        };
        let (output, report) = self.store_job(job, input)?;
        let format = job.configure(1).output_format;
        let merge = |parts, file: &mut Output| {
            merge_part_files(format, parts, file, &self.budget.spill_directory)
        };
        cluster.export_output(&output.files[0].uri, destination, &merge).map(|()| report)
    }

    /// Keeps the job's output as lines, for the mappers of later jobs or for [`Self::read_dataset`].
    pub fn store_job<J: Job>(&self, job: &J, input: &Dataset) -> Result<(Dataset, JobReport)> {
        if self.cluster.is_some() {
            let config = job.configure(self.get_shard_count());
            let (reducer_job, write_broadcast) = (job.to_reducer_job(), J::write_broadcast);
            let file = JobFile { job, reducer_job, write_broadcast };
            return self.submit(J::NAME, file, config, job.get_input_format(), input);
        }
        let directory = self.get_scratch_directory()?.join(generate_unique_name());
        std::fs::create_dir(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let mut file = Output::create(&directory.join(PART_FILE))?;
        let report = self.write_locally(job, input, &mut file)?;
        file.commit().map(|()| (Dataset::from_output(directory.display().to_string()), report))
    }

    /// Keeps the records of the job's reducers for the reducers of a job whose shuffle is `next`.
    pub fn shuffle_job<J: Job>(
        &self,
        job: &J,
        input: &Dataset,
        next: Shuffle,
    ) -> Result<(Dataset, JobReport)> {
        if self.cluster.is_some() {
            let (output, report) = self.store_job(job, input)?;
            return Ok((Dataset { is_shuffled: true, ..output }, report));
        }
        let sorter = threads::create_sorter(next, &self.budget);
        let report = self.run_locally(job, input, JobOutput::Shuffled(&sorter))?;
        Ok((
            Dataset { files: Vec::new(), is_shuffled: true, sorter: Some(Arc::new(sorter)) },
            report,
        ))
    }

    /// Reads the output of [`Self::store_job`] in the driver.
    pub fn read_dataset<F: RecordFormat>(
        &self,
        dataset: &Dataset,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut files = dataset.files.iter();
        files.try_for_each(|file| F::read_records(self.open_file(file)?, &file.uri, &mut visit))
    }

    /// What the tasks of a cluster's job gave to [`mapreduce::write_hidden_file`], as one stream.
    pub fn open_hidden_files(
        &self,
        output: &Dataset,
        prefix: &str,
    ) -> Result<Box<dyn BufRead + Send>> {
        let cluster = self.get_cluster().expect("the engine is a cluster");
        cluster.open_hidden_files(&output.files[0].uri, prefix)
    }

    /// Frees the output of a job before the run ends.
    pub fn remove_dataset(&self, dataset: Dataset) -> Result<()> {
        if let Some(sorter) = dataset.sorter {
            // Freeing a large file takes seconds, in which the other threads would wait.
            std::thread::spawn(move || drop(sorter));
        }
        dataset.files.iter().try_for_each(|file| match self.get_cluster() {
            _ if !file.is_job_output() => {
                bail!("{} is not a job's output", file.uri)
            }
            Some(cluster) => cluster.remove_output(&file.uri),
            None => Ok(std::fs::remove_dir_all(&file.uri)?),
        })
    }

    fn write_locally<J: Job>(
        &self,
        job: &J,
        input: &Dataset,
        file: &mut Output,
    ) -> Result<JobReport> {
        let encode = job.configure(1).output_format.get_encoder::<J::Format>();
        let mut write = |bytes: &[u8]| Ok(file.write_all(bytes)?);
        let output = mapreduce::Output::Bytes(encode, &mut write);
        self.run_locally(job, input, JobOutput::Stream(output))
    }

    fn run_locally<J: Job>(
        &self,
        job: &J,
        input: &Dataset,
        output: JobOutput,
    ) -> Result<JobReport> {
        let input = match &input.sorter {
            Some(sorter) => JobInput::Shuffled(sorter),
            None => JobInput::Files(self.get_local_input(input).expect("the engine is threads")),
        };
        let totals = threads::run_job(job, input, output, &self.budget)?;
        Ok(JobReport { totals, shuffled_bytes: 0 })
    }

    fn list_job_inputs(
        &self,
        cluster: &dyn Cluster,
        input: &Dataset,
        format: &dyn InputFormat,
    ) -> Result<Vec<String>> {
        let InputPlan { mut streamed_uris, manifests, listed_bytes } =
            plan_input(cluster, input, format)?;
        if !manifests.is_empty() {
            let mut uris = self.manifest_uris.lock().unwrap();
            if !uris.contains_key(&manifests) {
                uris.insert(manifests.clone(), cluster.store_manifests(&manifests, listed_bytes)?);
            }
            streamed_uris.push(uris[&manifests].clone());
        }
        Ok(streamed_uris)
    }

    fn submit<J: serde::Serialize>(
        &self,
        name: &'static str,
        file: JobFile<J>,
        config: JobConfig,
        format: &dyn InputFormat,
        input: &Dataset,
    ) -> Result<(Dataset, JobReport)> {
        let cluster = self.get_cluster().expect("the engine is a cluster");
        let (inputs, is_ordered) = (input.list_uris(), config.shuffle == Shuffle::InputOrder);
        if is_ordered && let Some(uri) = inputs.iter().duplicates().next() {
            bail!("duplicate input path {}", uri.trim_prefix("file:"));
        }
        let job_file = cluster.get_work_dir().get_path().join(JOB_FILE);
        file.write(&job_file, if is_ordered { &inputs } else { &[] })?;
        let (skips_map, bad_row_limit) = (input.is_shuffled, self.bad_rows.limit);
        let spec = JobSpec {
            name,
            config,
            inputs: self.list_job_inputs(cluster, input, format)?,
            skips_map,
            is_splittable: format.is_splittable(),
            job_file,
            bad_row_limit,
        };
        let ClusterOutput { output, shuffled_bytes } = cluster.submit(&spec)?;
        // Reading totals starts a JVM on Hadoop.
        let needs_totals =
            spec.config.has_totals || (self.bad_rows.are_allowed() && format.may_have_bad_rows());
        let mut totals = Totals::new();
        if needs_totals {
            totals.add_text(cluster.open_hidden_files(&output, totals::FILE_PREFIX)?, &output)?;
        }
        if let Some(uri) = inputs.first() {
            self.bad_rows.add_job_count(uri, totals.get(bad_rows::TOTAL_NAME))?;
        }
        Ok((Dataset::from_output(output), JobReport { totals, shuffled_bytes }))
    }
}
