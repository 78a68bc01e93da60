//! Streaming jobs on Hadoop, through the user's own `hadoop` command and configuration.

mod client;
mod cluster_resources;
mod deliver;
mod encryption;
mod environment;
mod job_properties;
mod log;
mod paths;
mod properties;
mod read;
mod submit;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};

use self::client::Client;
use self::cluster_resources::{ClusterResources, create_private_directory, remove_directories};
pub(super) use self::job_properties::list_job_properties;
use self::paths::Namespace;
use super::cluster::{MergeParts, write_manifests};
use super::work_dir::generate_unique_name;
use super::{Cluster, ClusterOutput, DirectoryLock, InputFile, JobSpec, WorkDir};
use crate::io::Source;
use crate::io::stream::copy_stream;
use crate::mapreduce::uri::{escape_glob, to_local_path};

/// Without `--shards`, jobs that choose their own shard count get one shard per this many bytes.
const SHARD_BYTES: u64 = 256 << 20;
/// Discarded outputs are removed in one call, once they total this many bytes.
const REMOVAL_BYTES: u64 = 1 << 30;
/// The size assumed for a discarded output whose size is unknown.
const ASSUMED_BYTES: u64 = REMOVAL_BYTES / 4;
/// Bounds the length of one command line.
const MAX_PATHS_PER_CALL: usize = 2000;
/// Ends the name of a directory of outputs that a checkpoint owns.
const CHECKPOINT_SUFFIX: &str = ".shardfit-kept";

/// What mappers get from each record of a SequenceFile.
#[derive(
    Clone,
    Copy,
    PartialEq,
    strum::Display,
    strum::EnumMessage,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum SequenceFiles {
    /// Each value is a line
    Values,
    /// Each record is a line of key TAB value
    Pairs,
}

#[derive(Default)]
pub struct HadoopOptions {
    pub properties: Vec<(String, String)>,
    pub streaming_jar: Option<PathBuf>,
    /// The executable that tasks run, if it is not this one.
    pub task_driver: Option<PathBuf>,
    /// Where on the cluster intermediate results go.
    pub base_directory: Option<String>,
    pub sequence_files: Option<SequenceFiles>,
    pub shards: Option<usize>,
    pub task_memory: Option<usize>,
}

pub struct Hadoop {
    options: HadoopOptions,
    client: Client,
    jar: PathBuf,
    task_driver: PathBuf,
    namespace: Namespace,
    /// Absent if Hadoop works on local files, for which `work_dir` suffices.
    base: Option<String>,
    cache: Mutex<MetadataCache>,
    resources: ClusterResources,
    work_dir: WorkDir,
    /// Not in `work_dir`, whose name may have characters that Hadoop rejects.
    _client_directory: WorkDir,
}

/// The results of earlier `hadoop` calls, so that none is repeated.
#[derive(Default)]
struct MetadataCache {
    listings: BTreeMap<Vec<String>, Vec<InputFile>>,
    file_bytes: BTreeMap<String, u64>,
    output_bytes: BTreeMap<String, u64>,
    discarded: Vec<String>,
    checkpoint_directories: Vec<String>,
}

impl Hadoop {
    pub fn new(work_dir: WorkDir, options: HadoopOptions) -> Result<Self> {
        let _client_directory = WorkDir::new(None)?;
        let client = Client::find(&options.properties, _client_directory.get_path())?;
        let resolve = |path: PathBuf| {
            path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
        };
        let jar = resolve(
            options.streaming_jar.clone().map_or_else(|| client.find_streaming_jar(), Ok)?,
        )?;
        let task_driver =
            resolve(options.task_driver.clone().map_or_else(std::env::current_exe, Ok)?)?;
        let namespace = Namespace::new(&client)?;
        let base = Some(namespace.qualify(options.base_directory.as_deref().unwrap_or("."))?)
            .filter(|base| options.base_directory.is_some() || to_local_path(base).is_none());
        let resources = ClusterResources::new(&client, &work_dir, base.as_deref())?;
        Ok(Self {
            options,
            client,
            jar,
            task_driver,
            namespace,
            base,
            cache: Mutex::default(),
            resources,
            work_dir,
            _client_directory,
        })
    }

