//! What an output path refers to, once its symbolic links are followed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{FromRawFd, RawFd};
use std::path::{Path, PathBuf};

/// Linux's own limit.
const MAX_SYMLINKS: usize = 40;

#[derive(Debug, PartialEq)]
pub enum Destination {
    /// A descriptor of this process, such as `/dev/stdout`. Opening its path again would lose the
    /// offset and the append mode that the shell set.
    Descriptor(RawFd),
    /// A device, a named pipe, or another process's descriptor. A rename would replace it.
    Stream(PathBuf),
    /// The canonical path of a regular file, which need not exist.
    File(PathBuf),
}

impl Destination {
    pub fn resolve(path: &Path) -> io::Result<Self> {
        // Unlike the loop below, this is subject to the kernel's `protected_symlinks`.
        let file_type = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?.file_type()),
        };
        let mut path = std::path::absolute(path)?;
        if file_type.is_some_and(|file_type| file_type.is_dir())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            return Err(ErrorKind::IsADirectory.into());
        }
        for _ in 0..=MAX_SYMLINKS {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
            let directory = parent.canonicalize()?;
            let canonical_path = directory.join(name);
            let is_in_proc = directory.starts_with("/proc") && directory.ends_with("fd");
            if directory == Path::new("/dev/fd") || is_in_proc && is_own_process(&directory) {
                let descriptor = name.to_str().and_then(|name| name.parse().ok());
                return Ok(Self::Descriptor(descriptor.ok_or(ErrorKind::NotFound)?));
            }
            if is_in_proc {
                return Ok(Self::Stream(canonical_path));
            }
            match fs::read_link(&canonical_path) {
                Ok(target) => path = directory.join(target),
                Err(_) if file_type.is_none_or(|file_type| file_type.is_file()) => {
                    return Ok(Self::File(canonical_path));
                }
                Err(_) => return Ok(Self::Stream(canonical_path)),
            }
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }
}

/// Whether `path` names a descriptor of this process.
pub fn is_descriptor(path: impl AsRef<Path>) -> bool {
    matches!(Destination::resolve(path.as_ref()), Ok(Destination::Descriptor(_)))
}

fn is_own_process(proc_path: &Path) -> bool {
    fs::canonicalize("/proc/self").is_ok_and(|own_path| proc_path.starts_with(own_path))
}

/// Fails unless this process inherited `descriptor`, open for writing.
pub fn duplicate_descriptor(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: these commands take no pointers, and return −1 for a closed descriptor.
    let run_fcntl = |command| unsafe { libc::fcntl(descriptor, command, 0) };
    // The files that this process opened for itself are all close-on-exec.
    if run_fcntl(libc::F_GETFD) != 0 || run_fcntl(libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY
    {
        return Err(io::Error::other(format!("descriptor {descriptor} is not open for writing")));
    }
    match run_fcntl(libc::F_DUPFD_CLOEXEC) {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the duplicate is open, and has no other owner.
        duplicate => Ok(unsafe { File::from_raw_fd(duplicate) }),
    }
}
