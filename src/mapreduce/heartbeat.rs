//! Keeps Hadoop from timing out a task that computes without reading or writing. A task that is
//! blocked uses no CPU time and sends no heartbeat, so that it does time out and is retried.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::os::console;

const MAX_INTERVAL: Duration = Duration::from_secs(30);
/// The CPU time between two heartbeats that shows progress. The heartbeat itself uses far less.
const MIN_PROGRESS: Duration = Duration::from_millis(2);

pub fn start_heartbeat(timeout: Duration) {
    std::thread::spawn(move || {
        let mut cpu_time = Duration::ZERO;
        loop {
            let now = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
            let previous = std::mem::replace(&mut cpu_time, now);
            if previous.is_zero() || cpu_time - previous >= MIN_PROGRESS {
                console::print_message(format_args!(
                    "reporter:status:{} s of CPU time",
                    cpu_time.as_secs()
                ));
            }
            std::thread::sleep(MAX_INTERVAL.min(timeout / 4));
        }
    });
}