    fn lock_cache(&self) -> MutexGuard<'_, MetadataCache> {
        self.cache.lock().unwrap()
    }

    fn is_intermediate(&self, uri: &str) -> bool {
        uri.starts_with(self.resources.get_directory()) || uri.contains(CHECKPOINT_SUFFIX)
    }

    /// The size of a listed file or of a job's output.
    fn get_size(&self, uri: &str) -> Result<u64> {
        let cache = self.lock_cache();
        if let Some(bytes) = cache.file_bytes.get(uri).or(cache.output_bytes.get(uri)) {
            return Ok(*bytes);
        }
        drop(cache);
        let bytes =
            self.namespace.list_files(&[escape_glob(uri)])?.iter().map(|file| file.bytes).sum();
        self.lock_cache().output_bytes.insert(uri.to_owned(), bytes);
        Ok(bytes)
    }

    fn allocate_path(&self) -> Result<String> {
        self.resources.create_directory()?;
        Ok(format!("{}/{}", self.resources.get_directory(), generate_unique_name()))
    }

    fn get_checkpoint_directory(&self, owner: &DirectoryLock) -> String {
        let local_base = format!("file:{}", owner.get_path().display());
        format!(
            "{}/{}{CHECKPOINT_SUFFIX}",
            self.base.as_ref().unwrap_or(&local_base),
            owner.get_name()
        )
    }

    /// Every round reads the input again, which a stream does not allow.
    fn put_stdin(&self) -> Result<String> {
        let path = self.work_dir.get_path().join("stdin");
        ensure!(!path.exists(), "standard input can be read only once");
        copy_stream(&Source::Stdin, &mut File::create(&path)?)?;
        self.upload_file(&path)
    }

    /// A listing has times to the minute, which could hide a change from a checkpoint.
    fn set_exact_versions(&self, files: &mut [InputFile]) -> Result<()> {
        let patterns: Vec<String> = files.iter().map(|file| escape_glob(&file.uri)).collect();
        let stat = |patterns| self.client.stat_files("%Y", patterns);
        let times =
            patterns.chunks(MAX_PATHS_PER_CALL).map(stat).collect::<Result<Vec<_>>>()?.concat();
        ensure!(times.len() == files.len(), "the input files changed while they were listed");
        files.iter_mut().zip(times).for_each(|(file, time)| file.version = time);
        Ok(())
    }
}

impl Cluster for Hadoop {
    fn get_work_dir(&self) -> &WorkDir {
        &self.work_dir
    }

    fn get_shard_count(&self) -> usize {
        let cache = self.lock_cache();
        let inputs = cache.file_bytes.iter().filter(|(uri, _)| !uri.contains(CHECKPOINT_SUFFIX));
        let bytes: u64 = inputs.map(|(_, bytes)| bytes).sum();
        self.options.shards.unwrap_or(bytes.div_ceil(SHARD_BYTES).max(2) as usize)
    }

    fn list_files(&self, paths: &[String]) -> Result<Vec<InputFile>> {
        if let Some(files) = self.lock_cache().listings.get(paths) {
            return Ok(files.clone());
        }
        let to_pattern = |path: &String| match path.as_str() {
            "-" => Ok(escape_glob(&self.put_stdin()?)),
            path if self.is_intermediate(path) => Ok(escape_glob(path)),
            path => self.namespace.qualify_pattern(path),
        };
        let patterns: Vec<String> = paths.iter().map(to_pattern).collect::<Result<_>>()?;
        let mut files = self.namespace.list_files(&patterns).context("cannot read the input")?;
        self.check_encryption(&files)?;
        if self.work_dir.get_persistent_path().is_some() && !files.is_empty() {
            self.set_exact_versions(&mut files)?;
        }
        if let Some(mode) = self.options.sequence_files {
            // The same file read with another `--sequence-files` is another input.
            files.iter_mut().for_each(|file| file.version += &format!("/{}", mode as u8));
        }
        let mut cache = self.lock_cache();
        cache.file_bytes.extend(files.iter().map(|file| (file.uri.clone(), file.bytes)));
        cache.listings.insert(paths.to_vec(), files.clone());
        Ok(files)
    }

