//! A file that gets its name only once it is complete.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};

use super::scratch::ScratchDirectory;

const STAGED_NAME: &str = "output";

pub struct PendingFile {
    pub file: File,
    pub target: PathBuf,
    /// Holds the file where the file system has no anonymous files, as on NFS.
    staging: Option<ScratchDirectory>,
}

impl PendingFile {
    /// `target` is canonical.
    pub fn create(target: PathBuf) -> io::Result<Self> {
        match create_anonymous_file(get_directory(&target)) {
            Some(file) => Ok(Self { file, target, staging: None }),
            None => Self::create_staged(target),
        }
    }

    fn create_staged(target: PathBuf) -> io::Result<Self> {
        let staging = ScratchDirectory::create_hidden(get_directory(&target))?;
        let file = File::create(staging.get_path().join(STAGED_NAME))?;
        Ok(Self { file, target, staging: Some(staging) })
    }

    /// Replaces the target atomically.
    pub fn persist(self) -> io::Result<()> {
        self.copy_permissions()?;
        if let Some(staging) = &self.staging {
            return fs::rename(staging.get_path().join(STAGED_NAME), &self.target);
        }
        let source = get_descriptor_path(&self.file);
        let link_to = |path: &Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        match link_to(&self.target) {
            // A link cannot replace a file, so a temporary name exists between two system calls.
            Err::<(), io::Error>(error) if error.kind() == ErrorKind::AlreadyExists => {
                let directory = get_directory(&self.target);
                let link =
                    tempfile::Builder::new().prefix(".shardfit-").make_in(directory, link_to);
                Ok(link?.persist(&self.target)?)
            }
            result => result,
        }
    }

    /// Takes the owner, group, ACL and mode of an existing target, as far as this user may.
    fn copy_permissions(&self) -> io::Result<()> {
        let Ok(previous) = self.target.metadata() else { return Ok(()) };
        let mut mode = previous.mode() & 0o777;
        if fchown(&self.file, None, Some(previous.gid())).is_err() {
            // The new group gets no more than its members had as others.
            mode &= !0o070 | mode << 3;
        }
        #[cfg(target_os = "linux")]
        copy_acl(&self.target, &self.file)?;
        // FAT has one mode for all files, and refuses a change.
        if self.file.metadata()?.mode() & 0o777 != mode {
            self.file.set_permissions(Permissions::from_mode(mode))?;
        }
        // Only root may change the owner.
        let _ = fchown(&self.file, Some(previous.uid()), None);
        Ok(())
    }
}

fn get_directory(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

fn get_descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The kernel frees such a file however the process ends.
#[cfg(target_os = "linux")]
fn create_anonymous_file(directory: &Path) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(directory).ok()?;
    get_descriptor_path(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn create_anonymous_file(_: &Path) -> Option<File> {
    None
}

/// With an ACL, a mode's group bits are its mask, so the mode alone could grant more than before.
#[cfg(target_os = "linux")]
fn copy_acl(source: &Path, file: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
    const ATTRIBUTE: &str = "system.posix_acl_access";
    let mut acl = vec![0; 1 << 16];
    match getxattr(source, ATTRIBUTE, &mut acl[..]) {
        Ok(length) => fsetxattr(file, ATTRIBUTE, &acl[..length], XattrFlags::empty())?,
        // The new file may have inherited one from its directory.
        Err(_) => _ = fremovexattr(file, ATTRIBUTE),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_staged_file_replaces_its_target_only_when_persisted() {
        let directory = tempfile::tempdir().unwrap();
        let target = directory.path().join("scores");
        fs::write(&target, "old").unwrap();
        fs::set_permissions(&target, Permissions::from_mode(0o662)).unwrap();
        for (persists, expected) in [(false, "old"), (true, "new")] {
            let mut pending = PendingFile::create_staged(target.clone()).unwrap();
            pending.file.write_all(b"new").unwrap();
            if persists {
                pending.persist().unwrap()
            } else {
                drop(pending)
            }
            assert_eq!(fs::read_to_string(&target).unwrap(), expected);
            assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o662);
            assert_eq!(directory.path().read_dir().unwrap().count(), 1);
        }
    }
}
