//! Shipped files. As on a cluster, a task's working directory holds these and nothing else.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Job, Settings};

pub struct DistributedCache {
    root: TempDir,
    targets: BTreeMap<OsString, PathBuf>,
}

impl DistributedCache {
    pub fn new(job: &Job, settings: &Settings) -> Result<Self> {
        let (root, mut targets) = (create_directory(settings.scratch_directory)?, BTreeMap::new());
        for (path, name) in &job.files {
            let error_context = || format!("cannot ship {}", path.display());
            let target = path.canonicalize().with_context(error_context)?;
            let previous = targets.insert(name.clone(), target.clone());
            let is_unique = previous.is_none_or(|previous| previous == target);
            ensure!(is_unique, "two shipped files have the name {}", name.display());
        }
        for (name, target) in targets.iter_mut().filter(|_| !settings.has_builtin_programs) {
            let copy = root.path().join(name);
            let message = format!("cannot ship {}", target.display());
            ensure!(!copy.starts_with(&target), "{message}: it contains --work-dir");
            copy_read_only(target, &copy).context(message)?;
            *target = copy;
        }
        Ok(Self { root, targets })
    }

    pub fn create_working_directory(&self) -> Result<TempDir> {
        let directory = create_directory(self.root.path())?;
        for (name, target) in &self.targets {
            let link = directory.path().join(name);
            symlink(target, &link).with_context(|| format!("cannot write {}", link.display()))?;
        }
        Ok(directory)
    }
}

fn create_directory(parent: &Path) -> Result<TempDir> {
    TempDir::new_in(parent).with_context(|| format!("cannot write in {}", parent.display()))
}

/// Hadoop makes every shipped file executable.
fn copy_read_only(source: &Path, target: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return fs::copy(source, target)
            .and_then(|_| fs::set_permissions(target, Permissions::from_mode(0o555)));
    }
    fs::create_dir(target)?;
    source.read_dir()?.try_for_each(|entry| {
        entry.and_then(|entry| copy_read_only(&entry.path(), &target.join(entry.file_name())))
    })
}

/// Looks in the working directory, then in PATH.
pub fn find_program(name: &OsStr, directory: &Path) -> Result<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let search_path = [directory.to_owned()].into_iter().chain(std::env::split_paths(&search_path));
    let can_execute = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    search_path.map(|entry| directory.join(entry).join(name)).find(can_execute).with_context(|| {
        let name = name.display();
        format!("the program {name} is not in PATH, and was not shipped with -files or -file")
    })
}