    fn submit(&self, job: &JobSpec) -> Result<ClusterOutput> {
        let output = self.allocate_path()?;
        let log = if job.inputs.is_empty() && job.get_reducer_count() == 0 {
            // No task would write a part.
            create_private_directory(&self.client, &output)?;
            let [part, marker] = ["part-00000", "_SUCCESS"].map(|name| format!("{output}/{name}"));
            self.client.run_fs(&["-touchz", &part, &marker]).map(|_| Default::default())
        } else if job.inputs.is_empty() {
            // Streaming requires an input, but accepts an empty directory.
            let inputs = vec![self.allocate_path()?];
            create_private_directory(&self.client, &inputs[0])?;
            self.submit_job(&JobSpec { inputs, ..job.clone() }, &output)
        } else {
            self.submit_job(job, &output)
        }?;
        self.lock_cache()
            .output_bytes
            .extend(log.written_bytes.map(|bytes| (output.clone(), bytes)));
        Ok(ClusterOutput { output, shuffled_bytes: log.shuffled_bytes })
    }

    fn open_file(&self, path: &str) -> Result<Box<dyn BufRead + Send>> {
        self.open_uri(path)
    }

    fn open_hidden_files(&self, output: &str, prefix: &str) -> Result<Box<dyn BufRead + Send>> {
        self.open_by_prefix(output, prefix)
    }

    fn record_output_size(&self, output: &str, bytes: u64) {
        self.lock_cache().output_bytes.insert(output.to_owned(), bytes);
    }

    fn remove_output(&self, output: &str) -> Result<()> {
        let mut cache = self.lock_cache();
        cache.discarded.push(output.to_owned());
        let sizes = cache.discarded.iter().map(|output| cache.output_bytes.get(output));
        if sizes.map(|bytes| bytes.unwrap_or(&ASSUMED_BYTES)).sum::<u64>() >= REMOVAL_BYTES {
            // Whatever remains is removed with its parent directory.
            let _ = remove_directories(&self.client, &std::mem::take(&mut cache.discarded));
        }
        Ok(())
    }

    fn upload_file(&self, file: &Path) -> Result<String> {
        let (stem, file) = (self.allocate_path()?, std::path::absolute(file)?);
        let suffix = if file.extension() == Some("gz".as_ref()) { ".gz" } else { "" };
        let uri = format!("{stem}{suffix}");
        match to_local_path(&uri) {
            Some(path) => std::os::unix::fs::symlink(&file, path)?,
            None => self.client.upload(&file, &uri)?,
        }
        self.lock_cache().file_bytes.insert(uri.clone(), file.metadata()?.len());
        Ok(uri)
    }

    fn must_stream(&self, uri: &str) -> bool {
        let is_sequence_file = self.options.sequence_files.is_some() && !self.is_intermediate(uri);
        is_sequence_file || uri.ends_with(".lzo") || uri.ends_with(".lzo_deflate")
    }

    fn store_manifests(&self, manifests: &[Vec<u8>], listed_bytes: u64) -> Result<String> {
        let uri = self.allocate_path()?;
        if let Some(path) = to_local_path(&uri) {
            write_manifests(path.as_ref(), manifests)?;
        } else {
            let root = WorkDir::new(None)?;
            write_manifests(&root.get_path().join("manifests"), manifests)?;
            self.client.upload_directory(root.get_path(), "manifests", &uri)?;
        }
        self.lock_cache().output_bytes.insert(uri.clone(), listed_bytes);
        Ok(uri)
    }

    fn retain_output(&self, output: &str, owner: &DirectoryLock) -> Result<String> {
        let directory = self.get_checkpoint_directory(owner);
        if !self.lock_cache().checkpoint_directories.contains(&directory) {
            create_private_directory(&self.client, &directory)?;
            self.lock_cache().checkpoint_directories.push(directory.clone());
        }
        let target = format!("{directory}/{}", generate_unique_name());
        self.client.run_fs(&["-mv", &escape_glob(output), &target])?;
        let bytes = self.lock_cache().output_bytes.remove(output);
        self.lock_cache().output_bytes.extend(bytes.map(|bytes| (target.clone(), bytes)));
        Ok(target)
    }

    fn remove_retained_outputs(&self, owner: &DirectoryLock) -> Result<()> {
        remove_directories(&self.client, &[self.get_checkpoint_directory(owner)])
    }

    fn check_destination(&self, destination: Option<&str>) -> Result<()> {
        self.prepare_destination(destination)
    }

    fn export_output(
        &self,
        output: &str,
        destination: Option<&str>,
        merge: MergeParts,
    ) -> Result<()> {
        self.deliver_output(output, destination, merge)
    }
}
