//! The limit of `ulimit -f`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Makes a write past the limit fail with EFBIG, where SIGXFSZ would end the process.
pub fn handle_signal() {
    // Child processes would inherit an ignored signal, but not a handler.
    signal_hook::flag::register(libc::SIGXFSZ, Arc::new(AtomicBool::new(false)))
        .expect("SIGXFSZ can be handled");
}

/// Names the limit, if it caused `error`.
pub fn explain_error(error: &anyhow::Error) -> Option<String> {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.find(|cause| cause.kind() == io::ErrorKind::FileTooLarge)?;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current?;
    Some(format!("; the file size limit (ulimit -f) is {limit} bytes"))
}
