//! A task's access to the cluster's file system, beyond its standard input and output.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::framed::FramedReader;
use super::uri::escape_glob;

/// Writes a file that Hadoop commits with the task. `name` must not depend on the attempt, so that
/// a task which is committed again replaces its file.
pub fn write_side_file(
    name: &str,
    produce: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let directory =
        std::env::var("mapreduce_task_output_dir").context("no engine started this task")?;
    let uri = format!("{directory}/{name}");
    let write = |child: &mut Child| Ok(produce(&mut child.stdin.take().expect("it is piped")));
    call_shell(&["put_file", &uri], write).with_context(|| format!("cannot write {uri}"))?
}

/// Writes a side file for the driver, which reads those of all tasks by their `prefix`. That starts
/// with an underscore, so that jobs which read the output skip them.
pub fn write_hidden_file(
    prefix: &str,
    produce: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let task_id = std::env::var("mapreduce_task_id").context("no engine started this task")?;
    write_side_file(&format!("{prefix}{task_id}"), produce)
}

/// Copies each URI, which must have the given length, to its path. One JVM reads them all.
pub fn download_files(files: &[(&str, u64, PathBuf)], directory: &Path) -> Result<()> {
    let marker = format!("shardfit-marker-{:032x}\n", fastrand::u128(..));
    let marker_path = std::path::absolute(directory.join("marker"))?;
    fs::write(&marker_path, &marker)?;
    let marker_uri = format!("file:{}", marker_path.display());
    let uris =
        [&*marker_uri].into_iter().chain(files.iter().map(|file| file.0)).chain([&*marker_uri]);
    let patterns = Vec::from_iter(uris.map(escape_glob));
    let arguments = ["run_fs_shell", "-cat"].into_iter().chain(patterns.iter().map(String::as_str));
    let copy = |child: &mut Child| {
        let mut bytes =
            FramedReader::new(child.stdout.take().expect("it is piped"), marker.as_bytes());
        let mut is_unchanged = true;
        for (_, length, path) in files {
            is_unchanged &=
                io::copy(&mut bytes.by_ref().take(*length), &mut File::create(path)?)? == *length;
        }
        Ok(io::copy(&mut bytes, &mut io::sink())? == 0 && is_unchanged)
    };
    let describe = || format!("the {} input files from {}", files.len(), files[0].0);
    let is_unchanged = call_shell(&Vec::from_iter(arguments), copy)
        .with_context(|| format!("cannot read {}", describe()))?;
    ensure!(is_unchanged, "one of {} has changed since the job started", describe());
    Ok(())
}

/// Runs a function of `fs_shell.sh`. Its failure outranks the error of `communicate`.
fn call_shell<T>(
    arguments: &[&str],
    communicate: impl FnOnce(&mut Child) -> Result<T>,
) -> Result<T> {
    let script = concat!(include_str!("../os/fs_shell.sh"), "\"$@\"");
    // A file, since a full pipe would stop the child while this process waits for it.
    let mut stderr = tempfile::tempfile_in(".").context("cannot create a temporary file")?;
    let stdout = if arguments[0] == "put_file" { Stdio::null() } else { Stdio::piped() };
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).args(arguments).stdin(Stdio::piped()).stdout(stdout);
    let mut child = command.stderr(stderr.try_clone()?).spawn().context("cannot run sh")?;
    let result = communicate(&mut child);
    let (status, mut messages) = (child.wait()?, Vec::new());
    stderr.rewind().and_then(|()| stderr.read_to_end(&mut messages))?;
    let messages = String::from_utf8_lossy(&messages);
    let cause = messages.lines().rfind(|line| !line.starts_with('\t')).unwrap_or_default();
    ensure!(
        status.success(),
        "{cause}{}",
        result.err().map_or(String::new(), |error| format!(" ({error})"))
    );
    result
}
