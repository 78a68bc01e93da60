//! A background driver process that a test polls and signals.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub use crate::process::send_signal;
use crate::process::{
    get_timeout, kill_session, list_processes, read_process_state, spawn_session,
};
use crate::support::{DRIVER, Sandbox};

pub struct BackgroundDriver(Child);

impl BackgroundDriver {
    /// Its messages go to the file `log`, and its temporary files to the directory `tmp`.
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        fs::create_dir_all(sandbox.path("tmp")).unwrap();
        let mut command = Command::new(DRIVER);
        command
            .args(arguments.split_whitespace())
            .current_dir(sandbox.path(""))
            .env("TMPDIR", sandbox.path("tmp"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(sandbox.path("log")).unwrap());
        Self(spawn_session(&mut command))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Polls until `probe` returns `Some`, which must happen before the driver ends.
    #[track_caller]
    pub fn wait_until<T>(&mut self, mut probe: impl FnMut() -> Option<T>) -> T {
        poll_until(|| {
            let has_ended = self.0.try_wait().unwrap().is_some();
            let result = probe();
            assert!(result.is_some() || !has_ended, "the driver ended first");
            result
        })
    }

    pub fn wait(mut self) -> ExitStatus {
        poll_until(|| self.0.try_wait().unwrap())
    }

    pub fn stop_with_signal(self, signal: i32) -> ExitStatus {
        send_signal(self.id(), signal);
        self.wait()
    }
}

impl Drop for BackgroundDriver {
    fn drop(&mut self) {
        // Tests check that the tasks of an ended driver exit by themselves.
        if self.0.try_wait().is_ok_and(|status| status.is_none()) {
            kill_session(self.id());
            let _ = self.0.wait();
        }
    }
}

#[track_caller]
pub fn poll_until<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(result) = probe() {
            return result;
        }
        assert!(started.elapsed() < get_timeout(), "timeout while polling for a condition");
        std::thread::sleep(Duration::from_millis(3).max(started.elapsed() / 200));
    }
}

/// The live mappers of `train` that have the test's `marker` variable in their environment.
pub fn list_mappers(marker: &str) -> Vec<u32> {
    let has_entry = |id: u32, file: &str, expected: &str| {
        let entries = fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
        entries.split(|byte| *byte == 0).any(|entry| entry == expected.as_bytes())
    };
    let is_mapper =
        |id| ["pack-map", "train-map"].iter().any(|name| has_entry(id, "cmdline", name));
    list_processes().filter(|id| is_mapper(*id) && has_entry(*id, "environ", marker)).collect()
}

/// Sends SIGSTOP to one mapper that has `marker`, and returns its id if it was still running.
pub fn suspend_mapper(marker: &str) -> Option<u32> {
    let id = list_mappers(marker).into_iter().find(|id| send_signal(*id, libc::SIGSTOP))?;
    let state = poll_until(|| {
        Some(read_process_state(id).map_or('X', |(state, _)| state))
            .filter(|state| "TZX".contains(*state))
    });
    (state == 'T').then_some(id)
}
